"""From one agent's physical parameters to its integration scheme. See docs/model.md."""

import math

from rc_rl.errors import UserError
from rc_rl.kernels.reservoir import Coefficients
from rc_rl.reservoirs.delay.accuracy import SETTLED, Gains, substeps_needed, worst_gains
from rc_rl.reservoirs.delay.settings import MAX_SUBSTEPS, DelaySettings
from rc_rl.reservoirs.drive import converter_step


def substeps(loop: DelaySettings) -> int:
    """Sub-steps per node: the user's, or as few as keep the node states within 0.5%."""
    _check(loop)
    most = min(MAX_SUBSTEPS, (2**30 - 1) // max(loop.nodes, loop.delay))
    if loop.substeps:
        if loop.substeps <= most:
            return loop.substeps
        raise UserError(
            f"reservoir.substeps={loop.substeps} is too many for this loop; use at most {most}."
        )
    gains = worst_gains(loop)
    if (count := substeps_needed(loop, gains)) <= most:
        return count
    if gains.greatest > 1 and substeps_needed(loop, Gains(1, 1, gains.curvature)) <= most:
        raise UserError(
            f"{loop.gain_keys} gives a loop gain of {gains.greatest:g}, far past the onset of "
            f"oscillation near 1, and would need {count:,} sub-steps per node. Lower it, or set "
            "reservoir.substeps."
        )
    raise UserError(
        f"reservoir.theta={loop.theta:g} needs {count:,} sub-steps per node with this loop, which "
        "is too many. Shorten it, or lengthen reservoir.tau_low."
    )


def _check(loop: DelaySettings) -> None:
    if loop.tau_high and loop.tau_high < max(2 * loop.tau_low, loop.theta):
        raise UserError(
            f"reservoir.tau_high={loop.tau_high:g} must be at least reservoir.theta="
            f"{loop.theta:g} and twice reservoir.tau_low={loop.tau_low:g}; all are in seconds."
        )
    if loop.drift_rate and loop.drift == "sine" and not loop.drift_limit:
        raise UserError("reservoir.drift=sine needs its amplitude. Give reservoir.drift_limit.")


def _pole_gain(loop: DelaySettings) -> float:
    return loop.tau_high / (loop.tau_high - loop.tau_low) if loop.tau_high else 1.0


def coefficients(loop: DelaySettings, inputs: int) -> Coefficients[float]:
    """The constants of the reservoir kernel."""
    step = loop.theta / substeps(loop)
    low, high = step / loop.tau_low, step / (loop.tau_high or math.inf)
    low_rate, high_rate = -math.expm1(-low), -math.expm1(-high)
    ramp, pole_gain = low <= SETTLED, _pole_gain(loop)

    # One white noise drives both filters. These are the exact (co)variances that it adds to
    # them in a sub-step, scaled so that x has the stationary deviation `noise` in open loop.
    power = (loop.noise * pole_gain) ** 2 * (low + high) / low**2
    low_variance = power * low * -math.expm1(-2 * low)
    high_variance = power * high * -math.expm1(-2 * high)
    covariance = power * 2 * low * high / (low + high) * -math.expm1(-low - high)
    shared_noise = covariance / math.sqrt(low_variance) if low_variance else 0.0

    dac_range = loop.dac_limit(inputs)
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
        drive_gain=loop.drive_gain,
        phase_shift=0.0,
        level=0.0 if loop.tau_high else loop.beta * loop.node(loop.phi).value,
    )


def change_per_unit(loop: DelaySettings) -> Coefficients[float]:
    """What `coefficients` gain when the drifting parameter grows by 1. They are linear in each."""
    gain = _pole_gain(loop)
    changes = {
        "phi": {"phase_shift": 1.0},
        "kappa": {"kappa": 1.0},
        "beta": {"gain": gain, "level": gain * loop.node(loop.phi).value},
    }
    return Coefficients(**dict.fromkeys(Coefficients._fields, 0.0) | changes[loop.drift_of])


def _ramp_weight(step: float) -> float:
    """∫₀¹ step · e^(−step · s) · s ds: how much of f(start) − f(end) a low-pass keeps."""
    return step / 2 if step < 1e-6 else -math.expm1(-step) / step - math.exp(-step)
