"""The scan in plain torch."""

from torch import Tensor


def run(
    values: Tensor,  # [B, K, steps, C] float64: each x is replaced by its y
    keep: Tensor,  # [B, 1, steps, C] float64
) -> None:
    for t in reversed(range(values.shape[2] - 1)):
        values[:, :, t] += keep[:, :, t] * values[:, :, t + 1]
