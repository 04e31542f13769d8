"""The scan in Numba."""

import numpy as np

from rc_rl.kernels.simd import kernel


@kernel
def run(values: np.ndarray, keep: np.ndarray) -> None:
    agents, count, steps, copies = values.shape
    for b, k in np.ndindex(agents, count):
        for t in range(steps - 2, -1, -1):
            for c in range(copies):
                values[b, k, t, c] += keep[b, 0, t, c] * values[b, k, t + 1, c]
