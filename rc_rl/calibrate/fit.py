"""Least squares on the difference between a recording and the loop that is given its levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.stats import qmc

from rc_rl.calibrate.delays import likely_delays
from rc_rl.calibrate.stretches import Stretch, size
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.kernels.reservoir import COLUMN
from rc_rl.reservoirs import Reservoir

ROUGH_POINTS, FINE_POINTS = 6, 14  # fixed, so that the misfit is smooth in the parameters
ROUGH_SAMPLES, STARTS, STARTS_FOLLOWED = 6000, 128, 3
NUDGE = 1e-3  # for the derivatives; the kernel's float32 allows no less
WIDEST = 48  # θ/τ_L; beyond it every node has settled, and the samples show no τ_L
POSITIVE = ("tau_low", "tau_high", "beta", "eta", "drive_gain")  # fitted by their logarithms


class Fit(NamedTuple):
    settings: Any  # the loop's, with the fitted values
    errors: dict[str, float]  # the standard error of each fitted one, if the misfit were noise
    offset: float  # of the samples from the loop's x
    units: dict[str, float]  # see `_units`


def simulate(component: Any, loops: Sequence[Any], stretch: Stretch) -> np.ndarray:
    """Return [loops, samples]: the whole stretch is played as one long period, whose mask it is.

    The loops are built with no drive, so that no trial of the fit is refused for its reach.
    """
    levels = torch.tensor(stretch.levels).ravel()
    bare: dict[str, Any] = {"nodes": len(levels), "mu": 0.0, "bias": 0.0}
    bare |= {"noise": 0.0, "detection_noise": 0.0, "drift_rate": 0.0}
    bare |= dict.fromkeys(("mask_file", "dac_bits", "adc_bits"))
    configs = [replace(loop, delay_nodes=loop.delay, **bare) for loop in loops]
    reservoir = component([0] * len(loops), 1, configs=configs)
    reservoir.mask_rows[:, 0], reservoir.coefficients[:, COLUMN.mu] = levels, 1
    always = torch.ones(len(loops), dtype=torch.bool)
    states = reservoir.step(torch.ones(len(loops), 1), always, always)
    return states[:, stretch.samples[: stretch.skipped].size :].double().numpy()


def misfit(component: Any, loops: Sequence[Any], stretches: Sequence[Stretch]) -> np.ndarray:
    """[loops, samples]: recorded less simulated."""
    return np.concatenate(
        [s.samples[s.skipped :].ravel() - simulate(component, loops, s) for s in stretches], 1
    )


@dataclass
class _Problem:
    """A point has a value for each of `names`, in its `units`, or the logarithm of that."""

    component: Any
    loop: Any
    names: list[str]
    stretches: Sequence[Stretch]
    units: Mapping[str, float]

    def point(self, values: Mapping[str, float]) -> np.ndarray:
        """`values` are in their `units` already."""
        return np.array([math.log(values[n]) if n in POSITIVE else values[n] for n in self.names])

    def loop_at(self, point: np.ndarray) -> Any:
        pairs = zip(self.names, point.tolist(), strict=True)
        values = {n: (math.exp(v) if n in POSITIVE else v) * self.units.get(n, 1) for n, v in pairs}
        return replace(self.loop, **values)

    def residuals(self, points: np.ndarray) -> np.ndarray:
        """The scope's offset is free, so their mean is taken out."""
        errors = misfit(self.component, list(map(self.loop_at, points)), self.stretches)
        return (errors - errors.mean(1, keepdims=True)) / self.units["samples"]

    def slopes(self, point: np.ndarray) -> np.ndarray:
        here, *beside = self.residuals(np.vstack([point, point + NUDGE * np.eye(len(point))]))
        return (np.array(beside) - here).T / NUDGE

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        theta = self.loop.theta
        ranges = dict.fromkeys(("beta", "eta", "drive_gain"), (1e-06, 30.0))
        ranges |= {"kappa": (-3.0, 3.0), "phi": (-99.0, 99.0)}
        if self.loop.kind == "measured":
            low, high = self.loop.curve().x[[0, -1]] / self.units["phi"]
            ranges["phi"] = low + 2 * NUDGE, high - 2 * NUDGE
        ranges["tau_low"] = theta / WIDEST, min(10 * theta, (self.loop.tau_high or math.inf) / 2.01)
        ranges["tau_high"] = max(21 * theta, 2.01 * self.loop.tau_low), 1e7 * theta
        if "tau_high" in self.names:
            ranges["tau_low"] = theta / WIDEST, 10 * theta
        low, high = (self.point({n: ranges[n][end] for n in self.names}) for end in (0, 1))
        return low, high

    def solve(self, start: np.ndarray, evaluations: int) -> Any:
        return least_squares(
            lambda point: self.residuals(point[None])[0],
            np.clip(start, *self.bounds()),
            self.slopes,
            self.bounds(),
            ftol=1e-5,
            max_nfev=evaluations,
        )


