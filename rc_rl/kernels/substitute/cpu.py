"""The solves one agent at a time. BLAS may round by a matrix's alignment, and so by its place."""

from torch import Tensor

from rc_rl.kernels.substitute import reference

CACHE_LINE = 64  # bytes


def run(upper: Tensor, vectors: Tensor, transposed: int) -> None:
    for own, its_vectors in zip(upper, vectors, strict=True):
        reference.run(own.clone() if own.data_ptr() % CACHE_LINE else own, its_vectors, transposed)
