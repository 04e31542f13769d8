"""How many steps an equation needs in a node interval. It is tried with ever more of them.

The trial has masks, inputs and noise of its own, so the answer is the same for every seed.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from rc_rl.errors import UserError
from rc_rl.kernels.equation import LEAST_LAG
from rc_rl.reservoirs.drive import make_masks
from rc_rl.reservoirs.equation.settings import MAX_SUBSTEPS, Equation
from rc_rl.reservoirs.equation.solver import Solver, lags_of, ring_of
from rc_rl.reservoirs.equation.tracing import STEP, traced
from rc_rl.state import default_dtype

TOLERANCE = 0.002  # of the node states' variation; other masks and inputs may be worse than these
MASKS, TRIPS, LEAST_NODES, MOST_NODES = 4, 12, 2000, 20_000
NUDGE, START_NUDGE = 1e-4, 1e-6  # relative changes of the levels, and of the start
MOST_GROWTH = 30  # how far a consistent reservoir spreads a nudge
LONG_RUN = 1e6  # steps, by which a drift with no limit is judged
KICK = 1e-3  # of the start, so that an equation at rest shows its time scales too
MOST_SAMPLES, MOST_PERIOD_STEPS = 2**24, 2**24
CHOICES = sorted({round(2 ** (n / 2)) for n in range(25)})  # up to MAX_SUBSTEPS


def steps_per_node(equation: Equation, inputs: int) -> int:
    own = traced(equation)
    return _steps(equation, inputs, (own.program, own.start, own.delays, *own.parameters.values()))


@lru_cache(maxsize=4096)
def _steps(equation: Equation, inputs: int, arithmetic: tuple[object, ...]) -> int:
    """The `arithmetic` is for the cache, since an equation may read constants that are global."""
    least = math.ceil(LEAST_LAG / lags_of(equation, 1).min() - 1e-9)
    if least > (equation.substeps or MAX_SUBSTEPS):
        remedy = (
            f"Raise reservoir.substeps to {least}"
            if least <= MAX_SUBSTEPS
            else "Lengthen it, or make it 0"
        )
        raise UserError(
            f"A delay of {min(traced(equation).delays):g} s must span two steps, and a node may "
            f"have {equation.substeps or MAX_SUBSTEPS:,}. {remedy}."
        )
    if equation.substeps:
        return _within_the_limits(equation, equation.substeps)
    with torch.inference_mode(), default_dtype(torch.float32), torch.device("cpu"):
        for offsets in _extremes(equation):
            least = _Trial(equation, inputs, offsets).least_steps(least)
    return least


def _extremes(equation: Equation) -> list[dict[str, float]]:
    """Return offsets of the settings: none, each one's far and half-way ones, and all at once."""
    ranges = {name: np.array([-width, width]) for name, width in equation.vary.values().items()}
    if equation.drift_rate and (name := equation.drift_of):
        rate, size = abs(equation.drift_rate), abs(getattr(equation, name))
        reach = equation.drift_limit or min(rate * LONG_RUN, size / 2 or rate * LONG_RUN**0.5)
        is_reached = np.array([-1, 1]) * equation.drift_rate > 0
        ranges[name] += np.array([-reach, reach]) * (is_reached | (equation.drift != "ramp"))
    ends = [{name: own[end] for name, own in ranges.items() if own[end]} for end in (0, 1)]
    alone = [{name: far * share} for end in ends for name, far in end.items() for share in (1, 0.5)]
    return [{}, *alone, *(each for each in ends if len(each) > 1)]


def _within_the_limits(equation: Equation, steps: int) -> int:
    if (samples := ring_of(equation, steps) * traced(equation).delayed) > MOST_SAMPLES:
        raise UserError(
            f"With {steps:,} steps per node, the delay would hold {samples:,} samples; the limit "
            f"is {MOST_SAMPLES:,}. Shorten it, and check that it is in seconds."
        )
    if equation.nodes * steps > MOST_PERIOD_STEPS:
        raise UserError(
            f"A period would take {equation.nodes * steps:,} steps; the limit is "
            f"{MOST_PERIOD_STEPS:,}. Lower reservoir.nodes or reservoir.theta."
        )
    return steps


