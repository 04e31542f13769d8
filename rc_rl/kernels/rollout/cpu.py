"""The rollout's write in Numba. It waits for memory, so the threads share it."""

import numpy as np
from numba import njit, prange

from rc_rl.kernels.rollout import LAST, NOTES, PLAYED, REWARD, TERMINATED
from rc_rl.kernels.simd import FUSED, on_tensors


@njit(parallel=True, **FUSED)
def _population(
    features: np.ndarray,
    notes: np.ndarray,
    slot: np.ndarray,
    x: np.ndarray,
    reward: np.ndarray,
    active: np.ndarray,
    last: np.ndarray,
    terminated: np.ndarray,
    choices: np.ndarray,
) -> None:
    agents, steps, _, _ = features.shape
    copies = len(x) // agents
    for b in prange(agents):
        for copy in range(copies):
            row = np.int64(b) * copies + copy
            stored, note = features[b, slot[0], copy], notes[b, slot[0], copy]
            for i in range(x.shape[1]):
                stored[i] = x[row, i]
            note[REWARD], note[PLAYED] = reward[row], active[row]
            note[LAST], note[TERMINATED] = last[row], terminated[row]
            for k in range(choices.shape[1]):
                note[NOTES + k] = choices[row, k]
    slot[0] = (slot[0] + 1) % steps


run = on_tensors(_population)
