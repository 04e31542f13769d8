"""What the first agent's nodes do in its first episode, for the report."""

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents import Experience
from rc_rl.state import Stateful

MOST_STEPS, MOST_NUMBERS = 200, 2**20


class FirstEpisode(Stateful):
    """Each table has a row for each step, and a last one that takes all later steps."""

    def __init__(self, inputs: int, nodes: int) -> None:
        super().__init__()
        self.length = min(MOST_STEPS, MOST_NUMBERS // nodes)
        self.slot = torch.zeros(1, dtype=torch.int64)
        self.inputs = torch.zeros(self.length + 1, inputs)
        self.states = torch.zeros(self.length + 1, nodes)
        self.last = torch.ones(self.length + 1, dtype=torch.bool)

    def add(self, inputs: Tensor, seen: Experience) -> None:
        states = seen.features[:, : self.states.shape[1]]
        for table, newest in (
            (self.inputs, inputs),
            (self.states, states),
            (self.last, seen.now.last),
        ):
            table.index_copy_(0, self.slot, newest[:1])
        self.slot.add_(1).clamp_(max=self.length)

    def arrays(self) -> dict[str, np.ndarray]:
        steps = int(np.append(self.last[:-1].cpu().numpy(), True).argmax())
        return {name: getattr(self, name)[:steps].cpu().numpy() for name in ("inputs", "states")}
