"""One process's share of a batch: some agents and their tasks, in training."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_rl.results.batch_folder import Outcome
from rc_rl.training import checkpoint
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks


class Status(NamedTuple):
    """The first three are sums over the share's agents."""

    used: int  # of the budget
    steps: int
    failures: int
    slowest: int  # the fewest episodes of an agent that plays on; the most, once all have finished
    finished: bool


class Share:
    """`build` gives its population, from the start or from a checkpoint."""

    def __init__(self, build: Callable[[], Population]) -> None:
        self.population = build()
        self._chunks, self._may_go_on = chunks(self.population), False
        self._between_chunks: dict[str, Any] = {}

    def interrupted_episodes(self) -> int:
        return int(self.population.task.interrupted_episodes().sum())

    def _run_chunk(self) -> bool:
        """Return false once every agent has finished."""
        if self.population.reservoir.is_hardware:  # which can fail in the middle of a step
            self._between_chunks = copy.deepcopy(self.population.checkpoint())
        is_running = next(self._chunks, False) is None
        self._between_chunks = {}
        return is_running

    def run_for(self, seconds: float) -> Status:
        """Run one chunk or more. With some `seconds`, a worker goes on until it is asked again."""
        deadline, self._may_go_on = time.monotonic() + seconds, seconds > 0
        while self._run_chunk() and time.monotonic() < deadline:
            pass
        return self._status()

    def keep_busy(self) -> bool:
        return self._may_go_on and self._run_chunk()

    def pause(self) -> Status:
        self._may_go_on = False
        return self._status()

    def _status(self) -> Status:
        record = self.population.record
        playing = record.by_agent(record.active).any(1).cpu().numpy()
        steps, failures = int(record.steps.sum()), int(record.fault.count_nonzero())
        slowest = record.played.min(where=playing, initial=record.played.max())
        used = steps if record.in_steps else int(record.episode.sum())
        return Status(used, steps, failures, int(slowest), not playing.any())

    def save_checkpoint(self, path: Path, owner: str) -> None:
        state = self._between_chunks or self.population.checkpoint()
        checkpoint.save(path, owner, self.population.agents, state)

    def outcome(self) -> Outcome:
        """Return what its agents have done. The batch fills in the speed."""
        population, record = self.population, self.population.record
        returns, lengths, td_sums = map(record.episodes, ("returns", "lengths", "td_sums"))
        played, chance = lengths > 0, [play.returns for play in population.random_plays]
        return Outcome(
            returns=np.where(played, returns.astype(np.float32), np.nan),
            lengths=lengths.copy(),
            td_error=np.where(played, td_sums / np.maximum(lengths, 1, dtype=np.float32), np.nan),
            speed=np.empty((len(lengths), 0), np.float32),
            diverged=population.diverged().cpu().numpy(),
            failure=np.array(population.failures(), dtype=object),
            random_play=np.array([_summary(each) for each in chance]),
        )

    def policy(self) -> dict[str, np.ndarray]:
        return {name: part.cpu().numpy() for name, part in self.population.policy().items()}

    def failed_in_the_reservoir(self) -> bool:
        return self.population.failed_in_the_reservoir()

    def close(self) -> None:
        self.population.close()


def _summary(returns: np.ndarray) -> tuple[float, float, int]:
    return (returns.mean(), returns.std(), len(returns)) if len(returns) else (np.nan, np.nan, 0)
