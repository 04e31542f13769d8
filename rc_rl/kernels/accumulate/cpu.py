"""The sums in Numba. BLAS is slow at so few vectors, and would need the rows in float32."""

import numpy as np

from rc_rl.kernels.lanes import WIDTH, load, load_some, multiply_add, prefetch, splat, store
from rc_rl.kernels.simd import aligned_rows, f32, kernel

BLOCK = 16  # rows, which stay in the L1 cache for all the sums


@kernel
def run(rows: np.ndarray, factors: np.ndarray, sums: np.ndarray) -> None:
    (agents, count, size), vectors = rows.shape, factors.shape[1]
    starts, chosen = np.empty(BLOCK, np.int64), np.empty(BLOCK, f32)
    padded = size + -size % WIDTH
    totals = aligned_rows(vectors, padded)
    for t in range(agents):
        totals[:] = 0
        for first in range(0, count, BLOCK):
            # Lanes beyond a row's end may read the next row, since their sums are dropped.
            whole = padded if (first + BLOCK - 1) * size + padded <= count * size else size
            for k in range(vectors):
                used = 0
                for row in range(first, min(first + BLOCK, count)):  # many factors are 0
                    starts[used], chosen[used] = (t * count + row) * size, factors[t, k, row]
                    used += factors[t, k, row] != 0
                for i in range(0, size, WIDTH):
                    total = load(totals, k * padded + i)
                    for j in range(used):
                        prefetch(rows, starts[j] + i + BLOCK * size)
                        some = load_some(rows, starts[j] + i, whole - i)
                        total = multiply_add(splat(chosen[j]), some, total)
                    store(totals, k * padded + i, total)
        for k in range(vectors):
            for i in range(size):
                sums[t, k, i] = totals[k, i]
