"""The draws of `reference.py` in Numba."""

import math
from typing import Any

import numpy as np

from rc_rl.kernels.random import ANGLE_BITS, GOLDEN, MIX_1, MIX_2
from rc_rl.kernels.simd import f32, helper, inlined, kernel, logarithm, sine_and_cosine

u64 = np.uint64
HALF_TURN = 2 ** (ANGLE_BITS - 1)


@inlined
def bits(key: int, counter: int) -> Any:
    value = u64(key) + u64(counter) * u64(GOLDEN)
    value = (value ^ (value >> u64(30))) * u64(MIX_1)
    value = (value ^ (value >> u64(27))) * u64(MIX_2)
    return value ^ (value >> u64(31))


@inlined
def below(key: int, counter: int, limit: int) -> Any:
    return np.int64(((bits(key, counter) >> u64(32)) * u64(limit)) >> u64(32))


@helper
def normal_pairs(
    key: int, first: int, deviation: Any, ones: np.ndarray, others: np.ndarray, hashes: np.ndarray
) -> None:
    """Fill `ones` and `others` with the pairs from `first` on. `hashes` is uint64 scratch.

    Three short passes are twice as fast as one, whose long chain of operations would stall.
    """
    for i in range(len(ones) // 2 + 1):
        hashes[i] = bits(key, first // 2 + i)
    words = hashes.view(np.uint32)[first % 2 :]
    for i in range(len(ones)):
        level = (f32(np.int32(words[i] >> ANGLE_BITS)) + f32(0.5)) * f32(2.0 ** (ANGLE_BITS - 32))
        ones[i] = np.sqrt(f32(-2) * logarithm(level))
    for i in range(len(ones)):
        angle = f32(np.int32(words[i] & (HALF_TURN - 1))) * f32(math.pi / HALF_TURN)
        sine, cosine = sine_and_cosine(angle - f32(math.pi / 2))
        radius = ones[i] * (-deviation if words[i] & HALF_TURN else deviation)
        ones[i], others[i] = radius * cosine, radius * sine


@kernel
def run(keys: np.ndarray, step: np.ndarray, draws: np.ndarray) -> None:
    steps, agents, width = draws.shape
    for t in range(steps):
        for k in range(width):
            counter = (step[0] + t) * width + k
            for b in range(agents):
                draws[t, b, k] = f32(np.int32(bits(keys[b], counter) >> u64(40))) * f32(2.0**-24)
