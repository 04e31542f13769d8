"""The sums in Numba. BLAS is slow at so few vectors, and would need the rows in float32."""

import numpy as np
from numba import njit

from rc_rl.kernels.half import widen
from rc_rl.kernels.lanes import WIDTH, load, multiply_add, splat, store
from rc_rl.kernels.simd import FUSED, f32, on_tensors

BLOCK = 16  # rows, which stay in the L1 cache for all the sums


@njit(**FUSED)
def accumulate(x: np.ndarray, factors: np.ndarray, sums: np.ndarray) -> None:
    """For one agent."""
    (count, size), flat = x.shape, x.ravel()
    whole = size - size % WIDTH
    starts, chosen = np.empty(BLOCK, np.int64), np.empty(BLOCK, f32)
    sums[:] = 0
    for first in range(0, count, BLOCK):
        for k in range(len(factors)):
            own, used = sums[k], 0
            for row in range(first, min(first + BLOCK, count)):  # many factors are 0
                starts[used], chosen[used] = row * size, factors[k, row]
                used += factors[k, row] != 0
            for i in range(0, whole, WIDTH):
                total = load(own, i)
                for j in range(used):
                    total = multiply_add(splat(chosen[j]), load(x, starts[j] + i), total)
                store(own, i, total)
            for i in range(whole, size):
                for j in range(used):
                    own[i] += chosen[j] * widen(flat[starts[j] + i])


@njit(nogil=True, **FUSED)
def _tile(rows: np.ndarray, factors: np.ndarray, sums: np.ndarray) -> None:
    for t in range(len(rows)):
        accumulate(rows[t], factors[t], sums[t])


run = on_tensors(_tile)
