"""An episode's course in Numba."""

import numpy as np

from rc_rl.kernels.simd import kernel


@kernel
def run(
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
