"""The laser as a researcher would integrate it: by a scalar Numba loop, or with JiTCDDE.

Time is in ns, E in units of √I_d, and N in units of its threshold.
"""

import contextlib
import math
import tempfile
import time
import warnings
from typing import NamedTuple

import numpy as np
from numba import njit

from rc_rl.reservoirs.laser import Laser


class Constants(NamedTuple):
    theta: float
    delay: float
    gain: float
    transparency: float
    saturation: float
    loss: float
    alpha: float
    detuning: float
    feedback: float
    injection: float
    pump: float
    decay: float
    depletion: float
    first_field: float


def constants(laser: Laser) -> Constants:
    threshold, unit = laser.threshold_density, laser.injected_intensity
    return Constants(
        theta=laser.theta * 1e9,
        delay=(laser.nodes + 1) * laser.theta * 1e9,
        gain=laser.gain * threshold / 1e9,
        transparency=laser.transparency / threshold,
        saturation=laser.saturation * unit,
        loss=1e-9 / laser.photon_lifetime,
        alpha=laser.alpha,
        detuning=math.tau * laser.detuning / 1e9,
        feedback=laser.feedback / 1e9,
        injection=laser.injection / 1e9,
        pump=laser.pump,
        decay=1e-9 / laser.carrier_lifetime,
        depletion=unit / threshold,
        first_field=laser.start()["E"].real / math.sqrt(unit),
    )


@njit(fastmath=True, inline="always")
def _rates(
    c: Constants, field: complex, carriers: float, outside: complex
) -> tuple[complex, float]:
    intensity = field.real**2 + field.imag**2
    gain = c.gain * (carriers - c.transparency) / (1 + c.saturation * intensity)
    net = 0.5 * (gain - c.loss)
    change = complex(net, c.alpha * net - c.detuning) * field + outside
    return change, c.decay * (c.pump - carriers) - c.depletion * gain * intensity


@njit(fastmath=True, error_model="numpy")
def scalar_states(c: Constants, levels: np.ndarray, steps: int, is_heun: bool) -> np.ndarray:
    """Return one laser's node states, by Heun's rule or the classical Runge–Kutta one."""
    h, size = c.theta / steps, round(c.delay / c.theta) * steps
    starts = np.full(size, complex(c.first_field))
    middles, field, carriers, at = starts.copy(), starts[0], 1.0, 0
    states = np.empty(len(levels))
    for node, level in enumerate(levels):
        injected = c.injection * np.exp(1j * math.pi * level)
        for _ in range(steps):
            after = at + 1 if at + 1 < size else 0
            e1, n1 = _rates(c, field, carriers, c.feedback * starts[at] + injected)
            last, starts[at] = c.feedback * starts[after] + injected, field
            if is_heun:
                e2, n2 = _rates(c, field + h * e1, carriers + h * n1, last)
                field, carriers = field + h / 2 * (e1 + e2), carriers + h / 2 * (n1 + n2)
            else:
                middle = c.feedback * middles[at] + injected
                e2, n2 = _rates(c, field + h / 2 * e1, carriers + h / 2 * n1, middle)
                e3, n3 = _rates(c, field + h / 2 * e2, carriers + h / 2 * n2, middle)
                e4, n4 = _rates(c, field + h * e3, carriers + h * n3, last)
                middles[at] = field + h / 24 * (5 * e1 + 4 * (e2 + e3) - e4)
                field += h / 6 * (e1 + 2 * (e2 + e3) + e4)
                carriers += h / 6 * (n1 + 2 * (n2 + n3) + n4)
            at = after
        states[node] = field.real**2 + field.imag**2
    return states


def jitcdde_states(c: Constants, levels: np.ndarray, tolerance: float) -> tuple[np.ndarray, float]:
    """Return one laser's node states, and the seconds taken after compiling."""
    import symengine
    from jitcdde import jitcdde, t, y

    injected = symengine.symbols("real imaginary")
    intensity = y(0) ** 2 + y(1) ** 2
    gain = c.gain * (y(2) - c.transparency) / (1 + c.saturation * intensity)
    net = (gain - c.loss) / 2
    turning = c.alpha * net - c.detuning
    equations = [
        net * y(0) - turning * y(1) + c.feedback * y(0, t - c.delay) + injected[0],
        net * y(1) + turning * y(0) + c.feedback * y(1, t - c.delay) + injected[1],
        c.decay * (c.pump - y(2)) - c.depletion * gain * intensity,
    ]
    with warnings.catch_warnings(action="ignore"):
        solver = jitcdde(equations, control_pars=injected, max_delay=c.delay, verbose=False)
        with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty):
            solver.compile_C()  # its setuptools would otherwise read our pyproject.toml
        solver.constant_past([c.first_field, 0, 1])
        solver.set_parameters(0.0, 0.0)
        limits = {"max_step": c.theta, "first_step": c.theta / 8, "min_step": 1e-14}
        solver.set_integration_parameters(atol=tolerance / 10, rtol=tolerance, **limits)
        solver.initial_discontinuities_handled = True
        states, began = [], time.perf_counter()
        for node, own in enumerate(c.injection * np.exp(1j * math.pi * levels)):
            solver.set_parameters(own.real, own.imag)
            end = (node + 1) * c.theta
            real, imaginary, _ = solver.integrate(end)
            states.append(real**2 + imaginary**2)
            if solver.t > end:  # its last step has gone into the next node, with this one's level
                solver.DDE.truncate(end)
    return np.array(states), time.perf_counter() - began
