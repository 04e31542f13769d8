"""The loop's nonlinearity G in Numba: cos² in closed form, and any other node from its table."""

import math
from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.reservoir import FINEST, FINEST_BITS, LAST_SEGMENT, SEGMENT_SHIFT
from rc_rl.kernels.simd import UNCOUNTED, cosine_near_zero, f32, sine, sine_near_zero


@njit(inline="always")
def cosine(shift: Any, two_phi: Any, gain: Any) -> Any:
    """gain · G."""
    return -gain * sine(two_phi + shift) * sine(shift)  # Eq. 7


@njit(**UNCOUNTED)
def evaluate(shifts: np.ndarray, two_phi: Any, table: np.ndarray, scratch: np.ndarray) -> None:
    """G of each, in place."""
    if len(table) > 1:
        _look_up(shifts, table, scratch)
        return
    # Eq. 7 has the period π, so one reduction serves both its sines, and no sign is left over.
    odd, even = -sine(two_phi), -sine(two_phi + f32(math.pi / 2))
    for j in range(len(shifts)):
        turns = np.floor(shifts[j] * f32(1 / math.pi) + f32(0.5))
        rest = shifts[j] - turns * f32(3.140625) - turns * f32(math.pi - 3.140625)
        sin, cos = sine_near_zero(rest), cosine_near_zero(rest)
        shifts[j] = sin * (odd * cos + even * sin)


@njit(inline="always")
def _row_of(shift: Any) -> Any:
    pattern = f32(abs(shift) + f32(FINEST)).view(np.uint32)
    segment: Any = min(np.uint32(pattern - FINEST_BITS) >> SEGMENT_SHIFT, LAST_SEGMENT)
    return np.uint32(2 * segment + (shift < 0))


@njit(**UNCOUNTED)
def _look_up(shifts: np.ndarray, table: np.ndarray, scratch: np.ndarray) -> None:
    """Only the middle pass cannot use SIMD, and it moves a whole row in one load."""
    rows, lines = scratch[0].view(np.uint32), scratch[1]
    whole_rows, whole_lines = table.view(np.uint64), lines.view(np.uint64)
    for j in range(len(shifts)):
        rows[j] = _row_of(shifts[j])
    for j in range(len(shifts)):
        whole_lines[j] = whole_rows[rows[j], 0]
    for j in range(len(shifts)):
        shifts[j] = lines[2 * j] + lines[2 * j + 1] * shifts[j]
