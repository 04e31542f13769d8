"""The readout in Numba. Other threads are woken only for large weights, as an ESN's are."""

from typing import Any

import numpy as np
from numba import njit, prange

from rc_rl.kernels.simd import REORDERED, f32, on_tensors

WORTH_THREADS = 100_000  # products


@njit(**REORDERED, _nrt=False)
def _agents(first: int, end: int, weights: np.ndarray, inputs: Any, outputs: Any) -> None:
    _, actions, nodes = weights.shape
    for b in range(first, end):
        for a in range(actions):
            for row in range(inputs.shape[1]):
                value = f32(0)
                for i in range(nodes):
                    value += weights[b, a, i] * inputs[b, row, i]
                outputs[b, row, a] = value


@njit(parallel=True, **REORDERED)
def _population(weights: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
    agents, actions, nodes = weights.shape
    inputs, outputs = features.reshape(agents, -1, nodes), values.reshape(agents, -1, actions)
    if values.size * nodes < WORTH_THREADS:
        _agents(0, agents, weights, inputs, outputs)
    else:
        for b in prange(agents):
            _agents(np.int64(b), np.int64(b) + 1, weights, inputs, outputs)


run = on_tensors(_population)
