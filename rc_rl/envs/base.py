"""What the step loop and the agents need to know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.state import Stateful


@dataclass(frozen=True)
class Criterion:
    """Solved means that a mean over `window` consecutive episodes reaches `threshold`."""

    threshold: float
    on_length: bool = False  # the mean length must be at most the threshold, up to the very end
    window: int = 100


@dataclass(frozen=True)
class TaskSpec:
    """A task's fixed facts. (observation − offset) / scale should be of order 1."""

    names: tuple[str, ...]
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    actions: int
    max_steps: int
    criterion: Criterion | None = None


class TimeStep(NamedTuple):
    """What the agents see after one step of the lockstep loop."""

    observation: Tensor  # [B, observations] float32
    reward: Tensor  # [B] float32, for the action that led here
    time: Tensor  # [B] int64: actions taken in this episode
    continuing: Tensor  # [B] bool: time > 0
    terminated: Tensor  # [B] bool: the task itself ended here, as by a fall
    last: Tensor  # [B] bool: terminated, or out of time


class Environment(Stateful, ABC):
    """B copies of a task, each in its own episode.

    The step after an episode's last ignores the action and starts a new episode. So an agent
    sees every observation once, the final one too, and can bootstrap through a time limit.
    """

    on_device = True  # whether `step` stays off the host, so that it can be replayed

    def __init__(self, configs: Sequence[EnvConfig], seeds: Sequence[int]) -> None:
        super().__init__()
        self.time = torch.zeros(len(seeds), dtype=torch.int64)
        self.last = torch.ones(len(seeds), dtype=torch.bool)

    @classmethod
    @abstractmethod
    def describe(cls, config: EnvConfig) -> TaskSpec:
        """The task's facts, or a UserError if `config` does not make a task."""

    @classmethod
    def bytes_per_agent(cls, config: EnvConfig) -> int:
        """Memory beyond a few numbers of state."""
        return 0

    @abstractmethod
    def draw(self, step: Tensor) -> Tensor:
        """The random numbers [CHUNK, ...] for the chunk that begins at `step` [1]."""

    @abstractmethod
    def step(self, action: Tensor, draw: Tensor) -> TimeStep:
        """Apply `action` [B], or begin a new episode."""

    def restore(self) -> Tensor:
        """Finish loading a checkpoint. Returns [B]: whose episode must begin again."""
        return torch.zeros_like(self.last)

    def close(self) -> None:
        """Release what is not a tensor."""
