"""The low-passes of the reservoir step in Numba: z ← (1 − rate) z + push, over a block."""

from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, load, multiply_add, splat, store
from rc_rl.kernels.simd import UNCOUNTED, f32


@njit(inline="always")
def one_by_one(rates: Any, low_push: Any, high_push: Any, low: Any, high: Any, x: Any) -> Any:
    """Write x = low − high, and return both filters' last values."""
    low_keep, high_keep = 1.0 - rates[0], 1.0 - rates[1]
    for j in range(len(x)):
        low = low_keep * low + low_push[j]
        high = high_keep * high + high_push[j]
        x[j] = low - high
    return low, high


@njit(**UNCOUNTED)
def in_lanes(rate: Any, first: float, pushes: np.ndarray, count: int, scratch: np.ndarray) -> float:
    """Turn `count` pushes into z, in place. They begin at `WIDTH`, with room on both sides.

    Each z is the sum of its last 16 pushes, weighted, plus what is left of the z 16 steps before.
    That sum is made of four sums of four. Returns the last z, in which `first` keeps its float64.
    """
    keep, end = 1.0 - rate, WIDTH + count
    zero = splat(f32(0))
    store(pushes, 0, zero)
    store(pushes, end, zero)
    store(scratch, 0, zero)
    k1, k2, k3 = _power(keep, 1), _power(keep, 2), _power(keep, 3)
    for j in range(WIDTH, end, WIDTH):
        nearer = multiply_add(k1, load(pushes, j - 1), load(pushes, j))
        total = multiply_add(k3, load(pushes, j - 3), multiply_add(k2, load(pushes, j - 2), nearer))
        store(scratch, j, total)

    left = first
    for lane in range(WIDTH):
        left *= keep
        pushes[lane] = left
    k4, k8, k12 = _power(keep, 4), _power(keep, 8), _power(keep, 12)
    k16, one = _power(keep, WIDTH), splat(f32(1))
    of_first, of_pushes = load(pushes, 0), zero
    for j in range(WIDTH, end, WIDTH):
        nearer = multiply_add(k4, load(scratch, j - 4), load(scratch, j))
        total = multiply_add(
            k12, load(scratch, j - 12), multiply_add(k8, load(scratch, j - 8), nearer)
        )
        of_pushes = multiply_add(k16, of_pushes, total)
        store(pushes, j, multiply_add(one, of_pushes, of_first))
        of_first = multiply_add(k16, of_first, zero)
    store(scratch, 0, of_pushes)
    return first * keep**count + scratch[(count - 1) % WIDTH]


@njit(inline="always")
def _power(keep: float, steps: int) -> Any:
    """In every lane. One that is next to nothing becomes 0, since subnormal numbers are slow."""
    power = keep**steps
    return splat(f32(power if power > 1e-20 else 0))
