"""The readout in Numba. Other threads are woken only for large weights, as an ESN's are."""

import numpy as np
from numba import njit, prange

from rc_rl.kernels.simd import REORDERED, f32, on_tensors

WORTH_THREADS = 200_000  # products


@njit(**REORDERED)
def _agent(weights: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
    actions, nodes = weights.shape
    for a in range(actions):
        for row in range(len(features)):
            value = f32(0)
            for i in range(nodes):
                value += weights[a, i] * features[row, i]
            values[row, a] = value


@njit(parallel=True, **REORDERED)
def _population(weights: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
    agents, actions, nodes = weights.shape
    inputs, outputs = features.reshape(agents, -1, nodes), values.reshape(agents, -1, actions)
    if values.size * nodes < WORTH_THREADS:
        for b in range(agents):
            _agent(weights[b], inputs[b], outputs[b])
    else:
        for b in prange(agents):
            _agent(weights[b], inputs[b], outputs[b])


run = on_tensors(_population)
