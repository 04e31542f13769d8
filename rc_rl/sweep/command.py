"""What the words of `rc-rl train` ask for, all checked before Hydra starts anything."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig

from rc_rl.errors import UserError
from rc_rl.sweep import grid
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.launcher import is_search
from rc_rl.sweep.overrides import parse, with_sweeper_params

SEARCH_PATH = "hydra.searchpath"
_OF_A_SWEEP = ("hydra/launcher", "hydra.launcher", "hydra/sweeper", "hydra.sweeper", "search")


class Command:
    """The jobs that the words give, and what to pass on to Hydra.

    Attributes:
        jobs: Every job of a grid. For a search, one for each choice of components.
        multirun: Whether it is a sweep, by `-m` or because its preset asks for one.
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
        if hydra.runtime.choices["hydra/sweeper"] == "optuna":
            self.overrides += self._for_optuna(hydra.sweeper, keys)

    def _for_optuna(self, sweeper: DictConfig, keys: Sequence[str]) -> list[str]:
        added = []
        if not sweeper.params:
            space = {
                key: declared.search
                for job in self.jobs
                for key, declared in job.point.declarations.items()
                if declared.search and key not in self._typed_keys and not job.point.why_unused(key)
            }
            ranges = ",".join(f"{key}:'{text}'" for key, text in space.items())
            added.append(f"++hydra.sweeper.params={{{ranges}}}")
            self._typed_keys |= set(space)
        if sweeper.storage and "hydra.sweeper.sampler.seed" not in keys:
            added.append("++hydra.sweeper.sampler.seed=null")  # or a continued study would repeat
        return added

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
