"""Input scales that widen as the policy reaches states that random play never did."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.envs.random_play import RandomPlay
from rc_rl.state import Stateful, constant

MEMORY = 0.1  # of the budget: about how far back the mean and the deviation look
LAST_CHANGE = 0.7  # of the budget; the policy then settles on fixed scales
GROWTH = 15  # the most that each end moves, in widths of the range for each whole budget
MARGIN = 0.1  # of random play's range: an observation that stays this near to it keeps its scale


class Ranges(Stateful):
    """An observation's range is its offset ± its scale, less the factor for many inputs.

    Each end moves out to the recent mean ± 2 deviations, and never in. It moves slowly, since the
    weights were learned on the old scale. Tensors are [B, ..., observations] for B agents.
    """

    def __init__(self, agents: int, size: int) -> None:
        super().__init__()
        self.crowding = constant(torch.ones(agents, 1, dtype=torch.float64))
        self.familiar = constant(torch.zeros(agents, 2, size, dtype=torch.float64))
        self.extremes = torch.zeros_like(self.familiar)
        self.moments = torch.zeros_like(self.familiar)  # about the familiar range's lower end
        self.last_spent = torch.zeros(agents, 2, dtype=torch.float64)  # at a look, and at a move

    def adapt(self, plays: Sequence[RandomPlay], kept: list[int], crowding: list[float]) -> None:
        ends = np.nan_to_num([[play.least[kept], play.most[kept]] for play in plays])
        self.extremes.copy_(torch.from_numpy(ends))
        self.familiar.copy_(torch.from_numpy(ends + MARGIN * (ends - ends[:, ::-1])))
        self.crowding.copy_(torch.tensor(crowding, dtype=torch.float64)[:, None])

    def look(self, observations: Tensor, counted: Tensor, spent: Tensor) -> None:
        """Take in the `observations` [B, copies, size] of the copies that are `counted`."""
        counted, origin = counted[..., None], self.familiar[:, :1]
        values = torch.where(counted, observations, self.extremes[:, :1])
        self.extremes[:, 0] = torch.minimum(self.extremes[:, 0], values.amin(1))
        self.extremes[:, 1] = torch.maximum(self.extremes[:, 1], values.amax(1))
        powers = torch.stack([values - origin, (values - origin).square()], 2) * counted[..., None]
        means = powers.cumsum(1)[:, -1] / counted.sum(1, True).clamp(min=1)  # in one order always
        passed = (spent - self.last_spent[:, 0])[:, None, None]
        share = (passed / spent.clamp(1e-12, MEMORY)[:, None, None]).clamp(max=1)
        self.moments += share * counted.any(1, True) * (means - self.moments)
        self.last_spent[:, 0] = spent

    def widened(self, offset: Tensor, scale: Tensor, spent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new offset and scale [B, size]."""
        mean, square = self.moments.unbind(1)
        reach = 2 * (square - mean.square()).clamp(min=0).sqrt()
        mean, half = mean + self.familiar[:, 0], scale / self.crowding
        low = torch.maximum(mean - reach, self.extremes[:, 0])
        high = torch.minimum(mean + reach, self.extremes[:, 1])
        passed = (spent - self.last_spent[:, 1]) * (spent < LAST_CHANGE)
        most = 2 * half * GROWTH * passed[:, None]
        down = (offset - half - low).clamp(min=0).minimum(most) * (low < self.familiar[:, 0])
        up = (high - offset - half).clamp(min=0).minimum(most) * (high > self.familiar[:, 1])
        self.last_spent[:, 1] = spent
        return offset + (up - down) / 2, scale + (up + down) / 2 * self.crowding
