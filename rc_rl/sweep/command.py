"""What the words of `rc-rl train` ask for, all checked before Hydra starts anything."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rc_rl.errors import UserError
from rc_rl.sweep import grid
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.launcher import is_search
from rc_rl.sweep.overrides import parse, read_word, with_sweeper_params
from rc_rl.sweep.search.space import Space, default_ranges

SEARCH_PATH = "hydra.searchpath"
_OF_A_SWEEP = ("hydra/launcher", "hydra.launcher", "hydra/sweeper", "hydra.sweeper", "search")


class Command:
    """The jobs that the words give, and what to pass on to Hydra.

    Attributes:
        jobs: Every job of a grid. For a search, one for each choice of components.
        multirun: Whether it is a sweep, by `-m` or because its preset asks for one.
        uses_optuna: Whether that is its sweeper.
        overrides: For Hydra: those typed, and any that follow from them.
    """

    def __init__(self, typed: Sequence[str], config_dir: str | None, multirun: bool) -> None:
        overrides = parse(typed)
        keys = [each.key_or_group for each in overrides]
        if not multirun:
            _check_is_no_sweep(overrides)
        more: Any = overrides.pop(keys.index(SEARCH_PATH)).value() if SEARCH_PATH in keys else []
        self.composer = Composer.with_folder(config_dir, more)
        self.overrides = [each.input_line or "" for each in overrides]

        own = grid.axes_of([each for each in overrides if each.is_hydra_override()])
        groups = grid.axes_of([o for o in overrides if o.key_or_group in ("experiment", "search")])
        hydra = grid.hydra_settings(self.composer, [*groups, *own])
        self.multirun = multirun or _asks_for_a_sweep(hydra)

        texts = [each.input_line or "" for each in overrides if not each.is_hydra_override()]
        wanted = with_sweeper_params(hydra.sweeper, texts)
        proposed = [each for each in wanted if is_search(hydra) and _is_numeric_sweep(each)]
        axes = grid.axes_of([each for each in wanted if each not in proposed])
        self.jobs = grid.checked_jobs(self.composer, axes, [each.key_or_group for each in proposed])
        grid.check_one_launch(self.composer, [*axes, *own], self.jobs[0])
        self._typed_keys = {
            key for axis in axes for word in axis.words for key in word.values or ()
        }
        self._typed_keys |= {each.key_or_group for each in proposed}

        if self.multirun and "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
            self.overrides.append("hydra.sweep.dir=${hydra.run.dir}")  # over a preset's
            own += grid.axes_of(parse(self.overrides[-1:]))
        self._hydra_words = [*groups, *own]
        self._words = [each.input_line or "" for each in wanted if not each.is_sweep_override()]
        self._ranges = [each.input_line or "" for each in wanted if each.is_sweep_override()]
        self.uses_optuna = hydra.runtime.choices["hydra/sweeper"] == "optuna"
        if self.uses_optuna and hydra.sweeper.params == {}:
            declared = default_ranges(self.jobs, self._typed_keys)
            self._ranges = declared + self._ranges
            self._typed_keys |= {text.partition("=")[0] for text in declared}
            pairs = ",".join("{}:'{}'".format(*text.split("=")) for text in declared)
            self.overrides.append(f"++hydra.sweeper.params={{{pairs}}}")
        if "retrain_seeds" in keys and not self.uses_optuna:
            raise UserError("retrain_seeds applies only to a search; add search=optuna.")

    def hydra_settings(self) -> DictConfig:
        """The `hydra` section, with each ${…} ready to be filled in."""
        return grid.hydra_settings(self.composer, self._hydra_words, self.jobs[0])

    def search_plan(self, sweeper: DictConfig) -> dict[str, Any]:
        """All that a search needs in order to begin, and to go on after a stop."""
        own: Any = OmegaConf.to_container(sweeper, resolve=True, enum_to_str=True)
        for key in "n_trials", "n_jobs":
            if own[key] < 1:
                raise UserError(f"hydra.sweeper.{key}={own[key]} must be 1 or more.")
        if own["direction"] not in ("maximize", "minimize"):
            raise UserError("hydra.sweeper.direction must be maximize or minimize.")
        as_it_is = self.composer.job(list(map(read_word, self._words))).point.values
        return {
            "words": self._words,
            "ranges": self._ranges,
            "first": Space(self._ranges).place_of(as_it_is),
            "composer": self.composer.stored(),
            "sweeper": own,
            "directory": str(Path.cwd()),
        }

    def store_primary(self) -> str:
        """The name of a config that has every key which the overrides set or refer to."""
        values = grid.seeded_values(self.jobs[0]) | dict.fromkeys(self._typed_keys)
        return self.composer.store_primary("rc_rl_command", values)


def _is_numeric_sweep(override: Override) -> bool:
    """As opposed to a choice among names, which may choose components."""
    if not override.is_choice_sweep():
        return override.is_sweep_override()
    return all(isinstance(value, int | float) for value in override.sweep_iterator())


def _check_is_no_sweep(overrides: Sequence[Override]) -> None:
    """A plain run would ignore a sweep's options, and might train on a cluster's login node."""
    keys = [each.key_or_group for each in overrides]
    for key, each in zip(keys, overrides, strict=True):
        if key.startswith(_OF_A_SWEEP) or (
            key == "hydra.sweep.dir" and "hydra.run.dir" not in keys
        ):
            raise UserError(f"{key} applies only to a sweep; add -m.")
        if each.is_sweep_override():
            raise UserError(f"{each.input_line} is a sweep; add -m, or write a list as [a,b].")


def _asks_for_a_sweep(hydra: DictConfig) -> bool:
    """Whether a preset has chosen anything that only a sweep would heed."""
    choices = hydra.runtime.choices
    if (choices["hydra/launcher"], choices["hydra/sweeper"]) != ("batch", "grid"):
        return True
    return (
        hydra.mode == RunMode.MULTIRUN or hydra.launcher.workers != 1 or bool(hydra.sweeper.params)
    )
