"""Acrobot (Sutton, 1996), with Gymnasium's "book" dynamics and one Runge–Kutta step per action.

Both links have unit mass, length and inertia, with the centre of mass half-way along. Those
constants are folded into the numbers below.
"""

import math

import torch
from torch import Tensor

from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.envs.task import Task

GRAVITY, TIME_STEP = 9.8, 0.2
MAX_RATE_1, MAX_RATE_2 = 4 * math.pi, 9 * math.pi


class Acrobot(Task, ids=["Acrobot-v1"]):
    spec = TaskSpec(
        names=("cos_1", "sin_1", "cos_2", "sin_2", "angular_velocity_1", "angular_velocity_2"),
        offset=(0, 0, 0, 0, 0, 0),
        scale=(1.5, 1.5, 1.5, 1.5, 2, 6),
        actions=3,
        max_steps=500,
        criterion=Criterion(-100),
        dtype=torch.float32,
    )
    state_size = 4
    twin_of = "gymnasium.envs.classic_control.acrobot:AcrobotEnv"

    def start(self, draws: Tensor) -> Tensor:
        return 0.2 * draws - 0.1

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        torque = action.double() - 1
        k1 = _derivative(state, torque)
        k2 = _derivative(state + k1 * (TIME_STEP / 2), torque)
        k3 = _derivative(state + k2 * (TIME_STEP / 2), torque)
        k4 = _derivative(state + k3 * TIME_STEP, torque)
        state = state + (k1 + 2 * (k2 + k3) + k4) * (TIME_STEP / 6)
        angles = state[:, :2]
        angles -= math.tau * (angles / math.tau).round()
        state[:, 2].clamp_(-MAX_RATE_1, MAX_RATE_1)
        state[:, 3].clamp_(-MAX_RATE_2, MAX_RATE_2)
        raised = state[:, 0].cos() + (state[:, 0] + state[:, 1]).cos() < -1
        return state, raised.float() - 1, raised

    def observe(self, state: Tensor) -> Tensor:
        angles = state[:, :2]
        return torch.cat([torch.stack([angles.cos(), angles.sin()], 2).flatten(1), state[:, 2:]], 1)


def _derivative(state: Tensor, torque: Tensor) -> Tensor:
    angle_1, angle_2, rate_1, rate_2 = state.unbind(1)
    cos, half_sin = angle_2.cos(), angle_2.sin() * 0.5
    inertia, coupling = cos + 3.5, cos * 0.5 + 1.25
    pull_2 = (angle_1 + angle_2).sin() * (0.5 * GRAVITY)
    swing = half_sin * rate_2 * (rate_2 + rate_1 + rate_1)
    pull_1 = angle_1.sin() * (1.5 * GRAVITY) + pull_2 - swing
    ratio = coupling / inertia
    spin_2 = (torque + ratio * pull_1 - half_sin * rate_1 * rate_1 - pull_2) / (
        1.25 - coupling * ratio
    )
    spin_1 = -(coupling * spin_2 + pull_1) / inertia
    return torch.stack([rate_1, rate_2, spin_1, spin_2], 1)
