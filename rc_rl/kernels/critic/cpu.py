"""The critic's fit in Numba. A pass goes from the last step back, and fetches each row once."""

from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.cholesky.cpu import solve
from rc_rl.kernels.critic import PASSES, RATE, ROUNDING
from rc_rl.kernels.lanes import WIDTH, add_up, load, prefetch, splat, store
from rc_rl.kernels.simd import FUSED, UNCOUNTED, aligned_rows, f32, on_tensors

AHEAD = 8  # rows


@njit(nogil=True, **FUSED)
def _tile(
    rows: np.ndarray,
    factor: np.ndarray,
    count: np.ndarray,
    begins: np.ndarray,
    reward: np.ndarray,
    discount: np.ndarray,
    decay: np.ndarray,
    weights: np.ndarray,
    level: np.ndarray,
    advantages: np.ndarray,
    td_error: np.ndarray,
    copies: int,
) -> None:
    _, samples, size = rows.shape
    assert size % WIDTH == 0 and copies % 4 == 0
    room, values = aligned_rows(2, size), np.empty(samples)
    rounded, sums = room[0], room[1]
    for t in range(len(rows)):
        given, found = (begins[t], reward[t], discount[t], decay[t, 0], copies), advantages[t]
        for passes_left in range(PASSES, -1, -1):
            rounded[:] = weights[t, 0]
            error = _sweep(rows[t], rounded, level[t, 0], given, values, found, sums)
            if passes_left:
                change = sums.astype(np.float64)
                solve(factor[t], change)
                weights[t, 0] += RATE / count[t] * change
                level[t, 0] += RATE / count[t] * found.sum()

        share = 1 / max(begins[t].sum(), 1)
        found -= begins[t] * (share * found.sum())
        least = ROUNDING * share * (begins[t] * np.abs(reward[t])).sum() + 1e-300
        found /= np.maximum(np.sqrt(share * (found * found).sum()), least)
        td_error[t, 0] = share * error


@njit(**UNCOUNTED)
def _sweep(
    x: np.ndarray,
    weights: np.ndarray,
    level: float,
    given: Any,
    values: np.ndarray,
    advantages: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Write V, A and Σ A · x, and return Σ |δ|. Four rows share each load of the weights."""
    begins, reward, discount, decay, copies = given
    size, error_sum = len(weights), 0.0
    sums[:] = 0
    for first in range(len(x) - 4, -1, -4):
        a, b, c, d = x[first], x[first + 1], x[first + 2], x[first + 3]
        of_a = of_b = of_c = of_d = splat(f32(0))
        for i in range(0, size, WIDTH):
            for row in range(4):
                prefetch(a, (row - AHEAD) * size + i)
            some = load(weights, i)
            of_a, of_b = of_a + some * load(a, i), of_b + some * load(b, i)
            of_c, of_d = of_c + some * load(c, i), of_d + some * load(d, i)
        for j, product in enumerate(
            (add_up(of_a), add_up(of_b), add_up(of_c), add_up(of_d)), first
        ):
            values[j], advantages[j] = product + level, 0
            if begins[j]:
                error = reward[j] + discount[j] * values[j + copies] - values[j]
                advantages[j] = error + decay * advantages[j + copies]
                error_sum += abs(error)
        p, q = f32(advantages[first]), f32(advantages[first + 1])
        r, s = f32(advantages[first + 2]), f32(advantages[first + 3])
        for i in range(0, size, WIDTH):
            total = load(sums, i) + p * load(a, i) + q * load(b, i)
            store(sums, i, total + r * load(c, i) + s * load(d, i))
    return error_sum


run = on_tensors(_tile)
