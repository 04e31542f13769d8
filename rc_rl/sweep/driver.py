"""The one driver: a plain run, a grid, a search and `rc_rl.train` each `drive` a `Request`."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rc_rl.errors import UserError
from rc_rl.results import Results
from rc_rl.sweep import grid
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.execute import Experiment
from rc_rl.sweep.launcher import is_search
from rc_rl.sweep.overrides import Word, read_word, short_errors, unresolved, with_sweeper_params
from rc_rl.sweep.placement import Placement
from rc_rl.sweep.search.space import Space, default_ranges
from rc_rl.training.callback import Callback


class Request:
    """The jobs that were asked for, each composed once and checked, and where they are to train.

    Args:
        overrides: From the command line.
        given: From Python, where a value need not fit Hydra's grammar.
        multirun: Whether a sweep was asked for. A preset can ask for one too.

    Attributes:
        jobs: Every job of a grid. For a search, one for each choice of components.
        hydra: Hydra's own section, with the folder, the launcher and the sweeper.
        default_ranges: Those that a search takes from the components.
    """

    def __init__(
        self,
        composer: Composer,
        overrides: Sequence[Override] = (),
        given: Sequence[grid.Axis] = (),
        multirun: bool = False,
    ) -> None:
        fixed = grid.axes_of([each for each in overrides if not each.is_sweep_override()])
        files = grid.fixed_files([*fixed, *given])
        hydra, given_keys = composer.hydra_settings(files), {axis.key for axis in given}
        wanted = with_sweeper_params(hydra.sweeper, overrides)
        wanted = [each for each in wanted if each.key_or_group not in given_keys]
        proposed = [each for each in wanted if is_search(hydra) and _is_numeric_sweep(each)]
        axes = [*grid.axes_of([each for each in wanted if each not in proposed]), *given]
        self.composer, searched = composer, [each.key_or_group for each in proposed]
        self.jobs = grid.checked_jobs(composer, axes, list(map(_first_value, proposed)))
        grid.check_one_launch(composer, axes)

        self.hydra = composer.hydra_settings(files, self.jobs[0])
        self.multirun = multirun or _asks_for_a_sweep(hydra)
        self.swept = [axis.key for axis in axes if axis.swept]
        typed = [key for axis in axes for word in axis.words for key in word.values or ()]
        self.typed_keys = {*typed, *searched}
        self.uses_optuna = hydra.runtime.choices["hydra/sweeper"] == "optuna"
        if self.uses_optuna and not importlib.util.find_spec("optuna"):
            raise UserError('A search needs Optuna: in the checkout, `pip install ".[optuna]"`.')
        takes_defaults = self.uses_optuna and hydra.sweeper.params == {}
        self.default_ranges = default_ranges(self.jobs, self.typed_keys) if takes_defaults else []
        self._overrides = wanted

    @property
    def is_ours(self) -> bool:
        """Whether `drive` can train it. Any other launcher or sweeper needs Hydra's application."""
        return "workers" in self.hydra.launcher and (self.uses_optuna or not is_search(self.hydra))

    def search_plan(self) -> dict[str, Any]:
        """Return all that a search needs in order to begin, and to go on after a stop."""
        sweeper: Any = OmegaConf.to_container(self.hydra.sweeper, resolve=True)
        for key in "n_trials", "n_jobs":
            if sweeper[key] < 1:
                raise UserError(f"hydra.sweeper.{key}={sweeper[key]} must be 1 or more.")
        if sweeper["direction"] not in ("maximize", "minimize"):
            raise UserError("hydra.sweeper.direction must be maximize or minimize.")
        words = [o.input_line or "" for o in self._overrides if not o.is_sweep_override()]
        ranges = [o.input_line or "" for o in self._overrides if o.is_sweep_override()]
        preset = self.composer.job(list(map(read_word, words))).point.values
        return {
            "words": words,
            "ranges": self.default_ranges + ranges,
            "first": Space(self.default_ranges + ranges).place_of(preset),
            "composer": self.composer.stored(),
            "sweeper": sweeper,
            "directory": str(Path.cwd()),
        }


def drive(request: Request, every_agent: bool = True, callback: Callback | None = None) -> Results:
    """Train, write the run's folder, and print its table.

    It raises a UserError if a batch has failed, or with `every_agent` if any agent of a grid has.
    """
    with short_errors():
        folder = Path(request.hydra.sweep.dir if request.multirun else request.hydra.run.dir)
        placement = Placement.of(request.hydra.launcher)
        plan = request.search_plan() if request.uses_optuna else None
    if plan:
        from rc_rl.sweep.search.rounds import begin  # which needs Optuna

        return begin(folder, placement, plan)
    experiment = Experiment(folder, grid.column_keys(request.swept, request.jobs), placement)
    return experiment.train(request.jobs, callback).print_summary().checked(every_agent)


def _first_value(override: Override) -> Word:
    sweep: Any = override.value()
    first = sweep.start if override.is_interval_sweep() else next(override.sweep_iterator())
    return read_word(f"{override.get_key_element()}={first}")


def _is_numeric_sweep(override: Override) -> bool:
    """A choice among names is not one, since it may choose components."""
    if not override.is_choice_sweep():
        return override.is_sweep_override()
    return all(isinstance(value, int | float) for value in override.sweep_iterator())


def _asks_for_a_sweep(hydra: DictConfig) -> bool:
    """Whether a preset has chosen anything that only a sweep would heed."""
    choices = hydra.runtime.choices
    if (choices["hydra/launcher"], choices["hydra/sweeper"]) != ("batch", "basic"):
        return True
    has_params = bool(unresolved(hydra.sweeper)["params"])
    return hydra.mode == RunMode.MULTIRUN or hydra.launcher.workers != 1 or has_params
