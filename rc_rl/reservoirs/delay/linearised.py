"""How a delay loop's node states would have changed, had its levels been a little different.

The slope of each sample follows from its level and from the sample one delay earlier. So this needs
only the inputs and the measured states, and serves a bench as well as a simulation.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rc_rl.kernels import Launcher
from rc_rl.kernels.algebra import product
from rc_rl.kernels.reservoir import KNOTS, Coefficients
from rc_rl.reservoirs.base import Response


class Model(NamedTuple):
    """The loops of B agents, with the tensors of the reservoir kernel."""

    coefficients: Tensor
    tables: Tensor
    table_of: Tensor
    resets: Tensor
    mask_rows: Tensor
    delay: int

    def levels(self, launch: Launcher, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sources [B, n, I + 1] that the mask multiplies, and its levels [B, n, N]."""
        c = self.columns()
        sources = c.mu * torch.cat([inputs, c.bias.expand(-1, inputs.shape[1], 1)], 2)
        return sources, product(launch, sources, self.mask_rows)

    def slopes(self, levels: Tensor, delayed: Tensor) -> Tensor:
        """Return [B, n, N]: the slope of the node's curve, and 0 where the DAC has clipped."""
        c = self.columns()
        shift = (c.drive_gain * levels).add_(c.kappa * delayed).add_(c.phase_shift)
        if self.tables.shape[1] == 1:
            slopes = shift.mul_(2).cos().mul_(c.slope).add_(shift.sin_().mul_(c.bend))
        else:
            segment = torch.searchsorted(shift.new_tensor(KNOTS), shift.abs(), right=True) - 1
            line = self.table_of[:, None, None], 2 * segment + (shift < 0), 1
            slopes = self.tables[line].nan_to_num_(0)
        return slopes.masked_fill_(levels.abs() > c.dac_range.where(c.dac_step > 0, torch.inf), 0)

    def columns(self) -> Coefficients[Tensor]:
        """Return each coefficient as [B, 1, 1]."""
        return Coefficients(*self.coefficients.T[..., None, None])


class Linearised(Response):
    """Echoes stop at an episode's start. Each node's f is taken to be flat over its interval."""

    def __init__(
        self, launch: Launcher, model: Model, inputs: Tensor, states: Tensor, begins: Tensor
    ) -> None:
        self.launch, self.model, self.begins = launch, model, begins
        self.sources, levels = model.levels(launch, inputs.flatten(1, 2))
        slopes = model.slopes(levels, _delayed(states, begins, model).flatten(1, 2))
        self.slopes = slopes.mul_(model.columns().gain).view(states.shape)

    def change_of_states(self, change_of_levels: Tensor) -> Tensor:
        return self._echoed(change_of_levels * self.model.columns().drive_gain, backward=0)

    def gradient_for_levels(self, gradient_for_states: Tensor) -> Tensor:
        echoed = self._echoed(gradient_for_states.clone(), backward=1)
        return echoed.mul_(self.model.columns().drive_gain)

    def _echoed(self, signal: Tensor, backward: int) -> Tensor:
        loops = self.begins, self.model.coefficients, self.model.delay
        self.launch("echo", signal.view_as(self.slopes), self.slopes, *loops, backward)
        return signal


def _delayed(states: Tensor, begins: Tensor, model: Model) -> Tensor:
    """Return [B, T, C, N]: x one delay before each sample.

    Before an episode's first period, x was 0 if the loop was reset. Otherwise that period itself is
    the best guess, as it is for the periods before the recording.
    """
    periods, nodes = divmod(model.delay, states.shape[3])
    before = states
    for _ in range(periods + 1):
        later, before = before, before.roll(1, 1)
        before[:, 0] = later[:, 0]
        at_the_start = later * ~model.resets[:, None, None, None]
        before = torch.where(begins[..., None], at_the_start, before)
    split = states.shape[3] - nodes
    return torch.cat([before[..., split:], later[..., :split]], 3)
