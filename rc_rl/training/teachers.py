"""What `agent.teacher` names: a trained run, or a function of the task's whole observation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents import Experience
from rc_rl.agents.base import Student
from rc_rl.config.settings import named_code
from rc_rl.controllers import Controllers
from rc_rl.envs import Continuous, TimeStep
from rc_rl.envs.base import WRAPPER
from rc_rl.errors import HardwareError, UserError, one_line
from rc_rl.pipeline import Config
from rc_rl.results import load
from rc_rl.results.plan import Spaces, are_numbered
from rc_rl.results.trained import on_the_cpu
from rc_rl.state import Stateful

KEY = "agent.teacher"
BEYOND = 1e-5  # of an action's range: so far past a bound is only rounding


class Teacher(Stateful, ABC):
    @abstractmethod
    def advise(self, now: TimeStep, played: Tensor, active: Tensor) -> Tensor:
        """Return an action for each row. `played` is the one that led to `now`."""

    def scales(self, students: Sequence[Config]) -> dict[str, np.ndarray]:
        """Return its inputs' offset and scale for each student, or NaN where they do not suit."""
        return {}


def needs_a_teacher(config: Config) -> bool:
    return config.run.learning and issubclass(config.learner.component, Student)


def teacher_for(config: Config, rows: int) -> Teacher:
    """Build it for so many copies of the task, or say why it cannot teach there."""
    name = config.values[KEY]
    if name and Path(name).is_dir():
        return TrainedTeacher(name, config, rows)
    if ":" not in (name or ""):
        raise UserError(
            f"{KEY}={name or 'null'} must be a run's folder, or a function as module:name."
        )
    return FunctionTeacher(name, config)


def check_teacher(config: Config) -> None:
    if needs_a_teacher(config):
        with on_the_cpu():
            teacher_for(config, config.copies)


def teacher_bytes(config: Config) -> int:
    """Return what one student's teacher takes. An agent that was fitted offline may have none."""
    if not config.values[KEY]:
        return 0
    with on_the_cpu():
        return 2 * sum(each.nbytes for each in teacher_for(config, config.copies).buffers())


class TrainedTeacher(Teacher):
    """A run's best agent. It has inputs and a reservoir of its own, so it may see more."""

    def __init__(self, folder: str, student: Config, rows: int) -> None:
        super().__init__()
        try:
            results = load(folder)
            results.check_saved(row := results.best_row())
            trained = results.run.config(results.point[row])
            self._policy = results.policy(np.array([row]))
            _check_fit(trained, self._policy, student)
        except UserError as error:
            raise UserError(f"{KEY}={folder}: {error}") from None
        changes = {"env.observation_noise": 0, "agent.copies": student.copies}
        self._config = config = trained.for_playing(changes)
        agents = rows // config.copies
        self.agent = Controllers([config] * agents, [int(results.seed[row])] * agents)
        self.agent.load_policy({n: each.repeat(agents, 0) for n, each in self._policy.items()})

    def advise(self, now: TimeStep, played: Tensor, active: Tensor) -> Tensor:
        self.agent.action.copy_(played)
        now = now._replace(observation=now.observation.to(self._config.spec.dtype))
        _, features = self.agent.perceive(now, active, now.reward[:, None][:, :0])
        return self.agent.learner.greedy(Experience(features, played, now, now.time, active))

    def scales(self, students: Sequence[Config]) -> dict[str, np.ndarray]:
        keys = ("env.hide", "env.order", "env.offset", "env.scale")
        own = [self._config.values.get(key) for key in keys] + ["running"]
        suits = np.array(
            [[[c.values[key] for key in (*keys, "env.scaling")] == own] for c in students]
        )
        if not suits.any() or self._config.values.get("env.scaling") != "running":
            return {}
        return {name: np.where(suits, self._policy[name], np.nan) for name in ("offset", "scale")}


def _check_fit(teacher: Config, policy: dict[str, np.ndarray], student: Config) -> None:
    theirs, ours = (Spaces(c.spec.names, Spaces.of(c).actions) for c in (teacher, student))
    if len(theirs.observations) == len(ours.observations) and (
        are_numbered(theirs.observations) or are_numbered(ours.observations)
    ):
        theirs = theirs._replace(observations=ours.observations)  # a twin has other names
    if theirs != ours:
        raise UserError(f"it is of another task: {ours.difference_from(theirs)}.")
    if teacher.on_hardware:
        raise UserError("it would need a bench of its own. Give a simulated agent.")
    if any(name.startswith(WRAPPER) and "NormalizeReward" not in name for name in policy):
        raise UserError("its wrappers have statistics of their own. Give a function instead.")


class FunctionTeacher(Teacher):
    """It is called once for each step of each copy, with an observation as the task gives it."""

    def __init__(self, name: str, student: Config) -> None:
        super().__init__()
        self._name, self._function = name, named_code(KEY, name, "my_module:teach")
        if student.spec.unreadable:
            raise UserError(
                f"{KEY}={name} cannot be given the observation {student.spec.unreadable[0]}, which "
                "is not made of numbers. Remove that in env.wrappers."
            )
        task = student.task.component.evaluated_as(student.task.settings)
        self._interface, self._space = (
            task.component.interface(task.settings),
            student.spec.action_space,
        )
        # On a bench, this error leaves a checkpoint.
        self._error = HardwareError if student.on_hardware else UserError

    def advise(self, now: TimeStep, played: Tensor, active: Tensor) -> Tensor:
        advice, observations = played.cpu().numpy().copy(), now.observation.cpu().numpy()
        is_asked = active & ~now.last & now.observation.isfinite().all(1)
        for row in is_asked.nonzero().flatten().tolist():
            observation = self._interface.unflatten(observations[row])
            try:
                with torch.device("cpu"):
                    action = self._function(observation)
            except Exception as error:
                raise self._error(f"{KEY}={self._name} raised {one_line(error)}.") from error
            allowed = None if now.allowed is None else now.allowed[row].cpu().numpy()
            advice[row] = self._checked(action, allowed).reshape(advice.shape[1:])
        return torch.from_numpy(advice).to(played.device)

    def _checked(self, action: Any, allowed: np.ndarray | None) -> np.ndarray:
        """Return it as our numbers."""
        space = self._space
        try:
            given = np.asarray(action, float).ravel()
        except (TypeError, ValueError):
            given = np.empty(0)
        if len(given) == (len(space.counts) or space.width) and np.isfinite(given).all():
            numbers = given - self._interface.action_offset
            if isinstance(space, Continuous):
                clipped = numbers.clip(space.low, space.high)
                if (np.abs(numbers - clipped) <= BEYOND * (1 + np.abs(clipped))).all():
                    return clipped
            elif ((numbers % 1 == 0) & (numbers >= 0) & (numbers < space.counts)).all():
                places = np.cumsum(space.counts) - space.counts + numbers.astype(int)
                if allowed is None or allowed[places].all():
                    return numbers
                raise self._error(f"{KEY}={self._name} gave {action}, which the mask forbids.")
        raise self._error(
            f"{KEY}={self._name} gave {' '.join(repr(action).split())[:60]}, which is outside the "
            f"task's actions, {str(space)[:120]}. Return one action, within its bounds."
        )
