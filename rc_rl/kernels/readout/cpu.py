"""The readout in Numba. It is too little work to be worth waking other threads."""

import numpy as np
from numba import njit

from rc_rl.kernels.simd import REORDERED, f32, on_tensors


@njit(**REORDERED)
def _population(weights: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
    agents, actions, nodes = weights.shape
    copies = len(features) // agents
    for row in range(len(features)):
        b = row // copies
        for a in range(actions):
            value = f32(0)
            for i in range(nodes):
                value += weights[b, a, i] * features[row, i]
            values[row, a] = value


run = on_tensors(_population)
