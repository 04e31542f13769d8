"""A stand-in with another task's shapes, for trying agents without touching a user's simulator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.envs.base import TaskSpec
from rc_rl.envs.task import Task
from rc_rl.state import constant

EPISODE_STEPS = 20


def stand_in(original: TaskSpec, seeds: Sequence[int]) -> Task:
    """Its observations are random, over their usual range, and so are its rewards."""

    class StandIn(Task):
        spec = replace(original, max_steps=min(original.max_steps, EPISODE_STEPS))
        state_size = noise_size = len(original.names)

        def __init__(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
            super().__init__(settings, seeds)
            self.offset = constant(torch.tensor(original.offset, dtype=torch.float64))
            self.scale = constant(torch.tensor(original.scale, dtype=torch.float64))

        def start(self, draws: Tensor) -> Tensor:
            return draws

        def move(
            self, state: Tensor, action: Tensor, *noise: Tensor
        ) -> tuple[Tensor, Tensor, Tensor]:
            return noise[0], state[:, 0], state[:, 0] < 0

        def allowed(self, state: Tensor) -> Tensor:
            return state.new_ones((len(state), original.action_space.width), dtype=torch.bool)

        def observe(self, state: Tensor) -> Tensor:
            return self.offset + self.scale * (2 * state - 1)

    return StandIn([EnvConfig()] * len(seeds), seeds)
