"""The batching launcher, for a sweeper that runs inside Hydra's own application."""

from collections.abc import Sequence

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class BatchLauncher(Launcher):
    """Trains jobs that differ only in per-agent values as one batch."""

    def __init__(self, workers: int, slurm: DictConfig | None = None) -> None:
        """`setup` reads these from the config."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from rc_rl.sweep.launcher import JobRunner

        self.runner = JobRunner(config.hydra)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        return self.runner.launch(job_overrides)
