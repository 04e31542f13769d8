"""Tasks written in batched torch: a subclass gives the dynamics, and this class the episodes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.envs.base import Environment, TaskSpec, TimeStep
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys

TASKS: dict[str, type["Task"]] = {}


class Task(Environment):
    """`class Mine(Task, ids=["Mine-v0"])` makes `env.id=Mine-v0` use the subclass.

    Its methods must keep fixed shapes, treat agents separately and never read a tensor on
    the host.
    """

    spec: ClassVar[TaskSpec]
    state_size: ClassVar[int]
    state_dtype: ClassVar[torch.dtype] = torch.float64

    def __init_subclass__(cls, ids: Sequence[str] = ()) -> None:
        super().__init_subclass__()
        TASKS.update(dict.fromkeys(ids, cls))

    def __init__(self, configs: Sequence[EnvConfig], seeds: Sequence[int]) -> None:
        super().__init__(configs, seeds)
        self.max_steps = self.describe(configs[0]).max_steps
        self.keys = stream_keys(seeds, Purpose.ENVIRONMENT)
        self.state = torch.zeros(len(seeds), self.state_size, dtype=self.state_dtype)

    @classmethod
    def describe(cls, config: EnvConfig) -> TaskSpec:
        return replace(cls.spec, max_steps=config.max_steps or cls.spec.max_steps)

    @abstractmethod
    def start(self, draws: Tensor) -> Tensor:
        """First states [..., B, S] from float64 draws of the same shape, on [0, 1)."""

    @abstractmethod
    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor | float, Tensor]:
        """The next state [B, S], the reward, and whether the task has ended [B]."""

    def observe(self, state: Tensor) -> Tensor:
        """[B, observations]."""
        return state

    def draw(self, step: Tensor) -> Tensor:
        draws = self.chunk_draws(self.keys, step, self.state_size)
        return self.start(draws.double()).to(self.state_dtype)

    def step(self, action: Tensor, draw: Tensor) -> TimeStep:
        state, earned, ended = self.move(self.state, action)
        torch.where(self.last.unsqueeze(1), draw, state.to(draw.dtype), out=self.state)
        observation = self.observe(self.state)
        if observation.shape != (len(action), len(self.spec.names)):
            raise UserError(
                f"{type(self).__name__}.observe gives the shape {tuple(observation.shape)}; it "
                f"needs a row for each agent, and a column for each of {self.spec.names}."
            )
        now = TimeStep(
            observation=observation.float().contiguous(),
            reward=torch.empty_like(self.last, dtype=torch.float32),
            time=self.time,
            continuing=torch.empty_like(self.last),
            terminated=torch.empty_like(self.last),
            last=self.last,
        )
        self.launch(
            "episode",
            _like(now.reward, earned),
            _like(now.last, ended),
            now.time,
            now.last,
            now.reward,
            now.continuing,
            now.terminated,
            self.max_steps,
        )
        return now


def _like(model: Tensor, value: Tensor | float) -> Tensor:
    """`value` with the shape and the type of `model`, in contiguous memory as a kernel needs."""
    if isinstance(value, Tensor):
        return value.to(model.dtype).expand_as(model).contiguous()
    return torch.full_like(model, value)
