"""Begin or continue a search. Its plan is in run.json, and its trials are in its study."""

import sys
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import yaml

from rc_rl.analysis.groups import groups
from rc_rl.analysis.tables import search_lines
from rc_rl.errors import Interrupted, UserError
from rc_rl.files import locked, write_text
from rc_rl.results import Results, RunFolder
from rc_rl.results.text import write_csv
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.execute import Experiment, print_table
from rc_rl.sweep.jobs import SEED_KEYS, Job
from rc_rl.sweep.launcher import train_jobs
from rc_rl.sweep.overrides import read_word
from rc_rl.sweep.placement import Placement
from rc_rl.sweep.presets import preset_settings, write_preset
from rc_rl.sweep.search.space import Space
from rc_rl.sweep.search.study import Study, opened


def begin(folder: Path, placement: Placement, plan: dict[str, Any]) -> Results:
    """`plan` is what `Request.search_plan` gives."""
    experiment = Experiment(folder, list(Space(plan["ranges"]).ranges), placement)
    experiment.run.check_unused()
    experiment.run.plan.search = plan
    return _Search(experiment).complete()


def go_on(run: RunFolder, changes: Mapping[str, Any], here: bool) -> None:
    """After a stop. `changes` and `here` are as for `resume`."""
    experiment = Experiment.reopened(run, changes, here)
    origin = Path(run.plan.search["directory"])
    with chdir(origin if origin.is_dir() else "."):  # the settings may name files from there
        _Search(experiment).complete()


class _Search:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.run = experiment, experiment.run
        self.plan = self.run.plan.search
        self.space, self.sweeper = Space(self.plan["ranges"]), self.plan["sweeper"]
        self.composer = Composer.from_stored(self.plan["composer"])
        self.folder = self.run.path / "search"

    def complete(self) -> Results:
        file = self.folder / "study.db"
        if self.run.plan.batches and not (self.sweeper["storage"] or file.exists()):
            raise UserError(f"{file} is missing, so the search cannot go on. Restore it.")
        try:
            with locked(self.folder), opened(file, self.sweeper, self.run.plan.id) as study:
                best = self._rounds(study)
                return self._finish(self._job(best.params), best)
        except KeyboardInterrupt as stop:
            if self.run.plan.batches:
                stop.__notes__ = [f"Stopped. Continue with `{self.run.resume_command}`."]
            raise

    def _job(self, parameters: Mapping[str, Any]) -> Job:
        words = [*self.plan["words"], *self.space.overrides(parameters)]
        job = self.composer.job(list(map(read_word, words)))
        job.point.check()
        return job

    def _proposal(self, trial: Any) -> Job | UserError:
        try:
            return self._job(trial.params)
        except UserError as error:
            return error

    def _rounds(self, study: Study) -> Any:
        """Returns the best trial."""
        cause = ""
        while trials := study.next_round(self.space, self.plan["first"]):
            proposals = list(map(self._proposal, trials))
            outcomes, trained = train_jobs(self.experiment, proposals, searching=True)
            if trained:
                self._note_trials(trials, proposals, trained.numbers)
            study.tell(trials, outcomes)
            errors = [each for each in outcomes if isinstance(each, UserError)]
            cause = str(errors[-1]) if errors else cause
            self._report(study, trials, outcomes)
            study.check_failure_rate(outcomes)
            if trained and trained.signal_number:
                raise Interrupted(trained.signal_number)
        if (best := study.best()) is None:
            raise UserError(f"Every trial of the search failed. {cause}".strip())
        return best

    def _note_trials(
        self, trials: list[Any], proposals: list[Any], points: Mapping[Any, int]
    ) -> None:
        """Store each point's first trial, since a trial may repeat a point or have none."""
        for trial, job in zip(trials, proposals, strict=True):
            if isinstance(job, Job):
                self.plan.setdefault("trials", {}).setdefault(str(points[job.point]), trial.number)
        self.run.save_plan([])

    def _report(self, study: Study, trials: list[Any], outcomes: list[float | UserError]) -> None:
        every, best = study.trials(), study.best()
        for trial, outcome in zip(trials, outcomes, strict=True):
            if isinstance(outcome, UserError):
                print(f"trial {trial.number} failed: {outcome}", file=sys.stderr)
        so_far = f"; the best so far has a mean return of {best.value:.4g}" if best else ""
        print(f"{len(every)} of {self.sweeper['n_trials']} trials{so_far}", file=sys.stderr)
        columns = {"trial": [each.number for each in every]}
        columns |= {key: [each.params[key] for each in every] for key in self.space.ranges}
        write_csv(self.folder / "trials.csv", columns | {"mean_return": [t.value for t in every]})

    def _finish(self, job: Job, best: Any) -> Results:
        run = self.run
        self.plan["best"] = point = self.experiment.number_of(job.point)
        run.save_plan([])
        summary = yaml.safe_dump(self.space.summary(best), sort_keys=False)
        write_text(run.path / "optimization_results.yaml", summary)
        settings = preset_settings(run, point)
        if init := job.point.run.init:
            start = {
                key: job.values()[key]
                for key in ("init_point", "init_best", "learning", *SEED_KEYS)
            }
            settings |= {"init": str(Path(init).absolute()), **start}
        write_preset(run.path, "best", settings, "The best point of a search.")

        results, again = Results(run), self.experiment.beside(run.retrained)
        if job.point.run.retrain_seeds and not job.point.run.init:  # whose agents have no others
            first = int(results.seed.max()) + 1
            fresh = job._replace(seeds=range(first, first + job.point.run.retrain_seeds))
            print(f"The best point trains again, on seeds from {first}.", file=sys.stderr)
            again.train([fresh]).checked(every_agent=False)
        print_table(results)
        print("", *search_lines(results, groups(results)), sep="\n")
        return results
