"""The loop's nonlinearity G in Numba: cos² in closed form, and any other node from its table."""

import math
from typing import Any

import numpy as np
from numba import njit

from rc_rl.kernels.reservoir import FINEST, FINEST_BITS, LAST_SEGMENT, SEGMENT_SHIFT
from rc_rl.kernels.simd import UNCOUNTED, f32, sine

LOOK_UPS = 256  # at a time
# Minimax fits on ±π/2, within 1e-7: sin r = r + r³ cubic(r²), and cos r = 1 + r² cubic(r²).
SINE = tuple(map(f32, (-0.1666665710, 8.333017291e-3, -1.980661513e-4, 2.600054619e-6)))
COSINE = tuple(map(f32, (-0.4999993229, 4.166398945e-2, -1.385592712e-3, 2.319438492e-5)))


@njit(inline="always")
def cosine(shift: Any, two_phi: Any, gain: Any) -> Any:
    """gain · G."""
    return -gain * sine(two_phi + shift) * sine(shift)  # Eq. 7


@njit(**UNCOUNTED)
def evaluate(shifts: np.ndarray, two_phi: Any, table: np.ndarray, scratch: np.ndarray) -> None:
    """G of each, in place. `scratch` has room for 3 × `LOOK_UPS` numbers."""
    if len(table) > 1:
        for first in range(0, len(shifts), LOOK_UPS):
            _look_up(shifts[first : first + LOOK_UPS], table, scratch)
        return
    # Eq. 7 has the period π, so one reduction serves both its sines, and no sign is left over.
    odd, even = -sine(two_phi), -sine(two_phi + f32(math.pi / 2))
    scaled = odd * COSINE[0], odd * COSINE[1], odd * COSINE[2], odd * COSINE[3]
    for j in range(len(shifts)):
        turns = np.floor(shifts[j] * f32(1 / math.pi) + f32(0.5))
        rest = shifts[j] - turns * f32(3.140625) - turns * f32(math.pi - 3.140625)
        square = rest * rest
        sin = rest + rest * square * _cubic(SINE, square)
        shifts[j] = sin * (odd + square * _cubic(scaled, square) + even * sin)


@njit(inline="always")
def _cubic(factors: Any, x: Any) -> Any:
    return factors[0] + x * (factors[1] + x * (factors[2] + x * factors[3]))


@njit(inline="always")
def _row_of(shift: Any) -> Any:
    pattern = f32(abs(shift) + f32(FINEST)).view(np.uint32)
    segment: Any = min(np.uint32(pattern - FINEST_BITS) >> SEGMENT_SHIFT, LAST_SEGMENT)
    return np.uint32(2 * segment + (shift < 0))


@njit(**UNCOUNTED)
def _look_up(shifts: np.ndarray, table: np.ndarray, scratch: np.ndarray) -> None:
    """Only the middle pass cannot use SIMD, and it moves a whole row in one load."""
    rows, lines = scratch[:LOOK_UPS].view(np.uint32), scratch[LOOK_UPS : 3 * LOOK_UPS]
    whole_rows, whole_lines = table.view(np.uint64), lines.view(np.uint64)
    for j in range(len(shifts)):
        rows[j] = _row_of(shifts[j])
    for j in range(len(shifts)):
        whole_lines[j] = whole_rows[rows[j], 0]
    for j in range(len(shifts)):
        shifts[j] = lines[2 * j] + lines[2 * j + 1] * shifts[j]
