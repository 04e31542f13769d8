"""The products in Numba. BLAS is slow at so few vectors, and would need the rows in float32."""

import numpy as np
from numba import njit

from rc_rl.kernels.half import widen
from rc_rl.kernels.lanes import WIDTH, add_up, load, multiply_add, splat
from rc_rl.kernels.simd import FUSED, UNCOUNTED, f32, on_tensors


@njit(**UNCOUNTED)
def project(x: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> None:
    """For one agent."""
    count, size = x.shape
    whole = size - size % WIDTH
    for a in range(0, count, 4):  # four rows share each load of the weights
        b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
        for k in range(len(weights)):
            w, out = weights[k], outputs[k]
            of_a = of_b = of_c = of_d = splat(f32(0))
            for i in range(0, whole, WIDTH):
                some = load(w, i)
                of_a = multiply_add(some, load(x, a * size + i), of_a)
                of_b = multiply_add(some, load(x, b * size + i), of_b)
                of_c = multiply_add(some, load(x, c * size + i), of_c)
                of_d = multiply_add(some, load(x, d * size + i), of_d)
            totals = (a, add_up(of_a)), (b, add_up(of_b)), (c, add_up(of_c)), (d, add_up(of_d))
            for row, value in totals:
                for i in range(whole, size):
                    value += w[i] * widen(x[row, i])
                out[row] = value


@njit(nogil=True, **FUSED)
def _tile(rows: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> None:
    for t in range(len(rows)):
        project(rows[t], weights[t], outputs[t])


run = on_tensors(_tile)
