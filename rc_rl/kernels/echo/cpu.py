"""The echoes in Numba, one node after another."""

import numpy as np

from rc_rl.kernels.reservoir import COLUMN
from rc_rl.kernels.simd import f32, kernel

u64 = np.uint64  # as an index, it needs no check of its sign
TINY = f32(1e-30)  # added to f, it keeps a fading filter from subnormal numbers, which are slow


@kernel
def run(
    signal: np.ndarray,
    slopes: np.ndarray,
    begins: np.ndarray,
    coefficients: np.ndarray,
    delay: int,
    backward: int,
) -> None:
    agents, periods, copies, nodes = signal.shape
    echoes = np.zeros(delay + periods * nodes, f32)  # y so far in this episode, after a silence
    for b in range(agents):
        c = coefficients[b]
        kappa, low_rate, high_rate = c[COLUMN.kappa], c[COLUMN.low_rate], c[COLUMN.high_rate]
        low_keep, high_keep = f32(1) - low_rate, f32(1) - high_rate
        for copy in range(copies):
            low, high, done = f32(0), f32(0), 0
            for count in range(periods):
                t = periods - 1 - count if backward else count
                if count and begins[b, t + backward, copy]:
                    low, high, done = f32(0), f32(0), 0
                own, own_slopes = signal[b, t, copy], slopes[b, t, copy]
                for k in range(nodes):
                    i = u64(nodes - 1 - k if backward else k)
                    f = own[i] + kappa * echoes[u64(done + k)]
                    f = (f if backward else own_slopes[i] * f) + TINY
                    low, high = low_keep * low + low_rate * f, high_keep * high + high_rate * f
                    own[i] = own_slopes[i] * (low - high) if backward else low - high
                    echoes[u64(delay + done + k)] = own[i]
                done += nodes
