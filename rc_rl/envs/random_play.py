"""A task played with uniformly random actions: the score to beat, and its observations' range."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from rc_rl.config.run import CHUNK
from rc_rl.config.settings import Part
from rc_rl.envs.base import Environment
from rc_rl.kernels import Launcher
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform

EPISODES = 100  # of a batched task, side by side
STEPS = 2000  # of any other, and then the rest of the episode
TASKS_AT_ONCE = 64
FIRST_SEED = 2**62 + 2**60  # no agent has these, in training or in evaluation


class RandomPlay(NamedTuple):
    """Values that are not finite are left out. The last four are [observations]."""

    returns: np.ndarray  # [episodes]
    mean: np.ndarray
    deviation: np.ndarray
    least: np.ndarray
    most: np.ndarray


def random_play(tasks: Sequence[Part[Environment]], backend: str) -> list[RandomPlay]:
    """Of each of a batch's `tasks`, on the CPU. It depends on a task's settings alone."""
    distinct, found = list(dict.fromkeys(tasks)), []
    with torch.device("cpu"):
        for first in range(0, len(distinct), TASKS_AT_ONCE):
            found += _play(distinct[first : first + TASKS_AT_ONCE], backend)
    plays = dict(zip(distinct, found, strict=True))
    return [plays[task] for task in tasks]


def _play(tasks: Sequence[Part[Environment]], backend: str) -> list[RandomPlay]:
    component = tasks[0].component
    spec = component.describe(tasks[0].settings)
    copies, least_steps = (EPISODES, 1) if component.on_device else (1, STEPS)
    seeds = list(range(FIRST_SEED, FIRST_SEED + copies)) * len(tasks)
    keys = stream_keys(seeds, Purpose.RANDOM_PLAY)[:, None]
    counters = torch.arange(CHUNK * spec.action_space.width).view(CHUNK, 1, -1)
    playing, score = np.ones(len(seeds), bool), np.zeros(len(seeds))
    returns: list[list[float]] = [[] for _ in tasks]
    ranges = [_Range(len(spec.names)) for _ in tasks]

    settings = [task.settings for task in tasks for _ in range(copies)]
    with closing(component(settings, seeds)) as task:
        task.use_launcher(Launcher("reference" if backend == "reference" else "auto"))
        step = 0
        while playing.any():
            choices = uniform(keys, counters + step * spec.action_space.width)
            seen = np.full((CHUNK, len(seeds), len(spec.names)), np.nan)
            for draw, choice, row in zip(
                task.draw(torch.tensor([step])), choices, seen, strict=True
            ):
                now = task.step(spec.action_space.at_random(choice), torch.tensor(playing), draw)
                row[playing] = now.observation.numpy()[playing]
                score, step = (
                    np.where(now.continuing.numpy(), score, 0) + now.reward.numpy(),
                    step + 1,
                )
                ended = playing & now.last.numpy()
                for b in np.flatnonzero(ended & np.isfinite(score)):
                    returns[b // copies].append(score[b])
                playing &= ~ended | (step < least_steps)
            for own, part in zip(ranges, np.split(seen, len(tasks), 1), strict=True):
                own.add(part.reshape(-1, len(spec.names)))
    return [own.with_returns(scores) for own, scores in zip(ranges, returns, strict=True)]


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

    def with_returns(self, returns: Sequence[float]) -> RandomPlay:
        shift, square = np.array([self.sum, self.squares]) / np.maximum(self.count, 1)
        deviation = np.sqrt(np.maximum(square - shift**2, 0))
        return RandomPlay(np.array(returns), self.origin + shift, deviation, self.least, self.most)
