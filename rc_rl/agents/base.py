"""What the step loop needs of a population of learners."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.config import Config
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.state import Stateful

DIVERGED = 1e12  # no weight of a working agent comes near this


class Agent(Stateful, ABC):
    """B independent learners. `step` keeps fixed shapes and never reads a tensor on the host."""

    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__()
        self.keys = stream_keys(seeds, Purpose.AGENT)
        self.td_error = torch.zeros(len(seeds))  # |δ| of the latest step

    @classmethod
    @abstractmethod
    def bytes_per_agent(cls, config: Config, spec: TaskSpec) -> int:
        """One agent's memory, or a UserError if `config` does not make an agent for this task."""

    @classmethod
    def workspace_bytes(cls, config: Config, spec: TaskSpec, device: torch.device) -> int:
        """Memory that a batch needs whatever its size."""
        return 0

    @classmethod
    def schedules(cls, config: Config, episodes: np.ndarray) -> dict[str, np.ndarray]:
        """Settings that change with the episode, for TensorBoard."""
        return {}

    @abstractmethod
    def draw(self, step: Tensor) -> Tensor:
        """The random numbers [CHUNK, ...] for the chunk that begins at `step` [1]."""

    @abstractmethod
    def step(self, now: TimeStep, episode: Tensor, active: Tensor, draw: Tensor) -> Tensor:
        """Learn from `now` and return the next action [B]. Agents not `active` stay as they are."""

    @abstractmethod
    def greedy(self, now: TimeStep, active: Tensor) -> Tensor:
        """The best known action [B], with no learning."""

    def between_chunks(self, steps: int, active: Tensor) -> None:
        """Occasional heavy work, after `steps` steps. It may read tensors on the host."""

    @abstractmethod
    def policy(self) -> dict[str, Tensor]:
        """Views of the buffers, each [B, ...], that fix the trained behaviour."""

    def dot(self, rows: Tensor, vector: Tensor) -> Tensor:
        """[B, A, N] · [B, N] → [B, A], with the same bits in any batch. Both must be contiguous."""
        values = vector.new_empty(rows.shape[:2])
        self.launch("readout", rows, vector, values)
        return values

    def diverged(self) -> Tensor:
        """[B] bool. A diverged agent plays on, badly, so every episode has a real return."""
        weights = [part.flatten(1) for name, part in self.policy().items() if "weights" in name]
        # Two reductions, since `abs` would copy the weights, and they may fill the device.
        sizes = [torch.maximum(part.amax(1), -part.amin(1)) for part in weights]
        return ~(torch.stack(sizes).amax(0) < DIVERGED)
