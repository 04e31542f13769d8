"""The loop's nonlinear parts in Numba: cos², any other node from its table, and a converter."""

import math
from typing import Any

import numpy as np

from rc_rl.kernels.lanes import floor
from rc_rl.kernels.reservoir import FINEST, FINEST_BITS, LAST_SEGMENT, SEGMENT_SHIFT
from rc_rl.kernels.simd import f32, helper, inlined, sine_and_cosine


@inlined
def cosine_squared(shift: Any, slope: Any, bend: Any) -> Any:
    """Return G of Eq. 7. Its period is π, so the nearest multiple of that can be taken off."""
    turns = floor(shift * f32(1 / math.pi) + f32(0.5))
    sine, cosine = sine_and_cosine(shift - turns * f32(3.140625) - turns * f32(math.pi - 3.140625))
    return sine * (slope * cosine + bend * sine)


@helper
def look_up(shifts: np.ndarray, gain: Any, table: np.ndarray, scratch: np.ndarray) -> None:
    """Replace each shift by gain · G. `scratch` has room for three times as many numbers.

    Only the middle pass cannot use SIMD, and it moves a whole row of the table in one load.
    """
    count = len(shifts)
    rows, lines = scratch[:count].view(np.uint32), scratch[count : 3 * count]
    whole_rows, whole_lines = table.view(np.uint64), lines.view(np.uint64)
    for j in range(count):
        pattern = f32(abs(shifts[j]) + f32(FINEST)).view(np.uint32)
        segment: Any = min(np.uint32(pattern - FINEST_BITS) >> SEGMENT_SHIFT, LAST_SEGMENT)
        rows[j] = 2 * segment + (shifts[j] < 0)
    for j in range(count):
        whole_lines[j] = whole_rows[rows[j], 0]
    for j in range(count):
        shifts[j] = gain * (lines[2 * j] + lines[2 * j + 1] * shifts[j])


@inlined
def quantize(signal: Any, step: Any, limit: Any) -> Any:
    if step > 0:
        level = np.floor((min(max(signal, -limit), limit) + limit) / step + f32(0.5))
        return level * step - limit
    return signal
