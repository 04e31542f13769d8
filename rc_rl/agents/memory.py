"""The replay memory. `rc_rl.kernels.store` describes its layout."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.config import AgentConfig, Config
from rc_rl.envs import TimeStep
from rc_rl.state import Stateful, column


class ReplayMemory(Stateful):
    def __init__(self, configs: Sequence[Config], size: int) -> None:
        super().__init__()
        agents, settings = len(configs), configs[0].agent
        shape = (agents, settings.memory_size + 1, size)
        if torch.get_default_device().type == "cpu":
            # NumPy asks for huge pages, which spare each sampled row a TLB miss.
            self.features = torch.from_numpy(np.zeros(shape, settings.memory_dtype))
        else:
            self.features = torch.zeros(shape, dtype=getattr(torch, settings.memory_dtype))
        self.transitions = torch.zeros(agents, settings.memory_size + 1, 4)
        self.written = torch.zeros(agents, dtype=torch.int64)
        self.oldest = torch.zeros(agents, dtype=torch.int64)
        self.total = torch.zeros(agents, dtype=torch.int64)
        self.gamma = column([config.agent for config in configs], "gamma")

    @staticmethod
    def bytes_per_agent(config: AgentConfig, size: int) -> int:
        return (config.memory_size + 1) * (size * np.dtype(config.memory_dtype).itemsize + 16)

    def store(self, x: Tensor, action: Tensor, now: TimeStep, active: Tensor) -> None:
        """Add the features `x` [B, size] of `now`, which `action` [B] led to."""
        self.launch(
            "store",
            self.features,
            self.transitions,
            self.written,
            self.oldest,
            self.total,
            x,
            action,
            now.reward,
            now.terminated,
            now.continuing,
            active,
            self.gamma,
        )

    def at_full_marks(self) -> Tensor:
        """[B] bool: the memory is full of one and the same positive reward, with no true end."""
        lowest, highest = self.transitions.amin(1)[:, 2:], self.transitions.amax(1)[:, 2:]
        return ((lowest == highest) & (lowest > 0)).all(1)

    def by_row(self, agents: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        """The transitions of some `agents` [T], lined up with the first `rows` of `features`.

        Returns (action, reward, discount) [T, rows, 3], and [T, rows]: whether a row begins a
        transition. The newest row does not, nor does an episode's last.
        """
        entries, ring = self.transitions[agents], self.transitions.shape[1]
        age = (torch.arange(ring, device=agents.device) - self.oldest[agents, None]) % ring
        held = age < (self.total - self.oldest)[agents, None]
        row = torch.where(held, entries[..., 0].long(), rows)  # the rest go to a spare row
        lined_up = entries.new_zeros(len(agents), rows + 1, 3)
        lined_up.scatter_(1, row[..., None].expand(-1, -1, 3), entries[..., 1:])
        begins = held.new_zeros(len(agents), rows + 1).scatter_(1, row, held)
        return lined_up[:, :rows], begins[:, :rows]
