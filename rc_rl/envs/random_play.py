"""A task played with uniformly random actions: the score to beat, and its observations' range."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from rc_rl.config.run import CHUNK
from rc_rl.config.settings import Part
from rc_rl.envs.base import Environment, TaskSpec
from rc_rl.kernels import Launcher
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform

EPISODES = 100  # of a batched task, side by side
# Any other plays whole episodes, until it has had both of the first two, or the third.
LEAST_STEPS, LEAST_EPISODES, ENOUGH_STEPS = 2000, 5, 10_000
OBSERVATIONS_AT_ONCE = 320  # of all the tasks that are played together
FIRST_SEED = 2**62 + 2**60  # no agent has these, in training or in evaluation


class RandomPlay(NamedTuple):
    """Values that are not finite are left out. The last four are [observations]."""

    returns: np.ndarray  # [episodes]
    length: float  # of an episode, on average
    mean: np.ndarray
    deviation: np.ndarray
    least: np.ndarray
    most: np.ndarray


def random_play(tasks: Sequence[Part[Environment]], backend: str) -> list[RandomPlay]:
    """Of each of a batch's `tasks`, on the CPU. It depends on a task's settings alone."""
    distinct, found = list(dict.fromkeys(tasks)), []
    spec = tasks[0].component.describe(tasks[0].settings)
    at_once = max(OBSERVATIONS_AT_ONCE // len(spec.names), 1)
    with torch.device("cpu"):
        for first in range(0, len(distinct), at_once):
            found += _play(distinct[first : first + at_once], spec, backend)
    plays = dict(zip(distinct, found, strict=True))
    return [plays[task] for task in tasks]


def _play(tasks: Sequence[Part[Environment]], spec: TaskSpec, backend: str) -> list[RandomPlay]:
    component, space = tasks[0].component, spec.action_space
    copies = EPISODES if component.on_device else 1
    seeds = list(range(FIRST_SEED, FIRST_SEED + copies)) * len(tasks)
    keys = stream_keys(seeds, Purpose.RANDOM_PLAY)[:, None]
    counters = torch.arange(CHUNK * space.width).view(CHUNK, 1, -1)
    playing, (score, episodes) = np.ones(len(seeds), bool), np.zeros((2, len(seeds)))
    returns: list[list[float]] = [[] for _ in tasks]
    ranges, step, moves = [_Range(len(spec.names)) for _ in tasks], 0, np.zeros(len(seeds))

    allowed = None
    settings = [task.settings for task in tasks for _ in range(copies)]
    with closing(component(settings, seeds)) as task:
        task.use_launcher(Launcher("reference" if backend == "reference" else "auto"))
        while playing.any():
            draws = task.draw(torch.tensor([step]))
            choices = uniform(keys, counters + step * space.width)
            seen = np.full((CHUNK, len(seeds), len(spec.names)), np.nan)
            free = space.at_random(choices.flatten(0, 1)).unflatten(0, (CHUNK, -1))
            for draw, choice, action, row in zip(draws, choices, free, seen, strict=True):
                if allowed is not None:
                    action = space.allowed_at_random(choice, allowed)
                now = task.step(action, torch.tensor(playing), draw)
                allowed = now.allowed
                row[playing] = now.observation.numpy()[playing]
                score = np.where(now.continuing.numpy(), score, 0) + now.earned.numpy()
                ended = playing & now.last.numpy()
                moves += ended * now.time.numpy()
                for b in np.flatnonzero(ended & np.isfinite(score)):
                    returns[b // copies].append(score[b])
                step, episodes = step + 1, episodes + ended
                too_few = (step < LEAST_STEPS) | (episodes < LEAST_EPISODES)
                playing &= ~ended | (too_few & (step < ENOUGH_STEPS and not component.on_device))
            for own, part in zip(ranges, np.split(seen, len(tasks), 1), strict=True):
                own.add(part.reshape(-1, len(spec.names)))
    lengths = moves.reshape(-1, copies).sum(1) / episodes.reshape(-1, copies).sum(1)
    return list(map(_Range.with_returns, ranges, returns, lengths))


class _Range:
    """Sums are taken from an early value of each column, so that a large offset costs no digits."""

    def __init__(self, columns: int) -> None:
        self.origin, self.least, self.most = np.full((3, columns), np.nan)
        self.count, self.sum, self.squares = np.zeros((3, columns))

    def add(self, rows: np.ndarray) -> None:
        finite = np.isfinite(rows)
        rows = np.where(finite, rows, np.nan)
        self.least = np.fmin(self.least, np.fmin.reduce(rows))
        self.most = np.fmax(self.most, np.fmax.reduce(rows))
        self.origin = np.where(np.isnan(self.origin), self.least, self.origin)
        self.count += finite.sum(0)
        self.sum += np.nansum(rows - self.origin, 0)
        self.squares += np.nansum((rows - self.origin) ** 2, 0)

    def with_returns(self, returns: Sequence[float], length: float) -> RandomPlay:
        shift, square = np.array([self.sum, self.squares]) / np.maximum(self.count, 1)
        deviation = np.sqrt(np.maximum(square - shift**2, 0))
        mean = self.origin + shift
        return RandomPlay(np.array(returns), length, mean, deviation, self.least, self.most)
