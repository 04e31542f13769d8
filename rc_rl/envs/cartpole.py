"""CartPole (Barto, Sutton & Anderson, 1983), with Gymnasium's constants and Euler step."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.envs.task import Task

GRAVITY, FORCE, TIME_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)


class CartPole(Task, ids=["CartPole-v0", "CartPole-v1"]):
    spec = TaskSpec(
        names=("position", "velocity", "angle", "angular_velocity"),
        offset=(0, 0, 0, 0),
        scale=(2.4, 2, 0.209, 1),
        actions=2,
        max_steps=200,
    )
    state_size = 4

    def __init__(self, configs: Sequence[EnvConfig], seeds: Sequence[int]) -> None:
        super().__init__(configs, seeds)
        self.pushes = torch.tensor([-FORCE / TOTAL_MASS, FORCE / TOTAL_MASS], dtype=torch.float64)

    @classmethod
    def describe(cls, config: EnvConfig) -> TaskSpec:
        """Solved is the paper's: 100 full episodes in a row. It is stricter than Gymnasium's."""
        limit = config.max_steps or (500 if config.id.endswith("v1") else 200)
        return replace(cls.spec, max_steps=limit, criterion=Criterion(limit))

    def start(self, draws: Tensor) -> Tensor:
        return 0.1 * draws - 0.05

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, float, Tensor]:
        _, velocity, angle, rate = state.unbind(1)
        sin, cos = angle.sin(), angle.cos()
        share = POLE_MASS * HALF_LENGTH / TOTAL_MASS
        push = self.pushes.take(action) + rate * rate * sin * share
        spin = (sin * GRAVITY - cos * push) / (cos * cos * -share + HALF_LENGTH * 4 / 3)
        acceleration = push - spin * cos * share
        state = state + torch.stack([velocity, acceleration, rate, spin], 1) * TIME_STEP
        position, _, angle, _ = state.abs().unbind(1)
        return state, 1.0, (position > MAX_POSITION) | (angle > MAX_ANGLE)
