"""The trace's update in Numba. The weights lie scattered, so those with no change are skipped."""

import numpy as np

from rc_rl.kernels.simd import kernel


@kernel
def run(weights: np.ndarray, places: np.ndarray, trace: np.ndarray, change: np.ndarray) -> None:
    for b in range(len(places)):
        for t in range(places.shape[1]):
            amount = trace[b, t] * change[b, 0]
            if amount != 0:
                weights[places[b, t]] += amount
