"""Least squares on the difference between a recording and the loop that is given its levels."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.stats import qmc

from rc_rl.calibrate.delays import likely_delays
from rc_rl.calibrate.error_bars import error_bars
from rc_rl.calibrate.stretches import Stretch, size
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.kernels.reservoir import COLUMN
from rc_rl.reservoirs import Reservoir

ROUGH_POINTS, FINE_POINTS = 6, 14  # fixed, so that the misfit is smooth in the parameters
ROUGH_SAMPLES, STARTS, STARTS_FOLLOWED = 6000, 128, 3
NUDGE = 1e-3  # for the derivatives; the kernel's float32 allows no less
WIDEST = 48  # θ/τ_L; beyond it every node has settled, and the samples show no τ_L
TIMING = ("delay_nodes", "sample_phase")
CLEARLY_BETTER = 0.93  # of the squared misfit, for one more fitted value to be worth it
POSITIVE = ("tau_low", "tau_high", "beta", "eta", "drive_gain")  # fitted by their logarithms


class Fit(NamedTuple):
    settings: Any  # the loop's, with the fitted values
    errors: dict[str, float]  # how far each fitted one may be off; see `error_bars`
    offset: float  # of the samples from the loop's x
    units: dict[str, float]  # see `_units`


def simulate(component: Any, loops: Sequence[Any], stretch: Stretch) -> np.ndarray:
    """Return [loops, samples]: the whole stretch is played as one long period, whose mask it is.

    A loop's `sample_phase` may here lie beyond its interval. The loops are built with no drive, so
    that no trial of the fit is refused for its reach.
    """
    levels = torch.tensor(stretch.levels).ravel()
    bare: dict[str, Any] = {"nodes": len(levels), "mu": 0.0, "bias": 0.0, "mask": "uniform"}
    bare |= {"noise": 0.0, "detection_noise": 0.0, "drift_rate": 0.0}
    bare |= dict.fromkeys(("mask_file", "dac_bits", "adc_bits"))
    times = np.array([loop.sample_phase for loop in loops]) + stretch.offset
    later = np.ceil(times).astype(int) - 1
    alike: dict[object, dict[int, Any]] = defaultdict(dict)
    for row, (loop, phase) in enumerate(zip(loops, (times - later).tolist(), strict=True)):
        config = replace(loop, delay_nodes=loop.delay, sample_phase=phase, **bare)
        alike[config.structure()][row] = config

    states = np.empty((len(loops), len(levels)))
    for configs in alike.values():
        reservoir = component([0] * len(configs), 1, configs=list(configs.values()))
        reservoir.mask_rows[:, 0], reservoir.coefficients[:, COLUMN.mu] = levels, 1
        always = torch.ones(len(configs), dtype=torch.bool)
        states[list(configs)] = reservoir.step(torch.ones(len(configs), 1), always, always).numpy()
    nodes = np.arange(stretch.samples[: stretch.skipped].size, len(levels)) + later[:, None]
    return np.take_along_axis(states, nodes.clip(0, len(levels) - 1), 1)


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
    latest_phase: float = 1.0

    def point(self, values: Mapping[str, float]) -> np.ndarray:
        """`values` are in their `units` already."""
        return np.array([math.log(values[n]) if n in POSITIVE else values[n] for n in self.names])

    def own_point(self) -> np.ndarray:
        return self.point({n: getattr(self.loop, n) / self.units.get(n, 1) for n in self.names})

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
        ranges["delay_nodes"] = max(self.loop.delay - 1, 1), self.loop.delay + 1
        ranges["sample_phase"] = 0.02, self.latest_phase - NUDGE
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


def fit(
    part: Part[Reservoir], fixed: Sequence[str], stretches: Sequence[Stretch], is_raw: bool
) -> Fit:
    """Find a rough loop, then its timing, and then refine all with every sample.

    The samples of a trace that `is_raw` may lie anywhere in their nodes, or just beyond.
    """
    units = _units(part.settings, stretches)
    rough = _rough_fit(part, fixed, [each for each in stretches if not each.offset], units)
    some = [short for each in stretches[:4] for short in _first([each], ROUGH_SAMPLES // 2)]
    timed = _with_its_timing(replace(rough, stretches=some), fixed, is_raw)

    loop = replace(timed.loop, points=max(timed.loop.points, FINE_POINTS))
    problem = replace(timed, loop=loop, stretches=stretches)
    found = problem.solve(problem.own_point(), 40)
    fitted = problem.loop_at(found.x)
    spread = error_bars(found.jac, found.fun, stretches, fitted.echo_nodes)
    errors = {
        name: error * (getattr(fitted, name) if name in POSITIVE else units.get(name, 1))
        for name, error in zip(problem.names, spread.tolist(), strict=True)
    }
    return Fit(fitted, errors, float(misfit(part.component, [fitted], stretches).mean()), units)


def _with_its_timing(rough: _Problem, fixed: Sequence[str], is_raw: bool) -> _Problem:
    """Free the delay and the sampling phase, each only if that clearly helps."""
    width = rough.loop.theta / rough.loop.tau_low
    loop = replace(rough.loop, points=min(math.ceil(5 + 3 * width**0.75), 24))
    free = [name for name in TIMING if name not in fixed]
    starts = {"delay_nodes": [loop.delay - 0.3, loop.delay + 0.3], "sample_phase": [0.9, 0.5]}
    if is_raw:
        starts["sample_phase"] = [0.95] if len(rough.stretches) > 2 else [0.95, 0.5]
    tries = []
    for names in (names for count in range(len(free) + 1) for names in combinations(free, count)):
        if is_raw and "sample_phase" not in names:
            continue
        for values in product(*(starts[name] for name in names)):
            changes = dict(zip(names, values, strict=True))
            problem = replace(rough, loop=replace(loop, **changes), names=[*rough.names, *names])
            problem.latest_phase = 2 if is_raw else 1
            found = problem.solve(problem.own_point(), 12)
            tries.append((found.cost / CLEARLY_BETTER ** len(names), problem, found.x))
    _, problem, point = min(tries, key=lambda each: each[0])
    return replace(problem, loop=problem.loop_at(point))


def _rough_fit(
    part: Part[Reservoir],
    fixed: Sequence[str],
    stretches: Sequence[Stretch],
    units: Mapping[str, float],
) -> _Problem:
    """Try every likely whole delay, from many starts."""
    loop = part.settings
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
        delays = list(dict.fromkeys([*likely_delays(stretches), round(loop.delay)]))

    tries = []
    for delay in delays:
        rough = replace(loop, delay_nodes=delay, substeps=None, points=ROUGH_POINTS)
        rough = rough if "sample_phase" in fixed else replace(rough, sample_phase=1.0)
        problem = _Problem(part.component, rough, names, _first(stretches, ROUGH_SAMPLES), units)
        low, high = (problem.point({n: ranges[n][end] for n in names}) for end in (0, 1))
        starts = low + (high - low) * qmc.Sobol(len(names), rng=0).random(STARTS)
        starts = np.clip(starts, *problem.bounds())
        best = np.argsort(problem.residuals(starts).std(1))[:STARTS_FOLLOWED]
        tries += [(problem.solve(start, 15), problem) for start in starts[best]]
    found, problem = min(tries, key=lambda each: each[0].cost)
    return replace(problem, loop=problem.loop_at(found.x))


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
    for each in stretches:
        if (lacking := samples - size(chosen)) > 0:
            chosen.append(each.until(each.skipped + math.ceil(lacking / each.levels.shape[1])))
    return chosen
