"""CartPole and the pendulum with their velocities hidden. The best return is at most 1."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from rc_rl.envs.cartpole import MAX_ANGLE, MAX_POSITION, CartPole
from rc_rl.envs.pendulum import Pendulum
from rc_rl.envs.popgym.levels import LEVELS, PopgymTask, register, spec_of
from rc_rl.kernels.random.reference import standard_normal

GREATEST_COST = 16.2736044  # of one step of the pendulum


class PositionOnlyCartPole(PopgymTask, CartPole):
    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, float, Tensor]:
        state, _, fallen = super().move(state, action)
        return state, 1 / self.spec.max_steps, fallen

    def observe(self, state: Tensor) -> Tensor:
        return state[:, 0:4:2]


class NoisyPositionOnlyCartPole(PositionOnlyCartPole):
    """The state ends with four uniform numbers, which make the noise of its observation."""

    state_size, noise_size = 8, 4
    deviation: ClassVar[float]

    def start(self, draws: Tensor) -> Tensor:
        return torch.cat([super().start(draws[..., :4]), draws[..., 4:]], -1)

    def move(self, state: Tensor, action: Tensor, *noise: Any) -> tuple[Tensor, float, Tensor]:
        moved, reward, fallen = super().move(state[:, :4], action)
        return torch.cat([moved, *noise], 1), reward, fallen

    def observe(self, state: Tensor) -> Tensor:
        noise = self.deviation * standard_normal(state[:, 4:6], state[:, 6:8])
        bounds = 2 * self._limits[::2]
        return (super().observe(state) + noise).clamp(-bounds, bounds)


class PositionOnlyPendulum(PopgymTask, Pendulum):
    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state, reward, never = super().move(state, action)
        return state, (1 + reward * (2 / GREATEST_COST)) / self.spec.max_steps, never

    def observe(self, state: Tensor) -> Tensor:
        return super().observe(state)[:, :2]


def _register_levels() -> None:
    scale = (MAX_POSITION, MAX_ANGLE)
    for level, steps in zip(LEVELS, (200, 400, 600), strict=True):
        register(PositionOnlyCartPole, level, spec_of(scale, 2, steps))
    for level, deviation in zip(LEVELS, (0.1, 0.2, 0.3), strict=True):
        register(NoisyPositionOnlyCartPole, level, spec_of(scale, 2, 200), deviation=deviation)
    for level, steps in zip(LEVELS, (200, 150, 100), strict=True):
        register(PositionOnlyPendulum, level, spec_of((1, 1), Pendulum.spec.actions, steps))


_register_levels()
