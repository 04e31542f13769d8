"""Input masks, and other fixed weights that are drawn from the seed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform

DRAWS_AT_ONCE = 2**20


def random_weights(
    seeds: Sequence[int],
    rows: int,
    columns: int,
    purpose: Purpose = Purpose.MASK,
    levels: Sequence[int] | None = None,
) -> Tensor:
    """[B, rows, columns], uniform on [−1, 1]; or on an agent's number of `levels`, if not 0."""
    weights, keys = torch.empty(len(seeds), rows, columns), stream_keys(seeds, purpose)
    counters = torch.arange(rows * columns).view(rows, columns)
    counts = torch.tensor(levels or [0] * len(seeds))
    for some in torch.arange(len(seeds)).split(max(DRAWS_AT_ONCE // counters.numel(), 1)):
        draws, count = uniform(keys[some, None, None], counters), counts[some, None, None]
        weights[some] = 2 * torch.where(count > 0, (draws * count).floor() / (count - 1), draws) - 1
    return weights
