"""MountainCar (Moore, 1990), with Gymnasium's constants."""

from dataclasses import replace

import torch
from torch import Tensor

from rc_rl.envs.actions import Continuous
from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.envs.task import Task

FORCE, GRAVITY, MAX_SPEED = 0.001, 0.0025, 0.07
LEFT_WALL, GOAL, RIGHT_WALL = -1.2, 0.5, 0.6
POWER, NEARER_GOAL = 0.0015, 0.45  # with continuous actions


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

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor | float, Tensor]:
        state, at_goal = _roll(state, (action.double() - 1) * FORCE, GOAL)
        return state, -1.0, at_goal


class MountainCarContinuous(MountainCar, ids=["MountainCarContinuous-v0"]):
    spec = replace(
        MountainCar.spec, actions=Continuous([-1], [1]), max_steps=999, criterion=Criterion(90)
    )
    twin_of = "gymnasium.envs.classic_control.continuous_mountain_car:Continuous_MountainCarEnv"

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        throttle = action[:, 0].double()
        state, at_goal = _roll(state, throttle.clamp(-1, 1) * POWER, NEARER_GOAL)
        return state, 100 * at_goal - 0.1 * throttle * throttle, at_goal


def _roll(state: Tensor, force: Tensor, goal: float) -> tuple[Tensor, Tensor]:
    """The next state, and whether it is at the goal."""
    position, velocity = state.unbind(1)
    push = force - (3 * position).cos() * GRAVITY
    velocity = (velocity + push).clamp(-MAX_SPEED, MAX_SPEED)
    position = (position + velocity).clamp(LEFT_WALL, RIGHT_WALL)
    velocity = velocity.masked_fill((position == LEFT_WALL) & (velocity < 0), 0)
    return torch.stack([position, velocity], 1), (position >= goal) & (velocity >= 0)
