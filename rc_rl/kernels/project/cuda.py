"""The products in Triton."""

from torch import Tensor

from rc_rl.kernels.matmul import multiply


def run(rows: Tensor, weights: Tensor, outputs: Tensor) -> None:
    multiply(weights, rows.mT, outputs)
