"""The covariance in Numba. Only the squares of the lower triangle are formed."""

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, load, store
from rc_rl.kernels.simd import FUSED, UNCOUNTED, aligned_rows, f32, on_tensors
from rc_rl.kernels.squares import add_products

BLOCK = 256  # rows, of which two strips of 16 columns stay in the L1 cache


@njit(nogil=True, **FUSED)
def _tile(rows: np.ndarray, played: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> None:
    size = rows.shape[2]
    assert size % WIDTH == 0
    products = aligned_rows(size, size)
    strips = aligned_rows(size, BLOCK + 1).reshape(-1, BLOCK + 1, WIDTH)
    for t in range(len(rows)):
        count = max(played[t].sum(), 1)
        _add_rows(rows[t], played[t], mean[t, 0])
        mean[t] /= f32(count)
        products[:] = 0
        for first in range(0, rows.shape[1], BLOCK):
            block = slice(first, first + BLOCK)
            _add_block(rows[t, block], played[t, block], mean[t, 0], strips, products)
        for row in range(size):
            for column in range(size):
                covariance[t, row, column] = (
                    products[row, column] * (1 / count) if column <= row else 0
                )


@njit(**UNCOUNTED)
def _add_rows(x: np.ndarray, played: np.ndarray, total: np.ndarray) -> None:
    total[:] = 0
    for j in range(len(x)):
        if played[j]:
            for i in range(0, len(total), WIDTH):
                store(total, i, load(total, i) + load(x[j], i))


@njit(**UNCOUNTED)
def _add_block(
    x: np.ndarray, played: np.ndarray, mean: np.ndarray, strips: np.ndarray, products: np.ndarray
) -> None:
    """Centre the rows `x`, and add their products."""
    size = len(mean)
    for j in range(len(x)):
        for i in range(0, size, WIDTH):
            centred = (load(x[j], i) - load(mean, i)) * f32(played[j])
            store(x[j], i, centred)
            store(strips[i // WIDTH, j], 0, centred)
    for row in range(len(strips)):
        for column in range(row + 1):
            at = (row * size + column) * WIDTH
            add_products(products, at, size, strips[row], strips[column], len(x))


run = on_tensors(_tile)
