"""The products in Numba: only the lower triangle, in patches of 6 × 16 that stay in registers."""

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, load, multiply_add, splat, store
from rc_rl.kernels.simd import FUSED, on_tensors

BLOCK = 128  # rows
u64 = np.uint64


@njit(nogil=True, **FUSED)
def _tile(rows: np.ndarray, products: np.ndarray) -> None:
    _, count, size = rows.shape
    assert size % WIDTH == 0
    strip = np.empty((BLOCK, WIDTH), rows.dtype)
    products[:] = 0
    for t in range(len(rows)):
        for first in range(0, count, BLOCK):
            x = rows[t, first : first + BLOCK]
            for column in range(0, size, WIDTH):
                for j in range(len(x)):
                    store(strip, j * WIDTH, load(x, j * size + column))
                for row in range(column, size, 6):
                    _patch(x, strip, min(row, size - 6), row, column, products[t])
        for row in range(size):
            products[t, row, row + 1 :] = 0


@njit(**FUSED)
def _patch(
    x: np.ndarray, strip: np.ndarray, row: int, new_from: int, column: int, products: np.ndarray
) -> None:
    """The last patch of a strip moves up to fit, and stores only the rows from `new_from` on."""
    size, flat = x.shape[1], x.ravel()
    at = row * size + column
    a, b, c = load(products, at), load(products, at + size), load(products, at + 2 * size)
    d, e = load(products, at + 3 * size), load(products, at + 4 * size)
    f = load(products, at + 5 * size)
    for j in range(len(x)):
        some, i = load(strip, j * WIDTH), u64(j * size + row)
        a = multiply_add(splat(flat[i]), some, a)
        b = multiply_add(splat(flat[i + u64(1)]), some, b)
        c = multiply_add(splat(flat[i + u64(2)]), some, c)
        d = multiply_add(splat(flat[i + u64(3)]), some, d)
        e = multiply_add(splat(flat[i + u64(4)]), some, e)
        f = multiply_add(splat(flat[i + u64(5)]), some, f)
    for n, total in enumerate((a, b, c, d, e, f)):
        if row + n >= new_from:
            store(products, at + n * size, total)


run = on_tensors(_tile)
