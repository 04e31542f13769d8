"""Tasks written in batched torch: a subclass gives the dynamics, and this class the episodes."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import gymnasium
import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.config.keys import FrozenDict
from rc_rl.config.settings import Part, import_for
from rc_rl.envs.base import Environment, TaskSpec, TimeStep
from rc_rl.envs.gym.batched import GymnasiumTask
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.state import constant

_TASKS: dict[str, list[type["Task"]]] = {}


def batched_task(name: str, module: str) -> type["Task"] | None:
    """The task with the id `name`: the one from `module` if there is one, else the newest."""
    tasks = _TASKS.get(name, [])
    own = [task for task in tasks if f"{task.__module__}.".startswith(f"{module}.")]
    task = next(reversed(own or tasks), None)
    if task is None or not task.twin_of:
        return task
    # A twin stands in only while Gymnasium's id still means the original.
    registered = gymnasium.registry.get(name)
    if registered is None:  # as when the original's package is not installed
        return task
    if registered.entry_point != task.twin_of:
        return None
    altered = registered.kwargs or registered.additional_wrappers
    limit = task.describe(task.Settings(id=name)).max_steps
    return None if altered or (registered.max_episode_steps or limit) != limit else task


def id_of(task: object) -> str | None:
    """Return the `env.id` of a subclass of `Task`, and None for anything else."""
    if not (isinstance(task, type) and issubclass(task, Task)):
        return None
    if name := next((name for name, tasks in _TASKS.items() if tasks[-1] is task), None):
        return name
    raise UserError(f'A Task needs an id of its own: class {task.__name__}(Task, ids=["Mine-v0"]).')


class Task(Environment):
    """`class Mine(Task, ids=["Mine-v0"])` makes `env.id=Mine-v0` use the subclass.

    Its methods must keep fixed shapes, treat agents separately and never read a tensor on
    the host. They see only states that `start` or `move` gave, and never move on from an end.

    Attributes:
        noise_size: If not 0, `move` gets a third argument: [B, noise_size] draws on [0, 1).
        twin_of: The entry point of a Gymnasium environment with the same ids and dynamics.
            `rc-rl evaluate` plays that one.
    """

    spec: ClassVar[TaskSpec]
    state_size: ClassVar[int]
    state_dtype: ClassVar[torch.dtype] = torch.float64
    noise_size: ClassVar[int] = 0
    twin_of: ClassVar[str] = ""

    def __init_subclass__(cls, ids: Sequence[str] = ()) -> None:
        super().__init_subclass__()
        cls.twin_of = cls.__dict__.get("twin_of", "")  # a subclass of a twin is another task
        for name in ids:
            _TASKS.setdefault(name, []).append(cls)

    def __init__(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        super().__init__(settings, seeds)
        spec = self.describe(settings[0])
        self.max_steps, self._names, self._dtype = spec.max_steps, spec.names, spec.dtype
        self._has_masks = spec.has_masks
        self.keys = constant(stream_keys(seeds, Purpose.ENVIRONMENT))
        self._noise_keys = constant(stream_keys(seeds, Purpose.TASK_NOISE))
        self.state = torch.zeros(len(seeds), self.state_size, dtype=self.state_dtype)

    @classmethod
    def describe(cls, settings: Any) -> TaskSpec:
        if not isinstance(getattr(cls, "spec", None), TaskSpec) or not hasattr(cls, "state_size"):
            raise UserError(f"The task {cls.__name__} needs a TaskSpec as spec, and a state_size.")
        if settings.max_steps in (None, cls.spec.max_steps):
            return cls.spec
        return replace(cls.spec, max_steps=settings.max_steps, criterion=None)

    @classmethod
    def bytes_per_agent(cls, settings: Any) -> int:
        return 2000 * (cls.state_size + cls.noise_size)  # a chunk's draws, and `start`'s work

    @classmethod
    def evaluated_as(cls, settings: Any) -> Part[Environment]:
        if not cls.twin_of:
            return Part(cls, settings)
        own = settings.values()  # a twin's own settings are the original's keywords
        common = {key: own.pop(key) for key in EnvConfig().values()}
        import_for(f"The original of env.id={settings.id}", cls.twin_of.partition(":")[0])
        longest = cls.describe(settings).max_steps
        common |= {"kwargs": FrozenDict(own), "default_max_steps": longest}
        return Part(GymnasiumTask, GymnasiumTask.Settings(**common))

    @abstractmethod
    def start(self, draws: Tensor) -> Tensor:
        """First states [..., B, S] from float64 draws of the same shape, on [0, 1)."""

    @abstractmethod
    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor | float, Tensor]:
        """The next state [B, S], the reward, and whether the task has ended [B]."""

    def observe(self, state: Tensor) -> Tensor:
        """[B, observations]."""
        return state

    def allowed(self, state: Tensor) -> Tensor | None:
        """Return [B, the actions' width] bool, if the `spec` says that it `has_masks`."""

    def check_built(self) -> None:
        """`start` gets a chunk's steps at once, so `draws[:, 0]` would pick an agent."""
        draws = self.chunk_draws(self.keys, self.time[:1], self.state_size).double()
        try:
            one_step = self.start(draws[0].clone())
        except (IndexError, ValueError, RuntimeError):  # it is written for three axes
            return
        with suppress(IndexError, ValueError, RuntimeError):
            stacked = self.start(draws).expand_as(draws)
            if torch.allclose(stacked[0], one_step):
                return
        raise UserError(
            f"{type(self).__name__}.start must turn draws [..., B, {self.state_size}] into states "
            "of that shape. Index the last axis, as draws[..., 0], stack along -1, and take "
            "no other random numbers."
        )

    def draw(self, step: Tensor) -> Tensor:
        """A first state for each step, in case it begins an episode, and then its noise."""
        draws = self.chunk_draws(self.keys, step, self.state_size)
        starts = self.start(draws.double()).to(self.state_dtype)
        if not self.noise_size:
            return starts
        noise = self.chunk_draws(self._noise_keys, step, self.noise_size)
        return torch.cat([starts.double(), noise.double()], 2)

    def step(self, action: Tensor, active: Tensor, draw: Tensor) -> TimeStep:
        first_state = draw[:, : self.state_size].to(self.state_dtype)
        noise = [draw[:, self.state_size :]] if self.noise_size else []
        # Shapes are fixed, so those who begin an episode move too: from its first state, in vain.
        beginning = self.last.logical_or_(~active).unsqueeze(1)
        valid = torch.where(beginning, first_state, self.state)
        moved, earned, ended = self.move(valid, action, *noise)
        self._check_shape("move", moved, (len(action), self.state_size), "number of the state")
        torch.where(beginning, first_state, moved.to(self.state_dtype), out=self.state)
        observation = self.observe(self.state)
        self._check_shape("observe", observation, (len(action), len(self._names)), "name")
        now = TimeStep(
            observation=observation.to(self._dtype).contiguous(),
            reward=torch.empty_like(self.last, dtype=torch.float32),
            time=self.time,
            continuing=torch.empty_like(self.last),
            terminated=torch.empty_like(self.last),
            last=self.last,
            allowed=self.allowed(self.state) if self._has_masks else None,
        )
        self.launch(
            "episode",
            earned=_like(now.reward, earned),
            ended=_like(now.last, ended),
            time=now.time,
            last=now.last,
            reward=now.reward,
            continuing=now.continuing,
            terminated=now.terminated,
            max_steps=self.max_steps,
        )
        return now

    def _check_shape(self, method: str, found: Tensor, shape: tuple[int, int], each: str) -> None:
        if found.shape != shape:
            raise UserError(
                f"{type(self).__name__}.{method} gives the shape {tuple(found.shape)}; it needs "
                f"{shape}: a row for each agent, and a column for each {each}."
            )


def _like(model: Tensor, value: Tensor | float) -> Tensor:
    """`value` with the shape and the type of `model`, in contiguous memory as a kernel needs."""
    if isinstance(value, Tensor):
        return value.to(model.dtype).reshape(-1).expand_as(model).contiguous()
    return torch.full_like(model, value)
