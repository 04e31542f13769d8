"""Settings that are drawn anew for each episode, so that agents come to tolerate them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.reservoirs.drift import ChangePerUnit
from rc_rl.state import Stateful, constant


class Variation(Stateful):
    """Each row has a seed of its own, so the copies of an agent meet different loops.

    Attributes:
        drawn: [B, parameters]: each row's place in each range, from −1 to 1.
        per_draw: [B, coefficients, parameters]: what the coefficients gain at a place of 1.
    """

    def __init__(
        self, loops: Sequence[Any], seeds: Sequence[int], change_per_unit: ChangePerUnit
    ) -> None:
        super().__init__()
        changes = {loop: _greatest_changes(loop, change_per_unit) for loop in set(loops)}
        self.per_draw = constant(torch.tensor([changes[loop] for loop in loops]).mT.contiguous())
        self.variation_keys = constant(stream_keys(seeds, Purpose.VARIATION))
        self.draws_made = torch.zeros(1, dtype=torch.int64)
        self.drawn = torch.zeros(len(loops), self.per_draw.shape[2])

    def draw_anew(self, continuing: Tensor) -> None:
        """Draw for the rows that are not `continuing` [B] an episode."""
        draws = self.drawn.new_empty((1, *self.drawn.shape))
        self.launch("random", self.variation_keys, self.draws_made, draws)
        self.drawn.copy_(self.drawn.where(continuing[:, None], 2 * draws[0] - 1))
        self.draws_made += 1

    def applied_to(self, coefficients: Tensor) -> Tensor:
        return coefficients + self.dot(self.per_draw, self.drawn)


def _greatest_changes(loop: Any, change_per_unit: ChangePerUnit) -> list[list[float]]:
    return [
        [half_width * change for change in change_per_unit(loop, parameter)]
        for parameter, half_width in loop.vary.values().items()
    ]
