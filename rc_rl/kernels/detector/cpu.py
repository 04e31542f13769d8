"""The detector in Numba."""

import numpy as np
from numba import njit

from rc_rl.kernels.random.cpu import normal_pair
from rc_rl.kernels.reservoir.cpu import quantize
from rc_rl.kernels.simd import FUSED, f32, on_tensors


@njit(**FUSED)
def _population(
    states: np.ndarray,
    deviation: np.ndarray,
    adc_step: np.ndarray,
    adc_range: np.ndarray,
    keys: np.ndarray,
    first_draw: np.ndarray,
    samples: np.ndarray,
) -> None:
    agents, nodes = states.shape
    half = (nodes + 1) // 2
    noise = np.zeros(2 * half, f32)
    first_half, second_half = noise[:half], noise[half:]
    for b in range(agents):
        scale, step, limit = deviation[b, 0], adc_step[b, 0], adc_range[b, 0]
        key, draw, x, y = keys[b, 0], first_draw[b], states[b], samples[b]
        if scale > 0:
            for i in range(half):
                first_half[i], second_half[i] = normal_pair(key, draw + i)
        for i in range(nodes):
            y[i] = quantize(x[i] + scale * noise[i], step, limit)


run = on_tensors(_population)
