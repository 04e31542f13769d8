"""An episode's course in Numba."""

import numpy as np
from numba import njit

from rc_rl.kernels.simd import FUSED, on_tensors


@njit(**FUSED)
def _population(
    earned: np.ndarray,
    ended: np.ndarray,
    time: np.ndarray,
    last: np.ndarray,
    reward: np.ndarray,
    continuing: np.ndarray,
    terminated: np.ndarray,
    max_steps: int,
) -> None:
    for b in range(len(time)):
        continuing[b] = not last[b]
        time[b] = time[b] + 1 if continuing[b] else 0
        reward[b] = earned[b] if continuing[b] else 0
        terminated[b] = ended[b] and continuing[b]
        last[b] = terminated[b] or time[b] >= max_steps


run = on_tensors(_population)
