"""The products in Numba. BLAS is slow at so few vectors, and would need the rows in float32."""

import numpy as np

from rc_rl.kernels.lanes import WIDTH, add_up, load, load_some, prefetch
from rc_rl.kernels.simd import kernel


@kernel
def run(rows: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> None:
    (agents, count, size), vectors = rows.shape, weights.shape[1]
    whole = (size - 1) // WIDTH * WIDTH
    rest, last = size - whole, count - 1  # the rest is one piece of 1 to 16 numbers
    for t in range(agents):
        for first in range(0, count, 4):  # four rows share each load of the weights
            four = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a, b = (t * count + four[0]) * size, (t * count + four[1]) * size
            c, d = (t * count + four[2]) * size, (t * count + four[3]) * size
            end_a, end_b = load_some(rows, a + whole, rest), load_some(rows, b + whole, rest)
            end_c, end_d = load_some(rows, c + whole, rest), load_some(rows, d + whole, rest)
            for k in range(vectors):
                own, ahead = (t * vectors + k) * size, a + 8 * size + k % 2 * 2 * size
                some = load_some(weights, own + whole, rest)
                of_a, of_b, of_c, of_d = some * end_a, some * end_b, some * end_c, some * end_d
                for i in range(0, whole, WIDTH):
                    prefetch(rows, ahead + 2 * i)
                    prefetch(rows, ahead + 2 * i + WIDTH)
                    some = load(weights, own + i)
                    of_a, of_b = of_a + some * load(rows, a + i), of_b + some * load(rows, b + i)
                    of_c, of_d = of_c + some * load(rows, c + i), of_d + some * load(rows, d + i)
                outputs[t, k, four[0]], outputs[t, k, four[1]] = add_up(of_a), add_up(of_b)
                outputs[t, k, four[2]], outputs[t, k, four[3]] = add_up(of_c), add_up(of_d)
