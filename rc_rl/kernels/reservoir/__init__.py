"""One mask period of a delay loop, such as Eqs. 1–2 and 7–8 of Kanno & Uchida.

With f = β F(κ x(t−τ) + g u + φ) + ξ, the linear part has the poles 1/τ_L and 1/τ_H, so

    x = τ_H / (τ_H − τ_L) · (low − high),

where `low` and `high` are first-order low-passes of f. With no high-pass, `high` stays 0.

x is kept at p points of each node interval. If the delay is a whole number of intervals, f is known
at the same points. If not, the delayed x there is a weighted sum over the points of two intervals,
as is a sample that is taken before an interval's end. The rest is linear, and the caller
gives it as one matrix:

    (push_low, push_high, x at the points) = matrix · (low, high, f at the points, normal numbers)
    low ← (1 − low_rate) low + push_low,   and high likewise

The kernels work with G(d) = F(φ + d) − F(φ), which keeps small signals exact in float32. For cos²
that is sin d · (slope cos d + bend sin d). Any other node comes as a table of straight segments,
whose ends are the `KNOTS`. One table serves a drive of any size, and a segment of NaN marks where
the node has no value.

A period costs p evaluations of the node and O(p²) products for each node.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

FILTERS = 2  # the matrix's first rows and columns belong to low and high
PAIR_SPACING = 2**55  # between the counters of one interval's pairs of normal numbers

# The knots are evenly spaced within each octave of |d| + FINEST. So the fast kernels read the
# number of a segment from the leading bits of that float, and need no search.
FINEST, OCTAVES, PER_OCTAVE = 2.0**-6, 16, 256
FINEST_BITS, SEGMENT_SHIFT = 0x3C80_0000, 15  # a float32 has 23 − 8 bits within one segment
LAST_SEGMENT = OCTAVES * PER_OCTAVE  # on each side; it takes all of |d| beyond 1,024
_OCTAVE, _PLACE = np.divmod(np.arange(LAST_SEGMENT + 1), PER_OCTAVE)
KNOTS = FINEST * (2.0**_OCTAVE * (1 + _PLACE / PER_OCTAVE) - 1)


class Coefficients(NamedTuple, Generic[T]):
    """The columns of the kernel's `coefficients`. `reservoirs/delay/scheme.py` computes them."""

    mu: T
    bias: T
    dac_step: T  # 0 for an exact drive
    dac_range: T
    drive_gain: T  # g
    phase_shift: T  # how far φ has drifted
    kappa: T
    slope: T  # −sin 2φ
    bend: T  # −cos 2φ
    gain: T  # β τ_H / (τ_H − τ_L)
    level: T  # the part of f that is not gain · G; the filters of a new loop are 0
    low_rate: T  # 1 − exp(−θ/τ_L)
    high_rate: T
    noise: T  # the deviation of the normal numbers
    normals: T  # how many of them an interval takes; at most p + 1


COLUMN = Coefficients(*range(len(Coefficients._fields)))
