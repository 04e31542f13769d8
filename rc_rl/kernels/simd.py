"""What the Numba kernels share. LLVM can vectorise these scalar functions, unlike libm's."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH, floor
from rc_rl.kernels.taped import with_binding

f32 = np.float32

# Never the full `fastmath`: it assumes that no value is NaN, and a diverged agent's are.
FUSED = {"fastmath": {"contract"}, "error_model": "numpy", "cache": True}
# For a function that allocates nothing, and that only other Numba functions call. Counting
# references to its slices would cost more than a short loop's work, and wrappers slow the compiler.
UNCOUNTED = FUSED | {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "cache": False,
}
REORDERED = FUSED | {"fastmath": {"contract", "reassoc"}}


def on_tensors(compiled: Callable[..., None]) -> Callable[..., None]:
    """A Numba function of arrays as a function of tensors, which a tape can record and `bind`."""

    def bind(*arguments: Any) -> Callable[[], None]:
        views: list[Any] = [each if isinstance(each, int) else each.numpy() for each in arguments]
        if views[0].dtype == np.float16:  # Numba has no such type, so it gets the bits
            views[0] = views[0].view(np.int16)
        return partial(compiled, *views)

    return with_binding(bind)


@njit(**FUSED)
def aligned_rows(rows: int, size: int) -> np.ndarray:
    """float32 scratch that begins on a cache line, so that no load of lanes spans two."""
    room = np.empty(rows * size + WIDTH, f32)
    first = -np.int64(room.ctypes.data) % 64 // 4
    return room[first : first + rows * size].reshape(rows, size)


@njit(inline="always")
def sine(angle: Any) -> Any:
    """sin of a float32 or of lanes, from the nearest multiple of π."""
    turns = floor(angle * f32(1 / math.pi) + f32(0.5))
    rest = angle - turns * f32(3.140625) - turns * f32(math.pi - 3.140625)
    odd = turns - f32(2) * floor(turns * f32(0.5))
    square = rest * rest  # the Taylor series, to degree 11
    series = f32(1 / 362880) - square * f32(1 / 39916800)
    series = f32(1 / 120) - square * (f32(1 / 5040) - square * series)
    return (rest - rest * square * (f32(1 / 6) - square * series)) * (f32(1) - f32(2) * odd)


@njit(inline="always")
def logarithm(value: Any) -> Any:
    """ln of a positive float32: split off a power of two, then sum the series of 2 artanh."""
    pattern = f32(value).view(np.int32)
    exponent = np.int32((pattern - np.int32(0x3F3504F3)) >> 23)  # the mantissa lands in [√½, √2)
    mantissa = np.int32(pattern - (exponent << 23)).view(f32)
    ratio = (mantissa - f32(1)) / (mantissa + f32(1))
    square = ratio * ratio
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(exponent) * f32(math.log(2)) + ratio * series
