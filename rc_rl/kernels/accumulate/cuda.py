"""The sums in Triton."""

from torch import Tensor

from rc_rl.kernels.matmul import multiply


def run(rows: Tensor, factors: Tensor, sums: Tensor) -> None:
    multiply(factors, rows, sums)
