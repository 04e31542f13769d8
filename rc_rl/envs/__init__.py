"""Tasks: batched twins of Gymnasium's classics and POPGym's, the maze, and any Gymnasium id."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from rc_rl.config import EnvConfig
from rc_rl.config.keys import prefixed
from rc_rl.config.settings import Part, import_for
from rc_rl.envs import popgym
from rc_rl.envs.acrobot import Acrobot
from rc_rl.envs.actions import Continuous, Discrete, MultiDiscrete
from rc_rl.envs.base import Criterion, Environment, TaskSpec, TimeStep
from rc_rl.envs.cartpole import CartPole
from rc_rl.envs.gym.batched import GymnasiumTask
from rc_rl.envs.gym.inspection import inspect
from rc_rl.envs.gym.vector import VectorTask
from rc_rl.envs.maze.batched import MAZE_ID, Maze
from rc_rl.envs.mountain_car import MountainCar, MountainCarContinuous
from rc_rl.envs.pendulum import Pendulum
from rc_rl.envs.task import Task, batched_task
from rc_rl.errors import UserError

__all__ = [
    "Acrobot",
    "CartPole",
    "Continuous",
    "Criterion",
    "Discrete",
    "Environment",
    "GymnasiumTask",
    "Maze",
    "MountainCar",
    "MountainCarContinuous",
    "MultiDiscrete",
    "Pendulum",
    "Task",
    "TaskSpec",
    "TimeStep",
    "describe",
    "popgym",
    "task_part",
]

gymnasium.register(MAZE_ID, Maze.twin_of)


def task_part(values: Mapping[str, Any]) -> Part[Environment]:
    """The batched task for `env.id` if there is one, else Gymnasium's."""
    external: Part[Environment] = Part.read(GymnasiumTask, values, "env.")
    settings = external.settings
    if settings.factory:
        return Part(VectorTask, settings) if inspect(settings).vector_size else external
    module, _, name = settings.id.rpartition(":")
    if module:
        import_for(f"env.id={settings.id}", module)
    task = batched_task(name, module)
    if task is None:
        return external
    if settings.use_twin and not (settings.kwargs or settings.wrappers):
        return Part.read(task, values, "env.")
    if task.twin_of and task.Settings is Task.Settings:
        return external  # the original takes them, and has no settings that would be lost
    raise UserError(
        "env.kwargs, env.wrappers and env.use_twin are for Gymnasium environments, and "
        f"env.id={settings.id} is a batched task. Give its own settings as env.NAME."
    )


def describe(config: EnvConfig) -> TaskSpec:
    """The facts of the task that `config` names."""
    task = task_part(prefixed("env.", config.values()))
    return task.component.describe(task.settings)
