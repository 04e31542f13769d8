"""The critic's fit in Numba. A pass goes from the last step back, and fetches each row once."""

from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, add_up, load, prefetch, splat, store
from rc_rl.kernels.natural import CRITIC_PASSES, CRITIC_RATE, ROUNDING
from rc_rl.kernels.natural.cpu_regression import level_of, weights_for
from rc_rl.kernels.simd import FUSED, REORDERED, UNCOUNTED, aligned_rows, f32

AHEAD = 8  # rows


@njit(**REORDERED)
def mean(values: np.ndarray, begins: np.ndarray) -> float:
    total, count = 0.0, 0
    for j in range(len(values)):
        total += values[j] if begins[j] else 0.0
        count += begins[j]
    return total / max(count, 1)


@njit(**FUSED)
def learn(
    x: Any, given: Any, is_new: bool, critic: np.ndarray, reward: np.ndarray, discount: np.ndarray
) -> tuple[np.ndarray, float]:
    """Returns the advantages, which are 0 where no transition begins; and the mean |δ|."""
    factor, begins, copies, decay = given
    if is_new:
        critic[x.constant] += mean(reward, begins) / max(1 - mean(discount, begins), 1e-6)
    rows, found = aligned_rows(2, len(critic)), np.zeros((3, len(reward)))
    advantages, errors = found[1], found[2]
    for passes_left in range(CRITIC_PASSES, -1, -1):
        for i in range(len(critic)):
            rows[0, i], rows[1, i] = critic[i], 0
        transitions = begins, reward, discount, decay, copies
        total = _sweep(x.centred, rows[0], level_of(x, critic), transitions, found, rows[1])
        if passes_left:
            for i, change in enumerate(weights_for(x, factor, rows[1], total)):
                critic[i] += CRITIC_RATE * change

    usual, squares, sizes = mean(advantages, begins), np.empty(len(reward)), np.empty(len(reward))
    for j in range(len(reward)):
        advantages[j] -= usual * begins[j]
        squares[j], sizes[j] = advantages[j] ** 2, abs(reward[j])
    scale = 1 / max(np.sqrt(mean(squares, begins)), ROUNDING * mean(sizes, begins) + 1e-300)
    for j in range(len(reward)):
        advantages[j] *= scale
    return advantages, mean(errors, begins)


@njit(**UNCOUNTED)
def _sweep(
    x: np.ndarray, weights: np.ndarray, level: float, transitions: Any, found: Any, sums: np.ndarray
) -> float:
    """Write V, A and |δ| into `found`, add A · x to `sums`, and return Σ A."""
    begins, reward, discount, decay, copies = transitions
    values, advantages, errors, size, total = found[0], found[1], found[2], len(weights), 0.0
    for first in range(len(x) - 4, -1, -4):  # four rows share each load of the weights
        a, b, c, d = x[first], x[first + 1], x[first + 2], x[first + 3]
        of_a = of_b = of_c = of_d = splat(f32(0))
        for i in range(0, size, WIDTH):
            for row in range(4):
                prefetch(a, (row - AHEAD) * size + i)
            some = load(weights, i)
            of_a, of_b = of_a + some * load(a, i), of_b + some * load(b, i)
            of_c, of_d = of_c + some * load(c, i), of_d + some * load(d, i)
        products = add_up(of_a), add_up(of_b), add_up(of_c), add_up(of_d)
        for j in range(first + 3, first - 1, -1):
            values[j] = products[j - first] + level
            if begins[j]:
                error = reward[j] + discount[j] * values[j + copies] - values[j]
                advantages[j], errors[j] = error + decay * advantages[j + copies], abs(error)
                total += advantages[j]
        p, q = f32(advantages[first]), f32(advantages[first + 1])
        r, s = f32(advantages[first + 2]), f32(advantages[first + 3])
        for i in range(0, size, WIDTH):
            some = load(sums, i) + p * load(a, i) + q * load(b, i)
            store(sums, i, some + r * load(c, i) + s * load(d, i))
    return total
