"""How many steps an equation needs in a node interval. It is tried with ever more of them.

The trial has masks and inputs of its own, and no noise, so the answer is the same for every seed.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from rc_rl.errors import UserError
from rc_rl.kernels.equation import LEAST_LAG
from rc_rl.reservoirs.drive import make_masks
from rc_rl.reservoirs.equation.settings import MAX_SUBSTEPS, Equation
from rc_rl.reservoirs.equation.solver import Solver, lags_of, ring_of
from rc_rl.reservoirs.equation.tracing import traced
from rc_rl.state import default_dtype

TOLERANCE = 0.002  # of the node states' variation; other masks and inputs may be worse than these
MASKS, TRIPS, LEAST_NODES, MOST_NODES = 4, 12, 2000, 20_000
NUDGE, MOST_GROWTH = (
    1e-4,
    30,
)  # a change of the levels, and how far a consistent reservoir spreads it
KICK = 1e-3  # of the start, so that an equation at rest shows its time scales too
MOST_SAMPLES, MOST_PERIOD_STEPS = 2**24, 2**24
CHOICES = sorted({round(2 ** (n / 2)) for n in range(25)})  # up to MAX_SUBSTEPS


@lru_cache(maxsize=4096)
def steps_per_node(equation: Equation, inputs: int) -> int:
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
        trial = _Trial(equation, inputs)
        for steps in (each for each in CHOICES if each >= least):
            if trial.agrees(_within_the_limits(equation, steps)):
                return steps
    raise UserError(
        f"{type(equation).__name__} does not converge with {MAX_SUBSTEPS:,} steps per node, "
        "which is the limit. Shorten reservoir.theta, or check that it is stable and in seconds."
    )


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

    def __init__(self, equation: Equation, inputs: int) -> None:
        self.equation, self._played = equation, dict[tuple[int, int], np.ndarray]()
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

    def agrees(self, steps: int) -> bool:
        """A short trial comes first, so that most counts are soon ruled out."""
        return all(self._error(steps, n) <= TOLERANCE for n in (self.length // 40, self.length))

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

    def _states(self, steps: int, length: int) -> np.ndarray:
        """Return [2, MASKS, length]."""
        if (steps, length) not in self._played:
            rows = len(self.levels)
            solver, states = (
                Solver([self.equation] * rows, [steps] * rows, None),
                torch.empty(rows, length),
            )
            solver.start.mul_(1 + KICK)
            solver.restart()
            once, levels = torch.ones(rows, dtype=torch.int64), self.levels[:, :length].contiguous()
            solver.play(levels, once, once == 0, solver.numbers, states, 0)
            self._played[steps, length] = states.double().numpy().reshape(2, MASKS, length)
        return self._played[steps, length]
