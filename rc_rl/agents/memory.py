"""The replay memory. `rc_rl.kernels.store` describes its layout."""

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents.base import Experience
from rc_rl.state import Stateful, constant, large_zeros


class ReplayMemory(Stateful):
    def __init__(self, agents: int, steps: int, features: int, dtype: str, masks: int = 0) -> None:
        """With `masks`, it also keeps which of so many actions each step allowed."""
        super().__init__()
        self.features = large_zeros((agents, steps + 1, features), dtype)
        self.transitions = torch.zeros(agents, steps + 1, 4)
        allowed = torch.ones(agents, steps + 1 if masks else 1, max(masks, 1), dtype=torch.bool)
        self.allowed, self.has_masks = allowed if masks else constant(allowed), bool(masks)
        self.written = torch.zeros(agents, dtype=torch.int64)
        self.oldest = torch.zeros(agents, dtype=torch.int64)
        self.total = torch.zeros(agents, dtype=torch.int64)

    @staticmethod
    def bytes_per_agent(steps: int, features: int, dtype: str) -> int:
        return (steps + 1) * (features * np.dtype(dtype).itemsize + 16)

    def store(self, seen: Experience, gamma: Tensor) -> None:
        if seen.now.allowed is not None:
            row = self.written.remainder(self.allowed.shape[1]).view(-1, 1, 1)
            row = row.expand(-1, 1, self.allowed.shape[2])
            newest = seen.now.allowed[:, None].where(
                seen.active.view(-1, 1, 1), self.allowed.gather(1, row)
            )
            self.allowed.scatter_(1, row, newest)
        self.launch(
            "store",
            features=self.features,
            transitions=self.transitions,
            written=self.written,
            oldest=self.oldest,
            total=self.total,
            x=seen.features,
            action=seen.action,
            reward=seen.now.reward,
            terminated=seen.now.terminated,
            continuing=seen.now.continuing,
            active=seen.active,
            gamma=gamma,
        )

    def newest(self) -> Tensor:
        """Each agent's latest features [B, N]."""
        agents, ring, _ = self.features.shape
        agent = torch.arange(agents, device=self.written.device)
        return self.features[agent, (self.written - 1) % ring].float()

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
