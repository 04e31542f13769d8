"""What POPGym's tasks share: ids by level, unnamed observations, and a length of their own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from types import new_class
from typing import Any

import torch

from rc_rl.envs.actions import ActionSpace
from rc_rl.envs.base import TaskSpec
from rc_rl.envs.task import Task

LEVELS = ("Easy", "Medium", "Hard")


class PopgymTask(Task):
    @classmethod
    def describe(cls, settings: Any) -> TaskSpec:
        """The original ends its own episodes, so `env.max_steps` can only shorten them."""
        longest = cls.spec.max_steps
        return replace(cls.spec, max_steps=min(settings.max_steps or longest, longest))


def spec_of(scale: Sequence[float], actions: int | ActionSpace, steps: int) -> TaskSpec:
    """The observations have the names that the original's get."""
    names = tuple(f"obs_{index}" for index in range(len(scale)))
    return TaskSpec(names, (0,) * len(scale), tuple(scale), actions, steps, dtype=torch.float32)


def register(task: type[PopgymTask], level: str, spec: TaskSpec, **attributes: Any) -> None:
    """Make the subclass of `task` that stands in for one level of the original of its name."""
    name = f"{task.__name__}{level}"
    module = re.sub("(?<=.)(?=[A-Z])", "_", task.__name__.replace("CartPole", "Cartpole")).lower()
    original = f"popgym.envs.{module}:{name}"
    body = attributes | {"spec": spec, "twin_of": original, "__module__": task.__module__}
    new_class(name, (task,), {"ids": [f"popgym-{name}-v0"]}, lambda space: space.update(body))
