"""One period of a loop in Numba, with one sub-step per node over which f is held, and no noise."""

from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH
from rc_rl.kernels.reservoir.cpu_nodes import cosine, evaluate
from rc_rl.kernels.simd import UNCOUNTED


@njit(inline="always")
def fits(coefficients: np.ndarray) -> bool:
    low_slope, low_noise = coefficients[8], coefficients[11]
    return low_slope == 0 and low_noise == 0


@njit(**UNCOUNTED)
def period(
    phase: np.ndarray,
    coefficients: np.ndarray,
    table: np.ndarray,
    elapsed: int,
    loop: Any,
    scratch: np.ndarray,
) -> None:
    ring, filters, states = loop
    kappa, two_phi, gain, low_rate, _, high_rate = coefficients[4:10]
    low_keep, high_keep, level = 1.0 - low_rate, 1.0 - high_rate, coefficients[16]
    low, high, done = filters[0] - level, filters[1] - level, 0
    while done < len(states):  # a block needs only known history, and does not go round the ring
        slot = (elapsed + done) % len(ring)
        count = min(len(states) - done, len(ring) - 1, len(ring) - slot)
        window, delayed, levels = ring[slot:], ring[slot + 1 :], phase[done:]
        f = scratch[0, : count + -count % WIDTH]  # a loop over whole lanes has no slow end
        f[count:] = 0
        for j in range(count - 1):
            f[j] = kappa * delayed[j] + levels[j]
        f[count - 1] = kappa * ring[(slot + count) % len(ring)] + levels[count - 1]
        if len(table) == 1:
            for j in range(len(f)):
                f[j] = cosine(f[j], two_phi, gain)
        else:
            evaluate(f, two_phi, table, scratch[1])
            for j in range(len(f)):
                f[j] *= gain

        finished = states[done:]
        for j in range(count):
            low = low_keep * low + low_rate * f[j]
            high = high_keep * high + high_rate * f[j]
            window[j] = finished[j] = low - high
        done += count
    filters[0], filters[1] = low + level, high + level
