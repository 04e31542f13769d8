"""The fit to a raw trace, whose sign, offset, units and timing are the scope's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from rc_rl.calibrate.fit import Fit, fit, misfit
from rc_rl.calibrate.latency import Match
from rc_rl.calibrate.stretches import Stretch
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.reservoirs import Alignment, Reservoir


def fit_to_a_trace(
    part: Part[Reservoir], fixed: Sequence[str], stretches: Sequence[Stretch], match: Match
) -> tuple[Fit, Alignment, Callable[[Stretch], Stretch]]:
    """Return the loop, the alignment, and what turns a stretch of the trace into one of that loop.

    The loop has β = 1, unless β or κ is fixed. Then the trace is taken to be in the units of x.
    """
    if "sample_phase" in fixed:
        raise UserError("reservoir.sample_phase follows from the trace's latency. Leave it out.")
    found, gain = _with_its_sign(part, fixed, stretches)
    offset, loop, errors = gain * found.offset, found.settings, dict(found.errors)
    if "beta" in errors and "kappa" in errors:
        gain, loop = gain / loop.beta, replace(loop, beta=1.0, kappa=loop.kappa * loop.beta)
        relative = errors.pop("beta") / found.settings.beta
        errors["kappa"] = errors["kappa"] * found.settings.beta + abs(loop.kappa) * relative
        found = found._replace(units=found.units | {"kappa": 1.0})

    rate, fitted_phase = match.samples_per_node, loop.sample_phase
    # The last sample of each node; or if those move about, a time with a sample on either side.
    phase = 1 - (1 - fitted_phase) % (1 / rate) if rate.is_integer() else max(1 - 1 / rate, 0.5)
    alignment = Alignment(rate, match.place / rate - fitted_phase, phase, offset, gain)

    def of_that_loop(stretch: Stretch) -> Stretch:
        samples = gain * (stretch.samples - offset)
        return stretch._replace(samples=samples, offset=stretch.offset + fitted_phase - phase)

    return Fit(replace(loop, sample_phase=phase), errors, 0.0, found.units), alignment, of_that_loop


def _with_its_sign(
    part: Part[Reservoir], fixed: Sequence[str], stretches: Sequence[Stretch]
) -> tuple[Fit, float]:
    """Return the fit to the trace times a sign, and that sign."""
    found = fit(part, fixed, stretches, is_raw=True)
    loop = found.settings
    if loop.kind == "electro_optic" and loop.tau_high and not {"kappa", "phi"} & set(fixed):
        # Upside down, this loop is exactly the one with −κ and φ + π/2. So κ is taken as positive.
        if loop.kappa >= 0:
            return found, 1.0
        upright = replace(loop, kappa=-loop.kappa, phi=loop.phi + math.pi / 2)
        return found._replace(settings=upright, offset=-found.offset), -1.0
    inverted = [each._replace(samples=-each.samples) for each in stretches]
    other = fit(part, fixed, inverted, is_raw=True)
    spreads = [
        misfit(part.component, [each.settings], own).std()
        for each, own in ((found, stretches), (other, inverted))
    ]
    return (found, 1.0) if spreads[0] <= spreads[1] else (other, -1.0)
