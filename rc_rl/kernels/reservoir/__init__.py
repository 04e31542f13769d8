"""One mask period of the delay equation, Eqs. 1–2 and 7–8 of Kanno & Uchida.

With f = β cos²(κ x(t−τ) + πu/4 + φ) + ξ, the linear part has the poles 1/τ_L and 1/τ_H, so

    x = τ_H / (τ_H − τ_L) · (low − high),

where `low` and `high` are first-order low-passes of f. Each is advanced exactly for an f that
is linear over a sub-step: second order, and stable at any step. The filters hold their
distance from rest, which keeps small signals exact in float32:

    cos²(φ + d) − cos²φ = −sin(2φ + d) sin d.

The cost is O(nodes · substeps) per agent and period.
"""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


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
