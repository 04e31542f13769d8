"""The readout in plain torch."""

import torch
from torch import Tensor


def run(
    weights: Tensor,  # [B, A, N]
    features: Tensor,  # [B, N]
    values: Tensor,  # [B, A], written
) -> None:
    torch.sum(weights * features[:, None], 2, out=values)  # Eq. 3
