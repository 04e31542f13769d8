"""Greedy returns during training, each agent's best policy, and the stop at a target return.

When an agent passes a mark, its policy is copied. The copies play in a population of their own, so
training never notices. Agents pass a mark at slightly different times, and their copies wait in
order to play together, unless a target needs the answer at once.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch

from rc_rl.config.keys import prefixed, under
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import bits, stream_keys
from rc_rl.pipeline import Config
from rc_rl.results.measures import best_evaluation
from rc_rl.training.greedy_play import greedy_players, snapshot
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks

SHARE_OF_STEPS, LEAST_EPISODES, MOST_EPISODES = 0.04, 5, 20


class Evaluations:
    """Of one population in training. All arrays have a row for each agent.

    Attributes:
        table: [B, evaluations, 2]: the step and the mean return of each, and then NaN.
        reached: The step of the latest copy.
        is_waiting: That copy, which is in `waiting`, has not yet played.
        best: The arrays of the copy with the highest return.
    """

    def __init__(
        self, configs: Sequence[Config], seeds: Sequence[int], trainees: Population, cores: int
    ) -> None:
        self.seeds, self.trainees, self.cores = np.array(seeds), trainees, cores
        self.interval, self.budget = configs[0].evaluation_interval, configs[0].run.steps
        playing = {each: _for_evaluation(each) for each in set(configs)} if self.interval else {}
        self.configs = [playing.get(each, each) for each in configs]
        self.targets = np.array([each.run.stop_at_return for each in configs], float)
        self.table = np.zeros((len(seeds), 0, 2))
        self.reached, self.is_waiting = np.zeros(len(seeds), np.int64), np.zeros(len(seeds), bool)
        self.waiting: dict[str, np.ndarray] = {}
        self.best: dict[str, np.ndarray] = {}

    @property
    def has_stopped(self) -> np.ndarray:
        return np.any(self.table[..., 1] >= self.targets[:, None], axis=1)

    @property
    def last_is_best(self) -> np.ndarray:
        return ~(best_evaluation(self.table)[:, 0] < self.reached)

    def catch_up(self) -> Iterator[None]:
        """Between two chunks of training, do what is due. It yields after each chunk of play."""
        if not self.interval:
            return
        marks = self.trainees.record.steps_taken() // self.interval * self.interval
        yield from self._copy(np.where(marks < (self.budget or math.inf), marks, 0))
        record = self.trainees.record
        may_follow = record.by_agent(record.in_budget).any(1).cpu().numpy() & ~self.is_waiting
        if not may_follow.any() or np.isfinite(self.targets[self.is_waiting]).any():
            yield from self._play()

    def finish(self) -> Iterator[None]:
        """Evaluate the policies with which training has ended."""
        if self.interval:
            yield from self._copy(self.trainees.record.steps_taken())
            yield from self._play()

    def _copy(self, steps: np.ndarray) -> Iterator[None]:
        """Copy the policy of each agent that has come to new `steps`."""
        is_due = (steps > self.reached) & self.trainees.record.is_sound() & ~self.has_stopped
        if (is_due & self.is_waiting).any():
            yield from self._play()
        if is_due.any():
            for name, values in snapshot(self.trainees).items():
                self.waiting.setdefault(name, values.copy())[is_due] = values[is_due]
            self.reached[is_due] = steps[is_due]
            self.is_waiting |= is_due

    def _play(self) -> Iterator[None]:
        if not len(agents := np.flatnonzero(self.is_waiting)):
            return
        seeds, steps = self.seeds[agents].tolist(), self.reached[agents]
        task_seeds = bits(stream_keys(seeds, Purpose.EVALUATION), torch.from_numpy(steps)) % 2**62
        copies = {name: values[agents] for name, values in self.waiting.items()}
        configs = [self.configs[agent] for agent in agents]
        players = greedy_players(configs, seeds, task_seeds.tolist(), self.trainees, copies)
        with closing(players):
            players.task.use_cores(self.cores)
            yield from chunks(players)
        returns = players.record.episodes()["returns"].mean(1)
        self._enter(agents, np.where(players.record.is_sound(), returns, np.nan))

    def _enter(self, agents: np.ndarray, returns: np.ndarray) -> None:
        places = np.isfinite(self.table[agents, :, 0]).sum(1)
        if places.max() == self.table.shape[1]:
            self.table = np.pad(self.table, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        self.table[agents, places] = np.column_stack([self.reached[agents], returns])
        improved = self.is_waiting & self.last_is_best
        for name, values in self.waiting.items():
            self.best.setdefault(name, values.copy())[improved] = values[improved]
        self.is_waiting[:] = False
        self.trainees.record.end_budget(self.has_stopped)

    def checkpoint(self) -> dict[str, Any]:
        arrays = {"table": self.table, "reached": self.reached, "is_waiting": self.is_waiting}
        arrays |= prefixed("waiting.", self.waiting) | prefixed("best.", self.best)
        return {name: torch.from_numpy(each) for name, each in arrays.items() if self.interval}

    def restore(self, saved: Mapping[str, Any]) -> None:
        if arrays := {name: values.numpy().copy() for name, values in saved.items()}:
            self.table, self.reached = arrays["table"], arrays["reached"]
            self.is_waiting = arrays["is_waiting"]
            self.waiting, self.best = under("waiting.", arrays), under("best.", arrays)
            self.trainees.record.end_budget(self.has_stopped)


def _for_evaluation(config: Config) -> Config:
    """Return the config of one evaluation. A learner with copies plays all its episodes at once."""
    affordable = int(SHARE_OF_STEPS * config.evaluation_interval / config.spec.max_steps)
    usual = min(max(affordable, LEAST_EPISODES), MOST_EPISODES)
    episodes = config.run.evaluation_episodes or usual
    return config.changed({"steps": None, "episodes": episodes, "agent.copies": episodes})
