"""The products in plain torch."""

from torch import Tensor


def run(
    rows: Tensor,  # [T, n, P] float16 or float32
    weights: Tensor,  # [T, K, P]
    outputs: Tensor,  # [T, K, n], written
) -> None:
    outputs.copy_(weights @ rows.float().mT)
