"""The readout in Numba."""

import numpy as np

from rc_rl.kernels.simd import summing_kernel


@summing_kernel
def run(weights: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
    agents, actions, nodes = weights.shape
    copies = len(features) // agents
    for b in range(agents):
        for a in range(actions):
            for row in range(b * copies, (b + 1) * copies):
                value = values.dtype.type(0)
                for i in range(nodes):
                    value += weights[b, a, i] * features[np.uint64(row), i]
                values[row, a] = value
