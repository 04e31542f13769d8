"""From one agent's physical parameters to its integration scheme. See docs/model.md."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rc_rl.errors import UserError
from rc_rl.kernels.reservoir import Coefficients

if TYPE_CHECKING:
    from rc_rl.reservoirs.electro_optic import LoopSettings

MAX_SUBSTEPS = 4096
ERROR_BUDGET = 0.004  # for the error model; the promise is 0.5%
SETTLED = 8  # over a sub-step longer than this many τ_L, f is a plateau and not a ramp


def substeps(loop: "LoopSettings") -> int:
    """Sub-steps per node: the user's, or as few as keep the node states within 0.5%."""
    if loop.tau_high < max(2 * loop.tau_low, loop.theta):
        raise UserError(
            f"reservoir.tau_high={loop.tau_high:g} must be at least reservoir.theta="
            f"{loop.theta:g} and twice reservoir.tau_low={loop.tau_low:g}; all are in seconds."
        )
    count = loop.substeps or _substeps_for_accuracy(loop)
    most = min(MAX_SUBSTEPS, (2**30 - 1) // max(loop.nodes, loop.delay))
    if count <= most:
        return count
    if loop.substeps:
        raise UserError(
            f"reservoir.substeps={count} is too many for this loop; use at most {most}."
        )
    gain = abs(loop.kappa) * loop.beta
    if gain > 1 and _substeps_for_accuracy(replace(loop, kappa=1 / loop.beta)) <= most:
        raise UserError(
            f"reservoir.kappa × reservoir.beta is {gain:g}, far past the onset of oscillation near "
            f"1, and would need {count:,} sub-steps per node. Lower them, or set "
            "reservoir.substeps."
        )
    raise UserError(
        f"reservoir.theta={loop.theta:g} needs {count:,} sub-steps per node with this loop, which "
        "is too many. Shorten it, or lengthen reservoir.tau_low."
    )


def _substeps_for_accuracy(loop: "LoopSettings") -> int:
    if loop.kappa * loop.beta == 0:
        return 1  # f is constant over each node, so one step is exact
    width, error = loop.theta / loop.tau_low, _plateau_error(loop)
    if loop.noise == 0 and width > SETTLED and error < ERROR_BUDGET:
        return 1
    # Interpolating f adds h²/6 to the τ_L² by which each trip round the loop spreads an edge.
    # Noise must also meet the low-pass on each trip, or the loop would amplify it too much.
    longest = math.sqrt(ERROR_BUDGET / (0.12 * error + 1e-12))
    return math.ceil(width / min(longest, 2 if loop.noise > 0 else 4))


def _plateau_error(loop: "LoopSettings") -> float:
    """A bound on the relative error of treating f as flat over each node.

    The terms are derived; their factors are an envelope of measured errors, which
    `benchmarks/accuracy.py` checks on random parameters.
    """
    gain = abs(loop.kappa) * loop.beta
    width, droop = loop.theta / loop.tau_low, loop.theta / loop.tau_high
    # A Poisson(θ/τ_L) number of trips fits in a node; longer echoes are still on their way.
    margin = max(1 - gain * _slope(loop), 0)
    unsettled = 1.5 * math.exp(-width * margin)
    # The high-pass integrates the edges too: they average out, unless cos² is curved at φ.
    edges = 2.8 / math.sqrt(min(loop.nodes, 1 / droop)) + 0.7 * abs(math.cos(2 * loop.phi))
    # It also tilts each plateau, and the loop amplifies the tilt.
    tilt = 0.2 * droop * (1 + 10 * droop + 0.13 / max(margin, 0.01))
    return gain * min(unsettled + edges / width + tilt, max(gain, 1))


def _slope(loop: "LoopSettings") -> float:
    """A bound on the r.m.s. slope of cos² along a signal's path, whatever the input.

    A random bias spreads the nodes over the modulator's curve. That helps only if the signal
    meets many different nodes before it returns to its own.
    """
    nodes_met = loop.nodes // math.gcd(loop.nodes, loop.delay)
    if loop.mask != "uniform" or loop.mask_file or nodes_met < 100 or (loop.dac_bits or 8) < 4:
        return 1.0
    coherence = abs(math.cos(4 * loop.phi) * np.sinc(loop.mu * loop.bias))
    return math.sqrt((1 + coherence) / 2)


def converter_step(bits: int | None, limit: float) -> float:
    """The spacing of 2^bits levels from −limit to limit, or 0 for no converter."""
    return 2 * limit / (2**bits - 1) if bits else 0.0


def dac_limit(loop: "LoopSettings", inputs: int) -> float:
    return loop.dac_range or loop.mu * (inputs + abs(loop.bias))


def coefficients(loop: "LoopSettings", inputs: int) -> Coefficients[float]:
    """The constants of the reservoir kernel."""
    step = loop.theta / substeps(loop)
    low, high = step / loop.tau_low, step / loop.tau_high
    low_rate, high_rate = -math.expm1(-low), -math.expm1(-high)
    ramp = low <= SETTLED
    pole_gain = loop.tau_high / (loop.tau_high - loop.tau_low)

    # One white noise drives both filters. These are the exact (co)variances that it adds to
    # them in a sub-step, scaled so that x has the stationary deviation `noise` in open loop.
    power = (loop.noise * pole_gain) ** 2 * (low + high) / low**2
    low_variance = power * low * -math.expm1(-2 * low)
    high_variance = power * high * -math.expm1(-2 * high)
    covariance = power * 2 * low * high / (low + high) * -math.expm1(-low - high)
    shared_noise = covariance / math.sqrt(low_variance) if low_variance else 0.0

    dac_range = dac_limit(loop, inputs)
    return Coefficients(
        mu=loop.mu,
        bias=loop.bias,
        dac_step=converter_step(loop.dac_bits, dac_range),
        dac_range=dac_range,
        kappa=loop.kappa,
        two_phi=math.remainder(2 * loop.phi, math.tau),
        gain=loop.beta * pole_gain,
        low_rate=low_rate,
        low_slope=_ramp_weight(low) if ramp else 0.0,
        high_rate=high_rate,
        high_slope=_ramp_weight(high) if ramp else 0.0,
        low_noise=math.sqrt(low_variance),
        shared_noise=shared_noise,
        high_noise=math.sqrt(max(high_variance - shared_noise**2, 0)),
    )


def _ramp_weight(step: float) -> float:
    """∫₀¹ step · e^(−step · s) · s ds: how much of f(start) − f(end) a low-pass keeps."""
    return step / 2 if step < 1e-6 else -math.expm1(-step) / step - math.exp(-step)
