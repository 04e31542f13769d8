"""The error model: how many points per node keep the node states within 0.5%.

Its factors are an envelope of measured errors, which `benchmarks/accuracy.py` checks.
"""

import math
from typing import NamedTuple

import numpy as np

from rc_rl.reservoirs.delay.integrator import SETTLED
from rc_rl.reservoirs.delay.settings import DelaySettings

ERROR_BUDGET = 0.004  # the promise is 0.5%
USUAL_INPUTS = 4  # a node is judged over the range that so many inputs of ±1 would reach
STEEP = 4  # no stable loop has more gain for long, however steep its node is in places


class Gains(NamedTuple):
    """Of a small signal, on one trip round the loop."""

    greatest: float
    typical: float  # a bound on the r.m.s. along a signal's path
    curvature: float  # `Node.curvature`


def points_needed(loop: DelaySettings) -> int:
    gains, width = worst_gains(loop), loop.theta / loop.tau_low
    if not loop.is_on_the_grid:
        return _points_off_the_grid(loop, gains)
    if gains.greatest == 0:
        return 1  # f is constant over each node, so one point is exact
    if loop.noise == 0 and width > SETTLED and _plateau_error(loop, gains) < ERROR_BUDGET:
        return 1
    # An edge comes back after each trip, about τ_L later, and a strong high-pass tilts it further.
    droop = loop.theta / (loop.tau_high or math.inf)
    per_root = 0.9 + 0.7 * min(gains.typical, STEEP) + 0.35 * math.sqrt(droop)
    return math.ceil(1.5 + per_root * math.sqrt(width))


def _points_off_the_grid(loop: DelaySettings, gains: Gains) -> int:
    """x must now be right all through an interval, and not only at its end."""
    width = loop.theta / loop.tau_low
    smooth = 2.5 + (1.9 + 0.5 * min(gains.greatest, STEEP)) * math.sqrt(width)
    # An echo of each edge puts a kink within the interval, which a polynomial follows only slowly.
    per_width = 2.4 if loop.sample_phase == 1 else 3.6  # an earlier sample may lie beside one
    kinked = 3 + per_width * math.sqrt(min(gains.greatest, STEEP)) * width**0.75
    return math.ceil(max(smooth, kinked if loop.delay % 1 else 0))


def _plateau_error(loop: DelaySettings, gains: Gains) -> float:
    """A bound on the relative error of treating f as flat over each node."""
    # A Poisson(θ/τ_L) number of trips fits in a node; longer echoes are still on their way.
    width, margin = loop.theta / loop.tau_low, max(1 - gains.typical, 0)
    error = 1.5 * math.exp(-width * margin)
    if loop.tau_high:
        # The high-pass integrates the edges too: they average out, unless F is curved at φ.
        droop = loop.theta / loop.tau_high
        error += (2.8 / math.sqrt(min(loop.nodes, 1 / droop)) + 0.7 * gains.curvature) / width
        # It also tilts each plateau, and the loop amplifies the tilt.
        error += 0.2 * droop * (1 + 10 * droop + 0.13 / max(margin, 0.01))
    return gains.greatest * min(error, max(gains.greatest, 1))


def worst_gains(loop: DelaySettings) -> Gains:
    """Over all that drift and variation can reach. With no limit, that is the edge of stability."""
    kappa, beta, phis, limit = abs(loop.kappa), loop.beta, np.array([loop.phi]), loop.drift_limit
    shares = np.linspace(0 if loop.drift == "ramp" else -1, 1, 9) * np.sign(loop.drift_rate)
    drifting = loop.drift_of if loop.drift_rate else None
    if drifting == "phi":
        phis = loop.phi + shares * (limit or math.pi * loop.node(loop.phi).unit)
    elif drifting == "kappa" and limit:
        kappa = float(np.abs(loop.kappa + shares * limit).max())
    elif drifting == "beta" and limit:
        beta = float(np.abs(beta + shares * limit).max())

    feedback = (kappa + loop.vary.kappa) * (beta + loop.vary.beta)
    phis = np.unique(phis[:, None] + loop.vary.phi * np.array([-1, 0, 1]))
    worst = Gains(*np.max([_gains(loop, feedback, phi) for phi in phis.tolist()], axis=0).tolist())
    if drifting in ("kappa", "beta") and not limit:
        return Gains(max(worst.greatest, 1), 1, worst.curvature)
    return worst


def _gains(loop: DelaySettings, feedback: float, phi: float) -> Gains:
    """`feedback` is |κβ|."""
    node, drive_gain = loop.node(phi), loop.drive_gain + loop.vary.drive_gain
    reach = drive_gain * loop.mu * (USUAL_INPUTS + abs(loop.bias)) + 1e-6 * node.unit
    idle = 0 if loop.tau_high else abs(np.nan_to_num(node.value))
    reach += 2 * feedback * (node.swing(reach) + idle)
    greatest = feedback * node.steepest(reach)
    if greatest > STEEP:
        greatest = max(STEEP, feedback * node.steepest(1e-6 * node.unit))
    typical = greatest
    # Each node has its own bias, so they sit at different slopes of F. That helps only if a
    # signal meets many different nodes before it returns to its own.
    nodes_met = loop.nodes // math.gcd(loop.nodes, loop.echo_nodes)
    is_spread = loop.mask == "uniform" and not loop.mask_file and (loop.dac_bits or 8) >= 4
    if is_spread and nodes_met >= 100:
        typical = feedback * node.mean_slope(reach, loop.drive_gain * loop.mu * abs(loop.bias))
    return Gains(greatest, typical, node.curvature(reach))
