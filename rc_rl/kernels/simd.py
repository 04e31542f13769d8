"""What the Numba kernels share. LLVM can vectorise these scalar functions, unlike libm's."""

import hashlib
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.lanes import WIDTH
from rc_rl.kernels.taped import with_binding

f32 = np.float32

# Minimax fits: sin r = r + r³ cubic(r²), and cos r = 1 + r² cubic(r²).
_SINE = tuple(map(f32, (-0.1666665710, 8.333017291e-3, -1.980661513e-4, 2.600054619e-6)))
_COSINE = tuple(map(f32, (-0.4999993229, 4.166398945e-2, -1.385592712e-3, 2.319438492e-5)))

# Never the full `fastmath`: it assumes that no value is NaN, and a diverged agent's are.
_FUSED = {"fastmath": {"contract"}, "error_model": "numpy"}
_REORDERED = _FUSED | {"fastmath": {"contract", "reassoc"}}
_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]

inlined = njit(inline="always")
# A helper allocates nothing, and only other Numba functions call it. Counting references to its
# slices would cost more than a short loop's work, and wrappers would slow the compiler.
helper = njit(**_FUSED, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def kernel(function: Callable[..., None], options: Any = _FUSED) -> Callable[..., None]:
    """Compile a function of arrays into one of tensors, which a tape can record.

    Numba renews a cached function only when its own file changes, and not when a constant or a
    helper from another file does. So its name in the cache includes a digest of all the kernels.
    """
    function.__qualname__ += f"_{_DIGEST}"
    compiled = njit(cache=True, **options)(function)

    def bind(*arguments: Any) -> Callable[[], None]:
        views: list[Any] = [each if isinstance(each, int) else each.numpy() for each in arguments]
        if views[0].dtype == np.float16:  # Numba has no such type, so it gets the bits
            views[0] = views[0].view(np.int16)
        return partial(compiled, *views)

    return with_binding(bind)


summing_kernel = partial(kernel, options=_REORDERED)  # its sums may be reordered for SIMD
# It allocates nothing, and so need not count references to its slices.
kernel_with_scratch = partial(kernel, options=_FUSED | {"_nrt": False})


@njit(**_FUSED)
def aligned_rows(rows: int, size: int) -> np.ndarray:
    """float32 scratch that begins on a cache line, so that no load of lanes spans two."""
    room = np.empty(rows * size + WIDTH, f32)
    first = -np.int64(room.ctypes.data) % 64 // 4
    return room[first : first + rows * size].reshape(rows, size)


@inlined
def sine_and_cosine(angle: Any) -> tuple[Any, Any]:
    """Return both, within 1e-7, for a float32 or lanes from −π/2 to π/2."""
    square = angle * angle
    return angle + angle * square * _cubic(_SINE, square), f32(1) + square * _cubic(_COSINE, square)


@inlined
def _cubic(factors: Any, x: Any) -> Any:
    return factors[0] + x * (factors[1] + x * (factors[2] + x * factors[3]))


@inlined
def logarithm(value: Any) -> Any:
    """ln of a positive float32: split off a power of two, then sum the series of 2 artanh."""
    pattern = f32(value).view(np.int32)
    exponent = np.int32(np.int32(pattern - 0x3F3504F3) >> 23)  # the mantissa lands in [√½, √2)
    mantissa = np.int32(pattern - (exponent << 23)).view(f32)
    ratio = (mantissa - f32(1)) / (mantissa + f32(1))
    square = ratio * ratio
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(exponent) * f32(math.log(2)) + ratio * series
