"""What the Numba kernels share. LLVM can vectorise these scalar functions, unlike libm's."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from torch.overrides import handle_torch_function, has_torch_function

f32 = np.float32

# Never the full `fastmath`: it assumes that no value is NaN, and a diverged agent's are.
FUSED = {"fastmath": {"contract"}, "error_model": "numpy", "cache": True}
REORDERED = FUSED | {"fastmath": {"contract", "reassoc"}}


def on_tensors(compiled: Callable[..., None]) -> Callable[..., None]:
    """A Numba function of arrays as a function of tensors, which a tape can record and `bind`."""

    def bind(*arguments: Any) -> Callable[[], None]:
        views: list[Any] = [each if isinstance(each, int) else each.numpy() for each in arguments]
        if views[0].dtype == np.float16:  # Numba has no such type, so it gets the bits
            views[0] = views[0].view(np.int16)
        return partial(compiled, *views)

    def run(*arguments: Any) -> None:
        if has_torch_function(arguments):
            return handle_torch_function(run, arguments, *arguments)
        return bind(*arguments)()

    run.bind = bind  # type: ignore[attr-defined]
    return run


@njit(inline="always")
def sine(angle: Any) -> Any:
    """sin of a float32: the Taylor series to degree 11 around the nearest multiple of π."""
    turns = np.floor(angle * f32(1 / math.pi) + f32(0.5))
    rest = angle - turns * f32(3.140625) - turns * f32(math.pi - 3.140625)
    square = rest * rest
    series = f32(1 / 362880) - square * f32(1 / 39916800)
    series = f32(1 / 120) - square * (f32(1 / 5040) - square * series)
    value = rest - rest * square * (f32(1 / 6) - square * series)
    odd = turns - f32(2) * np.floor(turns * f32(0.5))
    return value * (f32(1) - f32(2) * odd)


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
