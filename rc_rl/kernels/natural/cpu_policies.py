"""The twin of `policies.py` in Numba, for one agent. With no `counts` the policy is Gaussian."""

from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.natural import LOGIT_COST, MARGIN, MAX_SHRINK
from rc_rl.kernels.natural.cpu_critic import mean
from rc_rl.kernels.simd import FUSED, f32, logarithm


@njit(**FUSED)
def chances_of(counts: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    chances, first = np.empty(outputs.shape, f32), 0
    for count in counts:
        for j in range(outputs.shape[1]):
            most, total = outputs[first, j], f32(0)
            for k in range(first, first + count):
                most = max(most, outputs[k, j])
            for k in range(first, first + count):
                chances[k, j] = np.exp(outputs[k, j] - most)
                total += chances[k, j]
            for k in range(first, first + count):
                chances[k, j] /= total
        first += count
    return chances


@njit(**FUSED)
def gradient(
    counts: np.ndarray, ranges: np.ndarray, outputs: np.ndarray, chances: np.ndarray, samples: Any
) -> np.ndarray:
    (begins, choices, advantage), found, k = samples, np.empty(outputs.shape, f32), 0
    for entry, count in enumerate(counts):
        for choice in range(count):
            for j in range(len(begins)):
                found[k, j] = advantage[j] * ((choices[j, entry] == choice) - chances[k, j])
            k += 1
    for real in range(k, len(outputs)):
        middle, half_range, bounded = ranges[:, real]
        for j in range(len(begins)):
            place = (outputs[real, j] - middle) / half_range
            excess = (place - min(max(place, -MARGIN), MARGIN)) * bounded
            found[real, j] = advantage[j] * choices[j, real] - excess if begins[j] else 0
    return found


@njit(**FUSED)
def _variance(counts: np.ndarray, chances: np.ndarray, values: np.ndarray) -> np.ndarray:
    total, first = np.zeros(values.shape[1]), 0
    for count in counts:
        usual = np.zeros(len(total))
        for k in range(first, first + count):
            for j in range(len(total)):
                usual[j] += chances[k, j] * values[k, j]
        for k in range(first, first + count):
            for j in range(len(total)):
                total[j] += chances[k, j] * (values[k, j] - usual[j]) ** 2
        first += count
    return total


@njit(**FUSED)
def divergence(
    counts: np.ndarray, chances: np.ndarray, change: np.ndarray, begins: np.ndarray
) -> float:
    total, cost = _variance(counts, chances, change), LOGIT_COST if len(counts) else 1.0
    for k in range(len(change)):
        for j in range(len(total)):
            total[j] += cost * change[k, j] ** 2
    return mean(total, begins) / 2


@njit(**FUSED)
def shrink(
    counts: np.ndarray,
    outputs: np.ndarray,
    length: float,
    change: np.ndarray,
    begins: np.ndarray,
    least_entropy: float,
) -> float:
    """For `outputs` once they have moved by length · change, which they do here."""
    if not len(counts):
        return 1.0
    for k in range(len(outputs)):
        for j in range(len(begins)):
            outputs[k, j] += f32(length) * change[k, j]
    chances, entropy, lacking = chances_of(counts, outputs), np.zeros(len(begins)), 0.0
    for k in range(len(outputs)):
        for j in range(len(begins)):
            entropy[j] -= chances[k, j] * logarithm(max(chances[k, j], f32(1e-30)))
    for count in counts:
        lacking += least_entropy * np.log(count)
    slope = mean(_variance(counts, chances, outputs), begins)
    return 1 - min(max((lacking - mean(entropy, begins)) / (slope + 1e-9), 0), MAX_SHRINK)
