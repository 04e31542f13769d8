"""The factor in Numba, 16 rows at a time. At a few hundred rows it is faster than LAPACK."""

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, load, store
from rc_rl.kernels.simd import FUSED, REORDERED, UNCOUNTED, on_tensors
from rc_rl.kernels.squares import add_products, transpose


@njit(nogil=True, **FUSED)
def _tile(covariance: np.ndarray, ridge: np.ndarray, upper: np.ndarray, failed: np.ndarray) -> None:
    assert ridge.shape[1] % WIDTH == 0
    for t in range(len(covariance)):
        failed[t] = not _factor(covariance[t], ridge[t], upper[t])
        if failed[t]:
            upper[t] = 0


@njit(**UNCOUNTED)
def _factor(covariance: np.ndarray, ridge: np.ndarray, u: np.ndarray) -> bool:
    """Row i of U is (row i of the matrix − Σ_k<i U_ki · row k of U) / U_ii."""
    size = len(u)
    for first in range(0, size, WIDTH):
        for column in range(first, size, WIDTH):
            transpose(covariance, column * size + first, size, u, first * size + column, size)
        for i in range(first, first + WIDTH):  # these rows hold minus the difference at first
            u[i, i] += ridge[i]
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
            if not u[i, i] < 0:
                return False
            scale = -1 / np.sqrt(-u[i, i])
            for j in range(first, size, WIDTH):
                store(u[i], j, scale * load(u[i], j))
            u[i, :i] = 0
    return True


@njit(**REORDERED)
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


run = on_tensors(_tile)
