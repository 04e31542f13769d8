"""The Gram matrix in Triton."""

from torch import Tensor

from rc_rl.kernels.matmul import multiply


def run(rows: Tensor, counted: Tensor, products: Tensor) -> None:
    multiply(rows.mT, rows, products, counted)
