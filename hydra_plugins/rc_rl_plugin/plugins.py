"""The batching launcher, and a grid sweeper that does not compose each job."""

from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf


class BatchLauncher(Launcher):
    """Trains jobs that differ only in per-agent values as one batch."""

    def __init__(self, workers: int, slurm: DictConfig | None = None) -> None:
        self.workers = workers
        self.slurm: Any = OmegaConf.to_container(slurm, resolve=True) if slurm else {}

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from rc_rl.sweep.launcher import JobRunner
        from rc_rl.sweep.placement import Placement

        self.runner = JobRunner(config.hydra, Placement(self.workers, self.slurm))

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        return self.runner.launch(job_overrides)


class GridSweeper(Sweeper):
    """Hydra's basic sweeper, less its slow validation: `rc-rl train` has checked every job."""

    def __init__(self, params: Mapping[str, str] | None = None) -> None:
        """`params` are read from the config, where they are still unresolved."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> list[list[Any]]:
        from rc_rl.sweep.grid import combinations
        from rc_rl.sweep.overrides import texts_of, with_sweeper_params

        assert self.hydra_context is not None and self.config is not None
        overrides = with_sweeper_params(self.config.hydra.sweeper, arguments)
        jobs = combinations(list(map(texts_of, overrides)))
        launcher = Plugins.instance().instantiate_launcher(
            self.hydra_context, self.task_function, self.config
        )
        returns = launcher.launch(jobs, initial_job_idx=0)
        return [[job.return_value for job in returns]]  # this raises a failed job's error
