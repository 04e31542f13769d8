"""The replay update in Numba. The weights stay in the L1 cache while the rows stream past."""

import numpy as np
from numba import njit, prange

from rc_rl.kernels.random.cpu import below
from rc_rl.kernels.replay import TINY
from rc_rl.kernels.simd import REORDERED, f32, on_tensors, prefetch, widen


@njit(parallel=True, **REORDERED)
def _population(
    features: np.ndarray,
    transitions: np.ndarray,
    oldest: np.ndarray,
    total: np.ndarray,
    learning: np.ndarray,
    alpha: np.ndarray,
    normalized: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    td_error: np.ndarray,
    batch_size: int,
) -> None:
    for b in prange(len(features)):
        td_error[b] = 0
        if learning[b]:
            samples = _sample(transitions[b], oldest[b], total[b], keys[b], batch_size)
            td_error[b] = _learn(features[b], samples, alpha[b], normalized[b], weights[b])


@njit(**REORDERED)
def _sample(transitions: np.ndarray, oldest: int, total: int, key: int, size: int) -> np.ndarray:
    samples = np.empty((size, 4), f32)
    for k in range(size):
        pick = (oldest + below(key, total * size + k, total - oldest)) % len(transitions)
        for field in range(4):
            samples[k, field] = transitions[pick, field]
    return samples


@njit(**REORDERED)
def _learn(
    features: np.ndarray, samples: np.ndarray, alpha: float, normalized: bool, weights: np.ndarray
) -> float:
    ring, nodes = features.shape
    actions, line = len(weights), 64 // features.itemsize
    error_sum = 0.0
    for k in range(len(samples)):
        row, action = int(samples[k, 0]), int(samples[k, 1])
        x, x_next, w = features[row], features[row + 1 if row + 1 < ring else 0], weights[action]
        ahead = features[int(samples[min(k + 1, len(samples) - 1), 0])]
        for i in range(0, nodes, line):
            prefetch(ahead, i)

        value = norm = f32(0)
        for i in range(nodes):
            value += w[i] * widen(x[i])
            norm += widen(x[i]) * widen(x[i])
        for i in range(0, nodes, line):
            prefetch(ahead, nodes + i)  # its x′; past the ring's end this is a harmless hint
        best = f32(-np.inf)
        for a in range(0, actions, 2):  # two actions share each pass over x′
            left, right = weights[a], weights[min(a + 1, actions - 1)]
            left_value = right_value = f32(0)
            for i in range(nodes):
                left_value += left[i] * widen(x_next[i])
                right_value += right[i] * widen(x_next[i])
            best = max(best, left_value, right_value)

        delta = samples[k, 2] + samples[k, 3] * best - value
        step = delta * (alpha / (norm + f32(TINY)) if normalized else alpha)
        for i in range(nodes):
            w[i] += step * widen(x[i])  # Eq. 6
        error_sum += abs(delta)
    return error_sum / len(samples)


run = on_tensors(_population)