class _Trial:
    """Each of a few masks plays random inputs twice: as they are, and slightly changed."""

    def __init__(self, equation: Equation, inputs: int, offsets: Mapping[str, float]) -> None:
        self.equation, self.offsets = equation, offsets
        self._played: dict[tuple[int, int], np.ndarray] = {}
        trip = max(max(traced(equation).delays) / equation.theta, equation.nodes)
        self.length = int(np.clip(TRIPS * trip, LEAST_NODES, MOST_NODES))
        generator = np.random.default_rng(0)
        shape = MASKS, -(-self.length // equation.nodes), inputs + 1
        sources = generator.uniform(-1, 1, shape)
        sources[..., -1] = equation.bias
        unnamed = replace(equation, mask_headings=False)
        masks = make_masks([unnamed] * MASKS, range(MASKS), [""] * inputs).double().numpy()
        levels = (equation.mu * sources @ masks).reshape(MASKS, -1)[:, : self.length]
        nudges = NUDGE * (levels.std() or 1) * generator.standard_normal(levels.shape)
        self.levels = torch.tensor(np.concatenate([levels, levels + nudges])).float()

    def least_steps(self, least: int) -> int:
        for steps in (each for each in CHOICES if each >= least):
            if self._agrees(_within_the_limits(self.equation, steps)):
                return steps
        where = "".join(f", with {name} {offset:+g}" for name, offset in self.offsets.items())
        raise UserError(
            f"{type(self.equation).__name__} does not converge with {MAX_SUBSTEPS:,} steps per "
            f"node{where}. Check that it is stable and in seconds, shorten reservoir.theta, or "
            "give reservoir.substeps."
        )

    def _agrees(self, steps: int) -> bool:
        """A short trial comes first, so that most counts are soon ruled out."""
        short = self.length // 40
        return (
            self._error(steps, short) <= TOLERANCE
            and self._noise_error(steps, short) <= TOLERANCE
            and self._error(steps, self.length) <= TOLERANCE
        )

    def _error(self, steps: int, length: int) -> float:
        (coarse, _), (fine, nudged) = (self._states(n, length) for n in (steps, 2 * steps))
        with np.errstate(all="ignore"):
            is_finite = np.isfinite(fine + nudged).all(0)
            end = length if is_finite.all() else int(is_finite.argmin()) // 2  # before it blows up
            if end < 2:
                return math.inf
            coarse, fine, nudged = coarse[:, :end], fine[:, :end], nudged[:, :end]
            # The floor is for a reservoir that hardly responds, in which rounding would decide.
            size = max(fine.std(), 1e-3 * np.abs(fine).mean(), 1e-300)
            spread = np.sqrt(np.square(nudged - fine).mean(0)) / (NUDGE * size)
            if np.sqrt(np.square(spread[end // 2 :]).mean()) > MOST_GROWTH:
                # It is not consistent, so only the time before its errors grow can be judged.
                end = max(int((spread > MOST_GROWTH).argmax()), 2)
            return float(np.sqrt(np.square(coarse - fine)[:, :end].mean()) / size)

    def _noise_error(self, steps: int, length: int) -> float:
        """Return the relative error of the states' deviation that comes from holding the noise.

        Over a step h, a mode with the rate λ loses (hλ)²/12 of the variance that noise gives it.
        """
        clean = self._states(steps, length)[0]
        if not traced(self.equation).is_noisy or not np.isfinite(clean).all():
            return 0
        solver = self._solver(steps, MASKS, keys=torch.arange(MASKS))
        noisy = _played(solver, self.levels[:MASKS, :length])
        if not (np.isfinite(noisy).all() and solver.state.isfinite().all()):
            return math.inf
        from_noise = np.square(noisy - clean).mean()
        share = from_noise / (from_noise + clean.var() + 1e-300)
        return float(share * (self._fastest_rate(solver.state, steps) / steps) ** 2 / 24)

    def _fastest_rate(self, states: Tensor, steps: int) -> float:
        """Return θ |λ| for the largest eigenvalue λ of the rates' Jacobian, at the first state."""
        sizes = states.abs().amax(0)
        changes, moment = NUDGE * sizes.where(sizes > 0, 1), 1e-5  # that share of a node is played
        solver = self._solver(steps, len(changes) + 1)
        solver.numbers[:, list(traced(self.equation).parameters).index(STEP)] *= moment
        solver.state[:] = states[0]
        solver.state[1:] += changes.diag()
        before = solver.state.clone()
        _played(solver, self.levels[:1, :1].expand(len(before), 1))
        rates = (solver.state - before) / moment
        jacobian = ((rates[1:] - rates[0]) / changes).nan_to_num(0, 0, 0)
        return float(np.abs(np.linalg.eigvals(jacobian.numpy())).max())

    def _states(self, steps: int, length: int) -> np.ndarray:
        """Return [2, MASKS, length], with no noise."""
        if (steps, length) not in self._played:
            solver = self._solver(steps, len(self.levels))
            solver.start[MASKS:] *= 1 + START_NUDGE
            solver.restart()
            states = _played(solver, self.levels[:, :length])
            self._played[steps, length] = states.reshape(2, MASKS, length)
        return self._played[steps, length]

    def _solver(self, steps: int, rows: int, keys: Tensor | None = None) -> Solver:
        solver = Solver([self.equation] * rows, [steps] * rows, keys)
        offsets = [self.offsets.get(str(key), 0) for key in traced(self.equation).parameters]
        solver.numbers.add_(torch.tensor(offsets, dtype=torch.float64))
        solver.start.mul_(1 + KICK)
        solver.restart()
        return solver


def _played(solver: Solver, levels: Tensor) -> np.ndarray:
    once, states = torch.ones(len(levels), dtype=torch.int64), torch.empty(levels.shape)
    solver.play(levels.contiguous(), once, once == 0, solver.numbers, states, 0)
    return states.double().numpy()
