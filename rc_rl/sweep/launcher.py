"""Train the jobs of a Hydra sweeper as batches."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from rc_rl.config import Config, declarations, varying_keys
from rc_rl.sweep import checks
from rc_rl.sweep.compose import SEED_KEYS, Composer, override_key
from rc_rl.sweep.execute import Experiment
from rc_rl.sweep.grid import sweep_overrides
from rc_rl.sweep.placement import Placement


class JobRunner:
    """Trains each round of jobs that a sweeper hands over into the one sweep folder."""

    def __init__(self, loader: ConfigLoader, master: DictConfig, placement: Placement) -> None:
        overrides = sweep_overrides(loader, master)
        self.given = [override_key(o.get_key_element()) for o in overrides]
        swept = [key for key, o in zip(self.given, overrides, strict=True) if o.is_sweep_override()]
        self.swept = [key for key in swept if key in declarations(Config) and key not in SEED_KEYS]
        self.sweeps_groups = any(key not in declarations(Config) for key in swept)
        self.composer = Composer(loader, master)
        self.experiment = Experiment(Path(master.hydra.sweep.dir), self.swept, placement)

    def launch(self, job_overrides: Sequence[Sequence[str]]) -> list[JobReturn]:
        """Each job returns its objective: the mean return over all its seeds and episodes."""
        jobs = [self.composer.job(overrides) for overrides in job_overrides]
        checks.check_effect(jobs, self.given, self.swept)
        plan = self.experiment.run.plan
        if self.sweeps_groups and not plan.points:  # the columns are whatever the groups change
            plan.swept = list(dict.fromkeys(plan.swept + varying_keys([job.point for job in jobs])))
        results = self.experiment.train(jobs)
        rows = {
            point.config: rows for point, rows in zip(results.points, results.rows, strict=True)
        }
        returns = []
        for job, overrides in zip(jobs, job_overrides, strict=True):
            own = rows[job.point]
            first = int(results.seed[own].searchsorted(job.seeds.start))
            done = JobReturn(
                list(overrides), status=JobStatus.COMPLETED, working_dir=str(results.folder)
            )
            done.return_value = float(
                results.mean_return[own][first : first + len(job.seeds)].mean()
            )
            returns.append(done)
        return returns
