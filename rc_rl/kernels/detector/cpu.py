"""The detector in Numba."""

import numpy as np

from rc_rl.kernels.random.cpu import normal_pairs
from rc_rl.kernels.reservoir.cpu_nodes import quantize
from rc_rl.kernels.simd import f32, kernel


@kernel
def run(
    states: np.ndarray,
    deviation: np.ndarray,
    adc_step: np.ndarray,
    adc_range: np.ndarray,
    keys: np.ndarray,
    first_draw: np.ndarray,
    first_column: int,
    nodes: int,
) -> None:
    half = (nodes + 1) // 2
    noise, hashes = np.zeros(2 * half, f32), np.empty(half // 2 + 1, np.uint64)
    for b in range(len(states)):
        scale, step, limit = deviation[b, 0], adc_step[b, 0], adc_range[b, 0]
        key, draw, x = keys[b, 0], first_draw[b], states[b, first_column:]
        if scale > 0:
            normal_pairs(key, draw, f32(1), noise[:half], noise[half:], hashes)
        for i in range(nodes):
            x[i] = quantize(x[i] + scale * noise[i], step, limit)
