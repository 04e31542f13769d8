"""The readout in plain torch."""

import torch
from torch import Tensor


def run(
    weights: Tensor,  # [B, A, N], in float32 or float64 like the next two
    features: Tensor,  # [B · C, N]: C rows in turn for each agent
    values: Tensor,  # [B · C, A], written
) -> None:
    weights = weights.repeat_interleave(len(features) // len(weights), 0)
    torch.sum(weights * features[:, None], 2, out=values)  # Eq. 3
