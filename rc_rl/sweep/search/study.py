"""One run's trials, in an Optuna study on disk."""

import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
import optuna
from optuna.trial import TrialState
from sqlalchemy.exc import SQLAlchemyError

from rc_rl.errors import UserError
from rc_rl.sweep.search.space import Space


class Study:
    """`sweeper` is Hydra's section. A study that other runs share also holds their trials."""

    def __init__(self, storage: Any, sweeper: Mapping[str, Any], owner: str) -> None:
        self.sweeper, self.owner = sweeper, owner
        name, self.direction = sweeper["study_name"] or "search", sweeper["direction"].lower()
        self._study = optuna.create_study(
            storage=storage, study_name=name, direction=self.direction, load_if_exists=True
        )

    def trials(self, *states: TrialState) -> list[Any]:
        every = self._study.get_trials(deepcopy=False, states=states or None)
        return [trial for trial in every if trial.user_attrs.get("run") == self.owner]

    def open_trials(self) -> list[Any]:
        return self.trials(TrialState.RUNNING)

    def propose(self, space: Space, count: int, first: dict[str, Any] | None) -> None:
        """`first` is tried first. The rest follow from the seed and the trials so far."""
        sampler = dict(self.sweeper["sampler"])
        if sampler.get("seed") is not None:
            sampler["seed"] = (sampler["seed"] + 7919 * len(self._study.trials)) % 2**32
        self._study.sampler = hydra.utils.instantiate(sampler)
        if first and not self._study.trials:
            self._study.enqueue_trial(first)
        for _ in range(count):
            trial = self._study.ask()
            space.propose(trial)
            trial.set_user_attr("run", self.owner)  # last, so a trial that is ours is whole

    def tell(self, trial: Any, outcome: float | UserError) -> None:
        if isinstance(outcome, UserError):
            self._study.tell(trial.number, state=TrialState.FAIL)
        else:
            self._study.tell(trial.number, outcome)

    def best(self) -> Any:
        """Of this run's trials, or None if all have failed. A tie goes to the earliest."""
        choose = max if self.direction == "maximize" else min
        return choose(self.trials(TrialState.COMPLETE), key=lambda each: each.value, default=None)


@contextmanager
def opened(file: Path, sweeper: Mapping[str, Any], owner: str) -> Iterator[Study]:
    """In `file`, unless the sweeper names a storage of its own."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    here = {"creator": lambda: sqlite3.connect(file)}  # a path would need quoting in a URL
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            storage = sweeper["storage"] or optuna.storages.RDBStorage("sqlite://", here)
            yield Study(storage, sweeper, owner)
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error, "orig", error)
        where = "hydra.sweeper.storage" if sweeper["storage"] else file
        raise UserError(f"Cannot use the study in {where}: {cause}. Restore it.") from None
    finally:
        optuna.logging.set_verbosity(verbosity)
