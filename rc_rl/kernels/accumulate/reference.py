"""The sums in plain torch."""

from torch import Tensor


def run(
    rows: Tensor,  # [T, n, P] float16 or float32
    factors: Tensor,  # [T, K, n]
    sums: Tensor,  # [T, K, P], written
) -> None:
    sums.copy_(factors @ rows.float())
