"""Tasks: batched torch twins of Gymnasium's classics, the maze, and any Gymnasium id."""

import importlib

import gymnasium

from rc_rl.config import EnvConfig
from rc_rl.config.schema import MAZE_ID
from rc_rl.envs.acrobot import Acrobot
from rc_rl.envs.base import Criterion, Environment, TaskSpec, TimeStep
from rc_rl.envs.cartpole import CartPole
from rc_rl.envs.external import GymnasiumTask
from rc_rl.envs.maze.batched import Maze
from rc_rl.envs.mountain_car import MountainCar
from rc_rl.envs.task import TASKS, Task
from rc_rl.errors import UserError

__all__ = [
    "Acrobot",
    "CartPole",
    "Criterion",
    "Environment",
    "GymnasiumTask",
    "Maze",
    "MountainCar",
    "Task",
    "TaskSpec",
    "TimeStep",
    "describe",
    "environment_class",
]

gymnasium.register(MAZE_ID, "rc_rl.envs.maze.single:MazeEnv")


def environment_class(config: EnvConfig) -> type[Environment]:
    """The batched task for `env.id` if there is one, else Gymnasium's."""
    module, _, name = config.id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:
            raise UserError(
                f"env.id={config.id}: {error}. Install the module, or put its folder on PYTHONPATH."
            ) from None
    return TASKS.get(name, GymnasiumTask)


def describe(config: EnvConfig) -> TaskSpec:
    return environment_class(config).describe(config)
