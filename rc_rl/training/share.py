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

from rc_rl.config.keys import prefixed, under
from rc_rl.envs.random_play import RandomPlay
from rc_rl.kernels import Launcher
from rc_rl.pipeline import Config
from rc_rl.results import checkpoint
from rc_rl.results.batch_folder import Outcome
from rc_rl.training.evaluations import Evaluations
from rc_rl.training.greedy_play import (
    FINAL_SEEDS,
    final_steps,
    greedy_players,
    snapshot,
    without_drift,
)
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
            state = checkpoint.restore(population, places, work.saved)
            self._evaluations = Evaluations(self.configs, self.seeds, population, work.cores)
            self._evaluations.restore(under(checkpoint.EVALUATIONS, state))
            unless_built.pop_all()
        self._random_play = np.array([_summary(play.returns) for play in work.plays[places]])
        self._chunks, self._may_go_on, self._finished = self._all_chunks(), False, False
        self._state: dict[str, Any] = {}  # for a checkpoint, when the population cannot give one
        self._is_first = places.start == 0
        self._last: dict[str, np.ndarray] = {}
        self._best: dict[str, np.ndarray] = {}
        self._players: Population | None = None  # in the final play
        self._best_players: Population | None = None

    def _all_chunks(self) -> Iterator[None]:
        population, training = self.population, chunks(self.population)
        while True:
            yield from self._evaluations.catch_up()
            if population.reservoir.is_hardware:  # which can fail in the middle of a step
                self._state = copy.deepcopy(population.checkpoint())
            if next(training, True):
                break
            self._state = {}
            yield
        self._state, self._last = population.checkpoint(), snapshot(population)
        yield from self._evaluations.finish()
        population.close()  # a simulator or a bench may allow only one connection
        yield from self._final_plays()
        self._finished = True

    def _final_plays(self) -> Iterator[None]:
        """Score the last policies, and then on the same episodes any best ones that differ."""
        population, evaluations = self.population, self._evaluations
        stopped = evaluations.has_stopped
        self._best = self._last | evaluations.best
        if stopped.any():  # these end with the policy that reached their target
            self._last = {name: values.copy() for name, values in self._last.items()}
            for name, values in evaluations.best.items():
                self._last[name][stopped] = values[stopped]
        taken = np.where(stopped, evaluations.reached, population.record.steps_taken())
        if (steps := final_steps(self.configs[0], population, taken)).any():
            shows_its_nodes = self._is_first and bool(steps[0])
            self._players = self._ready_to_play(self._last, steps, shows_its_nodes)
            yield from chunks(self._players)
        if self._players and (steps := steps * ~evaluations.last_is_best).any():
            self._players.close()
            self._best_players = self._ready_to_play(self._best, steps, False)
            yield from chunks(self._best_players)

    def _ready_to_play(
        self, arrays: Mapping[str, np.ndarray], steps: np.ndarray, keeps_an_episode: bool
    ) -> Population:
        who = self.configs, self.seeds, [seed + FINAL_SEEDS for seed in self.seeds]
        players = greedy_players(*who, self.population, arrays, steps.tolist(), keeps_an_episode)
        players.reservoir.record_into(self.work.recordings)
        players.task.use_cores(self.work.cores)
        return players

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
        if (stopped := self._evaluations.has_stopped).any():
            used += int((record.limits - record.used().cpu().numpy())[stopped].sum())
        if self._players:
            failures += int(self._players.record.fault.count_nonzero())
        return Status(used, steps, failures, slowest, self._finished)

    def save_checkpoint(self, path: Path, owner: str) -> None:
        state = self._state or self.population.checkpoint()
        state = state | prefixed(checkpoint.EVALUATIONS, self._evaluations.checkpoint())
        checkpoint.save(path, owner, self.population.agents, state)

    def outcome(self) -> Outcome:
        """Return what its agents have done. The batch fills in the speed."""
        population, episodes = self.population, self.population.record.episodes()
        returns, lengths, td_sums = (episodes[name] for name in ("returns", "lengths", "td_sums"))
        played, failures = lengths > 0, population.failures()
        if self._players:
            later = zip(failures, self._players.failures(), strict=True)
            failures = [first or (last and f"{last} of its final play") for first, last in later]
        evaluations = self._evaluations
        final_play = self._summary_of(self._players if population.learning else population)
        best_play = self._summary_of(self._best_players)
        if evaluations.interval:
            best_play[evaluations.last_is_best] = final_play[evaluations.last_is_best]
        return Outcome(
            returns=np.where(played, returns.astype(np.float32), np.nan),
            lengths=lengths,
            td_error=np.where(played, td_sums / np.maximum(lengths, 1, dtype=np.float32), np.nan),
            speed=np.empty((len(lengths), 0), np.float32),
            diverged=population.diverged().cpu().numpy(),
            failure=np.array(failures, dtype=object),
            random_play=self._random_play,
            final_play=final_play,
            diagnostics=population.diagnostics.table(population.agents),
            evaluations=evaluations.table,
            best_play=best_play,
            stopped_at=evaluations.reached * evaluations.has_stopped,
        )

    def _summary_of(self, greedy: Population | None) -> np.ndarray:
        if not (greedy and self._finished):
            return np.tile(_summary(np.empty(0)), (self.population.agents, 1))
        episodes = greedy.record.episodes(least=greedy.copies)
        pairs = zip(episodes["returns"], episodes["lengths"], strict=True)
        return np.array([_summary(returns[lengths > 0]) for returns, lengths in pairs])

    def trained(self) -> tuple[dict[str, np.ndarray], ...]:
        """Return the last policies, the best ones, and any episode of the batch's first agent."""
        episode = self._players and self._players.first_episode
        arrays = episode.arrays() if episode else {}
        return without_drift(self._last), without_drift(self._best), arrays

    def is_worth_a_checkpoint(self) -> bool:
        """Say whether training anew would only repeat itself, given that every agent has failed."""
        return bool(self._players) or self.population.failed_in_the_reservoir()

    def close(self) -> None:
        (self._best_players or self._players or self.population).close()


def _summary(returns: np.ndarray) -> tuple[float, float, int]:
    return (returns.mean(), returns.std(), len(returns)) if len(returns) else (np.nan, np.nan, 0)
