"""The trace's update in Numba. The weights lie scattered, so those with no change are skipped."""

import numpy as np
from numba import njit, prange

from rc_rl.kernels.simd import on_tensors


@njit(parallel=True, cache=True)
def _population(
    weights: np.ndarray, places: np.ndarray, trace: np.ndarray, change: np.ndarray
) -> None:
    for b in prange(len(places)):
        for t in range(places.shape[1]):
            amount = trace[b, t] * change[b, 0]
            if amount != 0:
                weights[places[b, t]] += amount


run = on_tensors(_population)