def fit(part: Part[Reservoir], fixed: Sequence[str], stretches: Sequence[Stretch]) -> Fit:
    """Every likely delay is tried roughly, from many starts, and the best is then refined."""
    loop, units = part.settings, _units(part.settings, stretches)
    ranges = _first_ranges(loop)
    if loop.kind == "measured":  # whose φ may lie anywhere on the curve
        low, high = loop.curve().x[[0, -1]] / units["phi"]
        middle = (
            loop.phi / units["phi"] if low < loop.phi / units["phi"] < high else (low + high) / 2
        )
        ranges["phi"] = middle - math.pi / 2, middle + math.pi / 2
    if not (names := [name for name in ranges if name not in fixed]):
        raise UserError(f"Nothing is left to fit. Leave out one of {', '.join(ranges)}.")
    delays = [loop.delay]
    if "delay_nodes" not in fixed:
        delays = list(dict.fromkeys([*likely_delays(stretches), *delays]))

    tries = []
    for delay in delays:
        rough = replace(loop, delay_nodes=delay, substeps=None, points=ROUGH_POINTS)
        problem = _Problem(part.component, rough, names, _first(stretches, ROUGH_SAMPLES), units)
        low, high = (problem.point({n: ranges[n][end] for n in names}) for end in (0, 1))
        starts = low + (high - low) * qmc.Sobol(len(names), rng=0).random(STARTS)
        starts = np.clip(starts, *problem.bounds())
        best = np.argsort(problem.residuals(starts).std(1))[:STARTS_FOLLOWED]
        tries += [(problem.solve(start, 15), rough) for start in starts[best]]
    first, rough = min(tries, key=lambda each: each[0].cost)

    problem = _Problem(part.component, replace(rough, points=FINE_POINTS), names, stretches, units)
    found = problem.solve(first.x, 40)
    fitted = problem.loop_at(found.x)
    curvature = found.jac.T @ found.jac + 1e-18 * np.eye(len(names))
    spread = np.sqrt(np.abs(np.diag(np.linalg.inv(curvature)))) * found.fun.std()
    errors = {
        name: error * (getattr(fitted, name) if name in POSITIVE else units[name])
        for name, error in zip(names, spread.tolist(), strict=True)
    }
    return Fit(fitted, errors, float(misfit(part.component, [fitted], stretches).mean()), units)


def _units(loop: Any, stretches: Sequence[Stretch]) -> dict[str, float]:
    """Return the usual size of each setting, for a recording and a curve in any units.

    A scope's gain multiplies β and divides κ, and the levels' unit divides g.
    """
    levels, samples = (
        np.concatenate(each).astype(float) for each in [*zip(*stretches, strict=True)][:2]
    )
    x, z, swing = 3 * samples.std(), 1.0, 1.0
    if loop.kind == "measured":
        curve = loop.curve()
        swing = float(np.ptp(curve(curve.x)))
        z = swing / float(np.percentile(np.abs(curve.derivative()(curve.x)), 90))  # 1 for cos²
    sizes = {"samples": x, "beta": x / swing, "kappa": z / x, "phi": z}
    return {
        name: float(size) for name, size in (sizes | {"drive_gain": 0.7 * z / levels.std()}).items()
    }


def _first_ranges(loop: Any) -> dict[str, tuple[float, float]]:
    """Return where to begin to look, in `_units`."""
    ranges = {"tau_low": (loop.theta / 20, 4 * loop.theta), **loop.fitted}
    if loop.tau_high:
        ranges["tau_high"] = 30 * loop.theta, 3000 * loop.theta
    return ranges


def _first(stretches: Sequence[Stretch], samples: int) -> list[Stretch]:
    """The fewest periods that give that many samples."""
    chosen: list[Stretch] = []
    for levels, received, skipped in stretches:
        if (lacking := samples - size(chosen)) > 0:
            end = skipped + math.ceil(lacking / levels.shape[1])
            chosen.append(Stretch(levels[:end], received[:end], skipped))
    return chosen
