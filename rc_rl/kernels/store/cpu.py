"""The replay memory's write in Numba."""

import numpy as np

from rc_rl.kernels.half import narrow
from rc_rl.kernels.simd import kernel


@kernel
def run(
    features: np.ndarray,
    transitions: np.ndarray,
    written: np.ndarray,
    oldest: np.ndarray,
    total: np.ndarray,
    x: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    continuing: np.ndarray,
    active: np.ndarray,
    gamma: np.ndarray,
) -> None:
    agents, ring, nodes = features.shape
    for b in range(agents):
        if not active[b]:
            continue
        row = written[b] % ring
        if oldest[b] < total[b] and transitions[b, oldest[b] % ring, 0] == row:
            oldest[b] += 1
        stored, new = features[b, row], x[b]
        for i in range(nodes):
            stored[i] = narrow(new[i], stored)
        written[b] += 1
        if continuing[b]:
            entry = transitions[b, total[b] % ring]
            entry[0], entry[1], entry[2] = (row - 1) % ring, action[b], reward[b]
            entry[3] = 0 if terminated[b] else gamma[b]
            total[b] += 1
