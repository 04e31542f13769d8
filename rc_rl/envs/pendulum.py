"""The pendulum's swing-up, with Gymnasium's constants and semi-implicit Euler step."""

import math

import torch
from torch import Tensor

from rc_rl.envs.actions import Continuous
from rc_rl.envs.base import TaskSpec
from rc_rl.envs.task import Task

GRAVITY, TIME_STEP, MAX_TORQUE, MAX_SPEED = 10.0, 0.05, 2.0, 8.0


class Pendulum(Task, ids=["Pendulum-v1"]):
    """The state is the angle from upright, and its rate."""

    spec = TaskSpec(
        names=("cos_angle", "sin_angle", "angular_velocity"),
        offset=(0, 0, 0),
        scale=(1, 1, MAX_SPEED),
        actions=Continuous([-MAX_TORQUE], [MAX_TORQUE]),
        max_steps=200,
        dtype=torch.float32,
    )
    state_size = 2
    twin_of = "gymnasium.envs.classic_control.pendulum:PendulumEnv"

    def start(self, draws: Tensor) -> Tensor:
        angle, rate = (2 * draws - 1).unbind(-1)
        return torch.stack([math.pi * angle, rate], -1)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        angle, rate = state.unbind(1)
        torque = action[:, 0].double().clamp(-MAX_TORQUE, MAX_TORQUE)
        tilt = angle - math.tau * (angle / math.tau + 0.5).floor()
        cost = tilt * tilt + 0.1 * rate * rate + 0.001 * torque * torque
        rate = rate + (1.5 * GRAVITY * angle.sin() + 3 * torque) * TIME_STEP
        rate = rate.clamp(-MAX_SPEED, MAX_SPEED)
        never = torch.zeros_like(self.last)
        return torch.stack([angle + rate * TIME_STEP, rate], 1), -cost, never

    def observe(self, state: Tensor) -> Tensor:
        angle, rate = state.unbind(1)
        return torch.stack([angle.cos(), angle.sin(), rate], 1)
