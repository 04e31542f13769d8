"""The draws of `reference.py` in Numba."""

import math
from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.random import GOLDEN, MIX_1, MIX_2
from rc_rl.kernels.simd import FUSED, f32, logarithm, on_tensors, sine

u64 = np.uint64


@njit(inline="always")
def bits(key: int, counter: int) -> Any:
    value = u64(key) + u64(counter) * u64(GOLDEN)
    value = (value ^ (value >> u64(30))) * u64(MIX_1)
    value = (value ^ (value >> u64(27))) * u64(MIX_2)
    return value ^ (value >> u64(31))


@njit(inline="always")
def below(key: int, counter: int, limit: int) -> Any:
    return np.int64(((bits(key, counter) >> u64(32)) * u64(limit)) >> u64(32))


@njit(inline="always")
def normal_pair(key: int, counter: int) -> tuple[Any, Any]:
    value = bits(key, counter)
    level = (f32(np.int32(value >> u64(40))) + f32(1)) * f32(2.0**-24)
    radius = np.sqrt(f32(-2) * logarithm(level))
    angle = f32(np.int32(value & u64(0xFFFFFF))) * f32(2 * math.pi * 2.0**-24)
    return radius * sine(angle + f32(math.pi / 2)), radius * sine(angle)


@njit(**FUSED)
def _chunk(keys: np.ndarray, step: np.ndarray, draws: np.ndarray) -> None:
    steps, agents, width = draws.shape
    for t in range(steps):
        for k in range(width):
            counter = (step[0] + t) * width + k
            for b in range(agents):
                draws[t, b, k] = f32(np.int32(bits(keys[b], counter) >> u64(40))) * f32(2.0**-24)


run = on_tensors(_chunk)
