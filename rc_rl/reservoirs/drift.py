"""A slow change of one setting during a run: a ramp, a sine or a random walk."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.state import Stateful, column, constant

ChangePerUnit = Callable[[Any, str], Sequence[float]]  # of a loop's coefficients, by a setting


class Drift(Stateful):
    """Each row has travelled some way along a line, and its shape folds that within the limit.

    An agent's `copies` share one drift, and each of their steps counts for it.
    """

    def __init__(
        self,
        loops: Sequence[Any],
        seeds: Sequence[int],
        copies: int,
        change_per_unit: ChangePerUnit,
    ) -> None:
        super().__init__()
        self.is_sine = constant(torch.tensor([loop.drift == "sine" for loop in loops]))
        self.is_walk = constant(torch.tensor([loop.drift == "walk" for loop in loops]))
        rate = column(loops, "drift_rate", torch.float64)
        self.copies, self.pace = copies, constant(rate * ~self.is_walk)
        self.stride = constant(rate * math.sqrt(12) * self.is_walk)  # of a uniform draw
        limits = [loop.farthest_drift for loop in loops]
        self.limit = constant(torch.tensor(limits, dtype=torch.float64))
        per_unit = [change_per_unit(loop, loop.drift_of) for loop in loops]
        self.per_unit = constant(torch.tensor(per_unit).float())
        self.walk_keys = constant(stream_keys(seeds, Purpose.DRIFT))
        self.age = torch.zeros(1, dtype=torch.int64)
        self.travelled = torch.zeros(len(loops), dtype=torch.float64)

    def offset(self) -> Tensor:
        """[B]: how far each row's parameter now is from its setting."""
        share = self.travelled / self.limit
        reflected = ((share - 1).remainder(4) - 2).abs() - 1
        folded = torch.where(self.is_walk, reflected, share.clamp(-1, 1))
        return (torch.where(self.is_sine, share.sin(), folded) * self.limit).float()

    def applied_to(self, coefficients: Tensor) -> Tensor:
        return coefficients + self.offset()[:, None] * self.per_unit

    def advance(self, stepped: Tensor) -> None:
        """`stepped` [B] marks the rows that took an action. An episode's reset takes none."""
        steps = stepped.view(-1, self.copies).sum(1).repeat_interleave(self.copies).double()
        draws = self.travelled.new_empty((1, len(self.travelled), 1), dtype=torch.float32)
        self.launch("random", self.walk_keys, self.age, draws)
        self.travelled += self.pace * steps + self.stride * steps.sqrt() * (draws.view(-1) - 0.5)
        self.age += 1

    def hold_at(self, travelled: np.ndarray) -> None:
        self.travelled.copy_(torch.from_numpy(travelled.repeat(self.copies)))
        self.pace.zero_()
        self.stride.zero_()
