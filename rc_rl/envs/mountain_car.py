"""MountainCar (Moore, 1990), with Gymnasium's constants."""

import torch
from torch import Tensor

from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.envs.task import Task

FORCE, GRAVITY, MAX_SPEED = 0.001, 0.0025, 0.07
LEFT_WALL, GOAL, RIGHT_WALL = -1.2, 0.5, 0.6


class MountainCar(Task, ids=["MountainCar-v0"]):
    spec = TaskSpec(
        names=("position", "velocity"),
        offset=(-0.3, 0),
        scale=(0.9, 0.05),
        actions=3,
        max_steps=200,
        criterion=Criterion(-110),
        dtype=torch.float32,
    )
    state_size = 2
    twin_of = "gymnasium.envs.classic_control.mountain_car:MountainCarEnv"

    def start(self, draws: Tensor) -> Tensor:
        position = 0.2 * draws[..., 0] - 0.6
        return torch.stack([position, torch.zeros_like(position)], -1)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, float, Tensor]:
        position, velocity = state.unbind(1)
        push = (action.double() - 1) * FORCE - (3 * position).cos() * GRAVITY
        velocity = (velocity + push).clamp(-MAX_SPEED, MAX_SPEED)
        position = (position + velocity).clamp(LEFT_WALL, RIGHT_WALL)
        velocity = velocity.masked_fill((position == LEFT_WALL) & (velocity < 0), 0)
        return torch.stack([position, velocity], 1), -1.0, (position >= GOAL) & (velocity >= 0)
