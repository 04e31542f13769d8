"""The ε-greedy choice in Numba."""

import numpy as np

from rc_rl.kernels.simd import f32, kernel


@kernel
def run(
    values: np.ndarray,
    episode: np.ndarray,
    schedule: np.ndarray,
    draws: np.ndarray,
    action: np.ndarray,
) -> None:
    agents, actions = values.shape
    candidates = np.empty(actions, np.int64)
    for b in range(agents):
        final, span, rate = schedule[b, 0], schedule[b, 1], schedule[b, 2]
        best = f32(-np.inf)  # which makes every action a candidate
        if draws[b, 0] >= final + span * np.exp(-rate * f32(episode[b])):
            for a in range(actions):
                if values[b, a] > best:
                    best = values[b, a]
        count = 0
        for a in range(actions):
            if best == -np.inf or values[b, a] == best:
                candidates[count] = a
                count += 1
        action[b] = candidates[int(draws[b, 1] * f32(count))]
