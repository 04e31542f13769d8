"""The replay update in Numba. The weights stay in the L1 cache while the rows stream past."""

import numpy as np

from rc_rl.kernels.half import widen
from rc_rl.kernels.lanes import WIDTH, add_up, load, multiply_add, prefetch, splat, store
from rc_rl.kernels.random.cpu import below, u64
from rc_rl.kernels.replay import TINY
from rc_rl.kernels.simd import f32, inlined, summing_kernel

AHEAD = 2  # samples


@summing_kernel
def run(
    features: np.ndarray,
    transitions: np.ndarray,
    oldest: np.ndarray,
    total: np.ndarray,
    active: np.ndarray,
    continuing: np.ndarray,
    paused: np.ndarray,
    alpha: np.ndarray,
    normalized: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    td_error: np.ndarray,
    allowed: np.ndarray,
    batch_size: int,
) -> None:
    for b in range(len(features)):
        td_error[b] = 0
        if active[b] and continuing[b] and not paused[b]:
            samples = _sample(transitions[b], oldest[b], total[b], keys[b], batch_size)
            td_error[b] = _learn(
                features[b], samples, alpha[b], normalized[b], weights[b], allowed[b]
            )


@inlined
def _sample(transitions: np.ndarray, oldest: int, total: int, key: int, size: int) -> np.ndarray:
    samples = np.empty((size, 4), f32)
    for k in range(size):
        pick = (oldest + below(key, total * size + k, total - oldest)) % len(transitions)
        for field in range(4):
            samples[k, field] = transitions[pick, field]
    return samples


@inlined
def _learn(
    features: np.ndarray,
    samples: np.ndarray,
    alpha: float,
    normalized: bool,
    weights: np.ndarray,
    allowed: np.ndarray,
) -> float:
    ring, nodes = features.shape
    actions, whole = len(weights), nodes - nodes % WIDTH
    error_sum = 0.0
    for k in range(len(samples)):
        row, action = int(samples[k, 0]), int(samples[k, 1])
        next_row = row + 1 if row + 1 < ring else 0
        # A later sample's x is fetched during the products, and its x′ during the update.
        ahead = int(samples[min(k + AHEAD, len(samples) - 1), 0]) * nodes
        best = f32(-np.inf)
        for left in range(0, actions, 2):  # two actions share each pass over x′
            right = min(left + 1, actions - 1)
            values = norms = lefts = rights = splat(f32(0))
            for i in range(0, whole, WIDTH):
                prefetch(features, ahead + i)
                x, x_next = load(features, row * nodes + i), load(features, next_row * nodes + i)
                values = multiply_add(load(weights, action * nodes + i), x, values)
                norms = multiply_add(x, x, norms)
                lefts = multiply_add(load(weights, left * nodes + i), x_next, lefts)
                rights = multiply_add(load(weights, right * nodes + i), x_next, rights)
            value, norm = add_up(values), add_up(norms)
            left_value, right_value = add_up(lefts), add_up(rights)
            for i in range(u64(whole), u64(nodes)):
                one, one_next = widen(features[row, i]), widen(features[next_row, i])
                value, norm = value + weights[action, i] * one, norm + one * one
                left_value += weights[left, i] * one_next
                right_value += weights[right, i] * one_next
            if len(allowed) > 1:
                left_value = left_value if allowed[next_row, left] else best
                right_value = right_value if allowed[next_row, right] else best
            best = max(best, left_value, right_value)

        delta = samples[k, 2] + samples[k, 3] * best - value
        step = delta * (alpha / (norm + f32(TINY)) if normalized else alpha)
        prefetch(features, ahead + 2 * nodes - 1)
        for i in range(0, whole, WIDTH):
            prefetch(features, ahead + nodes + i)
            x, w = load(features, row * nodes + i), load(weights, action * nodes + i)
            store(weights, action * nodes + i, multiply_add(splat(step), x, w))  # Eq. 6
        for i in range(u64(whole), u64(nodes)):
            weights[action, i] += step * widen(features[row, i])
        error_sum += abs(delta)
    return error_sum / len(samples)
