"""From one agent's physical parameters to the constants of the reservoir kernel."""

import math

from rc_rl.errors import UserError
from rc_rl.kernels.reservoir import Coefficients
from rc_rl.reservoirs.delay.accuracy import points_needed
from rc_rl.reservoirs.delay.integrator import SETTLED, Integrator
from rc_rl.reservoirs.delay.settings import MAX_POINTS, DelaySettings
from rc_rl.reservoirs.drive import converter_step

MAX_UNIFORM = 64  # sub-steps; more would converge to what Gauss points give sooner
MAX_WIDTH = 20_000  # θ/τ_L, which takes all of MAX_POINTS


def integrator(loop: DelaySettings) -> Integrator:
    """Return the user's, or the one with as few points as keep the node states within 0.5%."""
    _check(loop)
    low, high = loop.theta / loop.tau_low, loop.theta / (loop.tau_high or math.inf)
    if loop.substeps == 1 and low > SETTLED:
        return Integrator(1, low, high)
    if loop.substeps and (loop.substeps <= MAX_UNIFORM or low > MAX_WIDTH):
        return Integrator(min(loop.substeps, MAX_UNIFORM) + 1, low, high, is_uniform=True)
    count = converged_points(loop) if loop.substeps else loop.points or points_needed(loop)
    if count > 1 and low > MAX_WIDTH:
        raise UserError(
            f"reservoir.theta={loop.theta:g} needs too many points with this loop, since it is "
            f"over {MAX_WIDTH:,} times reservoir.tau_low. Shorten it, or lengthen that."
        )
    return Integrator(min(count, MAX_POINTS), low, high)


def converged_points(loop: DelaySettings) -> int:
    """Return enough points to leave no error worth the name, anywhere in an interval."""
    return min(math.ceil(8 + 3 * math.sqrt(loop.theta / loop.tau_low)), MAX_POINTS)


def uniform_substeps(loop: DelaySettings) -> int:
    """Return the equal sub-steps with which a plain solver gives the same node states."""
    solver = integrator(loop)
    if solver.is_uniform or solver.points == 1:
        return max(solver.points - 1, 1)
    return math.ceil(8 * solver.low + 2)


def _check(loop: DelaySettings) -> None:
    loop.check_sizes()
    if loop.tau_high and loop.tau_high < max(2 * loop.tau_low, loop.theta):
        raise UserError(
            f"reservoir.tau_high={loop.tau_high:g} must be at least reservoir.theta="
            f"{loop.theta:g} and twice reservoir.tau_low={loop.tau_low:g}; all are in seconds."
        )
    if not loop.is_on_the_grid and (loop.substeps or loop.points == 1):
        raise UserError(
            "reservoir.substeps and reservoir.points=1 need a whole reservoir.delay_nodes and "
            "reservoir.sample_phase=1. Leave them null."
        )
    if not loop.is_on_the_grid and not loop.points and points_needed(loop) > MAX_POINTS:
        raise UserError(
            f"reservoir.theta={loop.theta:g} needs too many points with this delay or sampling "
            "phase. Shorten it, or use a whole reservoir.delay_nodes and reservoir.sample_phase=1."
        )
    loop.check_drift()


def _pole_gain(loop: DelaySettings) -> float:
    return loop.tau_high / (loop.tau_high - loop.tau_low) if loop.tau_high else 1.0


def coefficients(loop: DelaySettings, solver: Integrator, inputs: int) -> Coefficients[float]:
    dac_range, node = loop.dac_limit(inputs), loop.node(loop.phi)
    return Coefficients(
        mu=loop.mu,
        bias=loop.bias,
        dac_step=converter_step(loop.dac_bits, dac_range),
        dac_range=dac_range,
        drive_gain=loop.drive_gain / node.unit,
        phase_shift=0.0,
        kappa=loop.kappa / node.unit,
        slope=-math.sin(2 * loop.phi),
        bend=-math.cos(2 * loop.phi),
        gain=loop.beta * _pole_gain(loop),
        level=0.0 if loop.tau_high else loop.beta * node.value,
        low_rate=-math.expm1(-solver.low),
        high_rate=-math.expm1(-solver.high),
        noise=loop.noise,
        normals=solver.normals if loop.noise else 0,
    )


def change_per_unit(loop: DelaySettings, parameter: str) -> Coefficients[float]:
    """Return what `coefficients` gain when a `parameter` grows by 1."""
    gain, node = _pole_gain(loop), loop.node(loop.phi)
    changes = {
        "phi": {"phase_shift": 1 / node.unit},
        "kappa": {"kappa": 1 / node.unit},
        "beta": {"gain": gain, "level": gain * node.value},
        "drive_gain": {"drive_gain": 1 / node.unit},
    }
    return Coefficients(**dict.fromkeys(Coefficients._fields, 0.0) | changes[parameter])
