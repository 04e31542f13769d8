"""The Gram matrix in Numba, in squares of 16 × 16 that are summed in the registers."""

import numpy as np

from rc_rl.kernels.gram.squares import add_products
from rc_rl.kernels.lanes import WIDTH, load_some, prefetch, store
from rc_rl.kernels.simd import aligned_rows, kernel

BLOCK = 256  # rows, of which two strips of 16 columns stay in the L1 cache


@kernel
def run(rows: np.ndarray, counted: np.ndarray, products: np.ndarray) -> None:
    agents, count, size = rows.shape
    padded = size + -size % WIDTH
    sums, strips = aligned_rows(padded, padded), aligned_rows(padded, BLOCK + 1)
    strip = WIDTH * (BLOCK + 1)  # the spare row keeps the strips in different sets of the cache
    for b in range(agents):
        sums[:] = 0
        for first in range(0, count, BLOCK):
            used = 0
            for row in range(first, min(first + BLOCK, count)):
                for i in range(0, size if counted[b, row] else 0, WIDTH):
                    prefetch(rows, (b * count + row + 4) * size + i)
                    some = load_some(rows, (b * count + row) * size + i, size - i)
                    store(strips, i // WIDTH * strip + used * WIDTH, some)
                used += counted[b, row]
            for i in range(padded // WIDTH):
                for j in range(i + 1):
                    corner, needed = (i * padded + j) * WIDTH, size - i * WIDTH
                    add_products(sums, strips, (corner, padded, i * strip, j * strip, used, needed))
        for i in range(size):
            for j in range(size):
                products[b, i, j] = sums[i, j] if j <= i else 0
