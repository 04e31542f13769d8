"""One process's share of a batch: some agents and their tasks, in training and in final play."""

import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rc_rl.envs.random_play import RandomPlay
from rc_rl.kernels import Launcher
from rc_rl.pipeline import Config
from rc_rl.results import checkpoint
from rc_rl.results.batch_folder import Outcome
from rc_rl.training.final_play import final_players, final_steps
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks


class Status(NamedTuple):
    """The first three are sums over the share's agents."""

    used: int  # of the budget
    steps: int
    failures: int
    slowest: int  # the fewest episodes of an agent that plays on; the most, once all have finished
    finished: bool


@dataclass
class Assignment:
    """What a batch hands to each of its shares. The sequences are of the whole batch."""

    configs: Sequence[Config]
    seeds: Sequence[int]
    plays: Sequence[RandomPlay]
    start: Mapping[str, np.ndarray]  # what `init` gives
    saved: list[checkpoint.Saved]
    device: torch.device
    launcher: Launcher
    recordings: Path
    cores: int  # for each share's task


class Share:
    """The agents at these `places` of a batch, from their start or from a checkpoint."""

    def __init__(self, work: Assignment, places: slice) -> None:
        self.work, self.configs, self.seeds = work, work.configs[places], work.seeds[places]
        with work.device:
            self.population = population = Population(self.configs, self.seeds)
        with ExitStack() as unless_built:
            unless_built.callback(population.close)
            population.use_launcher(work.launcher)
            population.adapt(work.plays[places])
            population.reservoir.record_into(work.recordings)
            population.task.use_cores(work.cores)
            if work.start:
                population.load_trained({name: each[places] for name, each in work.start.items()})
            checkpoint.restore(population, places, work.saved)
            unless_built.pop_all()
        self._random_play = np.array([_summary(play.returns) for play in work.plays[places]])
        self._chunks, self._may_go_on, self._finished = self._all_chunks(), False, False
        self._state: dict[str, Any] = {}  # for a checkpoint, when the population cannot give one
        self._trained: dict[str, np.ndarray] = {}
        self._players: Population | None = None

    def _all_chunks(self) -> Iterator[None]:
        population, training = self.population, chunks(self.population)
        while True:
            if population.reservoir.is_hardware:  # which can fail in the middle of a step
                self._state = copy.deepcopy(population.checkpoint())
            if next(training, True):
                break
            self._state = {}
            yield
        self._state, self._trained = population.checkpoint(), population.trained()
        population.close()  # a simulator or a bench may allow only one connection
        if any(steps := final_steps(self.configs[0], population)):
            players = final_players(self.configs, self.seeds, population, self._trained, steps)
            self._players = players
            players.reservoir.record_into(self.work.recordings)
            players.task.use_cores(self.work.cores)
            yield from chunks(players)
        self._finished = True

    def interrupted_episodes(self) -> int:
        return int(self.population.task.interrupted_episodes().sum())

    def _run_chunk(self) -> bool:
        """Return false once every agent has finished."""
        return next(self._chunks, False) is None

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
        slowest = record.played.min(where=playing, initial=record.played.max())
        counts = record.used().sum(), record.steps.sum(), record.fault.count_nonzero(), slowest
        used, steps, failures, slowest = map(int, counts)
        if self._players:
            failures += int(self._players.record.fault.count_nonzero())
        return Status(used, steps, failures, slowest, self._finished)

    def save_checkpoint(self, path: Path, owner: str) -> None:
        state = self._state or self.population.checkpoint()
        checkpoint.save(path, owner, self.population.agents, state)

    def outcome(self) -> Outcome:
        """Return what its agents have done. The batch fills in the speed."""
        population, episodes = self.population, self.population.record.episodes()
        returns, lengths, td_sums = (episodes[name] for name in ("returns", "lengths", "td_sums"))
        played, failures = lengths > 0, population.failures()
        if self._players:
            later = zip(failures, self._players.failures(), strict=True)
            failures = [first or (last and f"{last} of its final play") for first, last in later]
        return Outcome(
            returns=np.where(played, returns.astype(np.float32), np.nan),
            lengths=lengths,
            td_error=np.where(played, td_sums / np.maximum(lengths, 1, dtype=np.float32), np.nan),
            speed=np.empty((len(lengths), 0), np.float32),
            diverged=population.diverged().cpu().numpy(),
            failure=np.array(failures, dtype=object),
            random_play=self._random_play,
            final_play=self._final_play(),
            diagnostics=population.diagnostics.table(population.agents),
        )

    def _final_play(self) -> np.ndarray:
        greedy = self._players if self.population.learning else self.population
        if not (greedy and self._finished):
            return np.tile(_summary(np.empty(0)), (self.population.agents, 1))
        episodes = greedy.record.episodes(least=greedy.copies)
        pairs = zip(episodes["returns"], episodes["lengths"], strict=True)
        return np.array([_summary(returns[lengths > 0]) for returns, lengths in pairs])

    def trained(self) -> dict[str, np.ndarray]:
        return self._trained

    def is_worth_a_checkpoint(self) -> bool:
        """Say whether training anew would only repeat itself, given that every agent has failed."""
        return bool(self._players) or self.population.failed_in_the_reservoir()

    def close(self) -> None:
        (self._players or self.population).close()


def _summary(returns: np.ndarray) -> tuple[float, float, int]:
    return (returns.mean(), returns.std(), len(returns)) if len(returns) else (np.nan, np.nan, 0)
