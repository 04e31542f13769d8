"""CartPole (Barto, Sutton & Anderson, 1983), with Gymnasium's constants and Euler step."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.envs.task import Task
from rc_rl.state import constant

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
        dtype=torch.float32,
    )
    state_size = 4
    twin_of = "gymnasium.envs.classic_control.cartpole:CartPoleEnv"

    def __init__(self, settings: Sequence[EnvConfig], seeds: Sequence[int]) -> None:
        super().__init__(settings, seeds)
        pushes = [-FORCE / TOTAL_MASS, FORCE / TOTAL_MASS]
        limits = [MAX_POSITION, math.inf, MAX_ANGLE, math.inf]
        self._pushes = constant(torch.tensor(pushes, dtype=torch.float64))
        self._limits = constant(torch.tensor(limits, dtype=torch.float64))
        self._rewards = constant(torch.ones(len(seeds)))

    @classmethod
    def describe(cls, settings: EnvConfig) -> TaskSpec:
        """Solved is the paper's: 100 full episodes in a row. It is stricter than Gymnasium's."""
        is_v1 = settings.id.endswith("v1") and cls.spec is CartPole.spec
        limit = settings.max_steps or (500 if is_v1 else cls.spec.max_steps)
        return replace(cls.spec, max_steps=limit, criterion=Criterion(limit))

    def start(self, draws: Tensor) -> Tensor:
        return 0.1 * draws - 0.05

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor | float, Tensor]:
        _, velocity, angle, rate = state.unbind(1)
        sin, cos = angle.sin(), angle.cos()
        share = POLE_MASS * HALF_LENGTH / TOTAL_MASS
        push = self._pushes.take(action) + rate * rate * sin * share
        spin = (sin * GRAVITY - cos * push) / (cos * cos * -share + HALF_LENGTH * 4 / 3)
        acceleration = push - spin * cos * share
        state = state + torch.stack([velocity, acceleration, rate, spin], 1) * TIME_STEP
        return state, self._rewards, (state.abs() > self._limits).any(1)
