"""The batching launcher and the search, for use inside Hydra's own application."""

from collections.abc import Sequence
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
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


class SearchSweeper(Sweeper):
    """Optuna's proposals, for any launcher but ours. With ours, the driver runs the search."""

    def __init__(self, **settings: Any) -> None:
        """`setup` reads these from the config."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.settings = config.hydra
        self.job_launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        from rc_rl.sweep.search.launched import search

        search(self.settings, arguments, self.job_launcher)
