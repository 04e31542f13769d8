"""One mask period of a delay equation, such as Eqs. 1–2 and 7–8 of Kanno & Uchida.

With f = β F(κ x(t−τ) + g u + φ) + ξ, the linear part has the poles 1/τ_L and 1/τ_H, so

    x = τ_H / (τ_H − τ_L) · (low − high),

where `low` and `high` are first-order low-passes of f. With no high-pass, `high` stays 0. Each is
advanced exactly for an f that is linear over a sub-step: second order, and stable at any step.

The kernels work with G(d) = F(φ + d) − F(φ), which keeps small signals exact in float32. For cos²
that is −sin(2φ + d) sin d. Any other node comes as a table of straight segments. Their ends are
evenly spaced within each octave of |d| + `FINEST`, so the bits of that float give the segment, and
one table serves a drive of any size. A segment of NaN marks where the node has no value.

The cost is O(nodes · substeps) per agent and period.
"""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

FINEST, OCTAVES, PER_OCTAVE = 2.0**-6, 16, 256
LAST_SEGMENT = OCTAVES * PER_OCTAVE  # on each side; it takes all of |d| beyond 1,024
FINEST_BITS, SEGMENT_SHIFT = 0x3C80_0000, 15  # a float32 has 23 − 8 bits within one segment
# ξ gives the high-pass a part of its own, which needs a second stream. If the filters' rates are
# this far apart, that part is under 0.1% of the noise's variance, and is left out.
SEPARATION, OWN_NOISE_KEY = 1000, 0x5555_5555


class Coefficients(NamedTuple, Generic[T]):
    """The columns of the kernel's `coefficients`; `rc_rl.reservoirs.scheme` computes them."""

    mu: T
    bias: T
    dac_step: T  # 0 for an exact drive
    dac_range: T
    kappa: T
    two_phi: T
    gain: T  # β τ_H / (τ_H − τ_L)
    low_rate: T  # 1 − exp(−h/τ_L)
    low_slope: T  # the weight of f(start) − f(end); 0 holds f at its end value
    high_rate: T
    high_slope: T
    low_noise: T  # these three are the Cholesky factor of ξ's effect over one sub-step
    shared_noise: T
    high_noise: T
    drive_gain: T  # g
    phase_shift: T  # how far φ has drifted
    level: T  # the part of f that is not gain · G; the filters of a new loop are 0
