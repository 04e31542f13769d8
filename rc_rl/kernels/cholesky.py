"""Cholesky's factor and its solve for Numba. At a few hundred rows they are faster than LAPACK."""

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, load, store
from rc_rl.kernels.simd import REORDERED, UNCOUNTED
from rc_rl.kernels.squares import add_products, transpose


@njit(**UNCOUNTED)
def factor(lower: np.ndarray, damping: float, scales: np.ndarray, u: np.ndarray) -> bool:
    """Write the upper triangle U, with UᵀU = matrix + damping · diag(scales), if there is one.

    `lower` is the matrix's lower triangle, in float64, and its size is a multiple of 16.
    Row i of U is (row i of the matrix − Σ_k<i U_ki · row k of U) / U_ii.
    """
    size = len(u)
    for first in range(0, size, WIDTH):
        for column in range(first, size, WIDTH):
            transpose(lower, column * size + first, size, u, first * size + column, size)
        for i in range(first, first + WIDTH):  # the sums are added, so these rows change sign
            u[i, i] += damping * scales[i]
            for j in range(first, size, WIDTH):
                store(u[i], j, -1.0 * load(u[i], j))
        for column in range(first, size, WIDTH):
            add_products(u, first * size + column, size, u[:, first:], u[:, column:], first)

        for i in range(first, first + WIDTH):
            for j in range(first, size, WIDTH):
                total = load(u[i], j)
                for k in range(first, i):
                    total = total + u[k, i] * load(u[k], j)
                store(u[i], j, total)
            if u[i, i] >= 0:
                return False
            scale = -1 / np.sqrt(-u[i, i])
            for j in range(first, size, WIDTH):
                store(u[i], j, scale * load(u[i], j))
            u[i, first:i] = 0
    return True


@njit(**REORDERED, _nrt=False)
def solve(u: np.ndarray, vector: np.ndarray) -> None:
    """(UᵀU)⁻¹ vector, in place."""
    for i in range(len(u)):
        row, rest, known = u[i, i + 1 :], vector[i + 1 :], vector[i] / u[i, i]
        vector[i] = known
        for j in range(len(rest)):
            rest[j] -= known * row[j]
    for i in range(len(u) - 1, -1, -1):
        row, rest, total = u[i, i + 1 :], vector[i + 1 :], vector[i]
        for j in range(len(rest)):
            total -= row[j] * rest[j]
        vector[i] = total / u[i, i]
