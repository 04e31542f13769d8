"""Train the jobs that a sweeper proposes as batches, and score each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from rc_rl.errors import UserError
from rc_rl.results.table import COMPLETE
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.execute import Experiment, Trained
from rc_rl.sweep.grid import column_keys
from rc_rl.sweep.jobs import Job
from rc_rl.sweep.overrides import parse, read_word, unresolved, with_sweeper_params
from rc_rl.sweep.placement import Placement


def is_search(hydra: DictConfig) -> bool:
    """Whether the sweeper proposes its jobs, and does not take every combination."""
    return hydra.runtime.choices["hydra/sweeper"] != "basic"


class JobRunner:
    """Trains each round of jobs that a sweeper hands over into the one sweep folder."""

    def __init__(self, hydra: DictConfig) -> None:
        overrides = with_sweeper_params(hydra.sweeper, parse(unresolved(hydra.overrides.task)))
        self.swept = [each.key_or_group for each in overrides if each.is_sweep_override()]
        self.composer = Composer(hydra.searchpath)
        self.experiment = Experiment(Path(hydra.sweep.dir), [], Placement.of(hydra.launcher))
        self.searching = is_search(hydra)
        self.trials_left, self.succeeded = hydra.sweeper.get("n_trials", np.inf), False

    def launch(self, job_overrides: Sequence[Sequence[str]]) -> list[JobReturn]:
        """Each job returns its objective: the mean return over all its seeds and episodes.

        In a search, a job that is invalid or whose agents fail returns that error instead.
        """
        proposals = [self._job(overrides) for overrides in job_overrides]
        if jobs := [each for each in proposals if isinstance(each, Job)]:
            plan = self.experiment.run.plan
            plan.swept = list(dict.fromkeys(plan.swept + column_keys(self.swept, jobs)))
        outcomes, trained = train_jobs(self.experiment, proposals, self.searching)
        if trained:
            trained.print_summary()
        if trained and not self.searching:
            trained.checked()
        errors = [each for each in outcomes if isinstance(each, UserError)]
        self.trials_left -= len(outcomes)
        self.succeeded |= len(errors) < len(outcomes)
        if self.trials_left <= 0 and not self.succeeded:
            raise UserError(f"Every trial of the search failed. The last: {errors[-1]}")

        returns = []
        for overrides, outcome in zip(job_overrides, outcomes, strict=True):
            status = JobStatus.FAILED if isinstance(outcome, UserError) else JobStatus.COMPLETED
            folder = str(self.experiment.run.path)
            returns.append(JobReturn(list(overrides), status=status, working_dir=folder))
            returns[-1].return_value = outcome
        return returns

    def _job(self, overrides: Sequence[str]) -> Job | UserError:
        try:
            job = self.composer.job(list(map(read_word, overrides)))
            if self.searching:
                job.point.check()
        except UserError as error:
            if not self.searching:
                raise
            return error
        return job


def train_jobs(
    experiment: Experiment, proposals: Sequence[Job | UserError], searching: bool
) -> tuple[list[float | UserError], Trained | None]:
    """Each proposal's objective, or why it has none; and the run, unless none was a job."""
    if not (jobs := [each for each in proposals if isinstance(each, Job)]):
        return [each for each in proposals if isinstance(each, UserError)], None
    trained = experiment.train(jobs)
    if searching and any(job.point.on_hardware for job in jobs):
        trained.checked(every_agent=False)  # a bench that has failed is no verdict on a trial
    outcomes = [
        _objective(trained, each, searching) if isinstance(each, Job) else each
        for each in proposals
    ]
    return outcomes, trained


def _objective(trained: Trained, job: Job, searching: bool) -> float | UserError:
    results = trained.results
    own = results.rows[trained.numbers[job.point]]
    first = int(results.seed[own].searchsorted(job.seeds.start))
    rows = own[first : first + len(job.seeds)]
    for row in rows[~np.isin(results.status[rows], COMPLETE)]:
        return UserError(f"Seed {results.seed[row]} failed: {results.failure[row]}")
    if searching and (results.status[rows] == "diverged").all():
        return UserError("Every agent diverged.")
    return float(results.mean_return[rows].mean())
