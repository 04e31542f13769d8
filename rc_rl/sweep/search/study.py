"""One run's trials, in an Optuna study on disk."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
import optuna
from optuna.trial import TrialState
from sqlalchemy.exc import SQLAlchemyError

from rc_rl.errors import UserError
from rc_rl.sweep.search.space import Space
from rc_rl.sweep.search.storage import open_storage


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

    def next_round(self, space: Space, first: dict[str, Any] | None) -> list[Any]:
        """Return the trials that a stop has left open, or else new ones; none after the last."""
        if not self.trials(TrialState.RUNNING):
            left = self.sweeper["n_trials"] - len(self.trials())
            self._propose(space, min(self.sweeper["n_jobs"], left), first)
        return self.trials(TrialState.RUNNING)

    def _propose(self, space: Space, count: int, first: dict[str, Any] | None) -> None:
        """`first` is tried first. The rest follow from the seed and the trials so far."""
        sampler = {key: each for key, each in self.sweeper["sampler"].items() if each is not None}
        if sampler.get("seed") is not None:
            sampler["seed"] = (sampler["seed"] + 7919 * len(self._study.trials)) % 2**32
        self._study.sampler = hydra.utils.instantiate(sampler, _convert_="all")
        if first and not self._study.trials:
            self._study.enqueue_trial(first)
        for _ in range(count):
            trial = self._study.ask()
            space.propose(trial)
            trial.set_user_attr("run", self.owner)  # last, so a trial that is ours is whole

    def tell(self, trials: Sequence[Any], outcomes: Sequence[float | UserError]) -> None:
        for trial, outcome in zip(trials, outcomes, strict=True):
            if isinstance(outcome, UserError):
                self._study.tell(trial.number, state=TrialState.FAIL)
            else:
                self._study.tell(trial.number, outcome)

    def check_failure_rate(self, outcomes: Sequence[float | UserError]) -> None:
        errors = [each for each in outcomes if isinstance(each, UserError)]
        if len(errors) > self.sweeper.get("max_failure_rate", 1) * len(outcomes):
            raise UserError(f"Over hydra.sweeper.max_failure_rate of a round failed: {errors[-1]}")

    def best(self) -> Any:
        """Of this run's trials, or None if all have failed. A tie goes to the earliest."""
        choose = max if self.direction == "maximize" else min
        return choose(self.trials(TrialState.COMPLETE), key=lambda each: each.value, default=None)


@contextmanager
def opened(file: Path, sweeper: Mapping[str, Any], owner: str) -> Iterator[Study]:
    """In `file`, unless the sweeper names a storage of its own."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            # A stored search may name a sampler's options that Optuna now discourages.
            warnings.filterwarnings("ignore", ".*deprecated in v", FutureWarning)
            yield Study(open_storage(sweeper["storage"], file), sweeper, owner)
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error, "orig", error)
        where = "hydra.sweeper.storage" if sweeper["storage"] else file
        raise UserError(f"Cannot use the study in {where}: {cause}. Restore it.") from None
    finally:
        optuna.logging.set_verbosity(verbosity)
