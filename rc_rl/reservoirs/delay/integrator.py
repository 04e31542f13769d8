"""The matrix with which the reservoir kernel crosses one node interval. See docs/model.md.

Time runs from 0 to 1 over the interval. Each filter follows dz/dt = rate · (f + ξ − z), and x is
their difference. The noise ξ is white, and gives x the deviation 1.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial.legendre import leggauss, legvander
from torch import Tensor

from rc_rl.kernels.reservoir import FILTERS

SETTLED = 8  # over a time longer than this many τ_L, f is a plateau and not a ramp
SEPARATION = 1000


class Integrator(NamedTuple):
    points: int
    low: float  # the filters' rates: θ/τ_L
    high: float  # and θ/τ_H
    is_uniform: bool = False  # the points are the ends of equal sub-steps, and not Gauss's

    @property
    def times(self) -> np.ndarray:
        if self.is_uniform or self.points == 1:
            return np.linspace(1, 0, self.points)[::-1]
        return (leggauss(self.points)[0] + 1) / 2

    @property
    def normals(self) -> int:
        """Count the normal numbers that one interval's noise takes.

        The last is the part that only the high-pass gets. If the rates are far apart, that is
        under 0.1% of the variance, and is left out.
        """
        return self.points + (self.high * SEPARATION > self.low)


def stacked_matrices(integrators: Sequence[Integrator]) -> Tensor:
    """Return the kernel's `matrices`."""
    size = FILTERS + max(each.points for each in integrators)
    matrices = np.zeros((len(integrators), size, 2 * size), np.float32)
    for own, matrix in zip(matrices, map(_matrix, integrators), strict=True):
        own[: len(matrix), : matrix.shape[1]] = matrix
    return torch.tensor(matrices)


@lru_cache(maxsize=256)
def _matrix(integrator: Integrator) -> np.ndarray:
    points, low, high, is_uniform = integrator
    signal, noise = (_uniform if is_uniform else _gauss)(points, low, high)
    directions, sizes, _ = np.linalg.svd(noise, full_matrices=False)  # the largest come first
    matrix = np.hstack([signal, directions * sizes])
    # What is left of a zero depends on BLAS's threads, and would make slow subnormal numbers.
    return matrix * (np.abs(matrix) > 1e-12 * np.abs(matrix).max(1, keepdims=True))


def _gauss(points: int, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix's columns for the filters and f, and a root of its noise's covariance.

    f is the polynomial through its values at the Gauss points. Each filter is solved in a Legendre
    series that is long enough to be exact. x keeps its first `points` terms, of which the last is
    adjusted so that x is exact at the end, where the node is sampled. One point therefore holds f
    at its end value.
    """
    if points == 1:  # a faster low-pass gives the same, and would need a longer series
        low = min(low, max(100, SEPARATION * high))
    degrees = np.arange(points + 12 + math.ceil(5 * math.sqrt(low)))
    at_the_end = np.sqrt(2 * degrees + 1)  # of each polynomial; they are orthonormal
    at_the_start = at_the_end * (-1) ** degrees
    # From the series of z, this gives that of dz/dt plus a jump from 0 to z(0).
    above, below = np.outer(at_the_end, at_the_end), np.outer(at_the_start, at_the_start)
    derivative = np.triu(above) + np.tril(below, -1)
    shortened = np.eye(points, len(degrees))
    shortened[-1, points:] = at_the_end[points:] / at_the_end[points - 1]
    to_values = legvander(leggauss(points)[0], points - 1) * at_the_end[:points]

    from_starts = np.zeros((FILTERS + points, FILTERS))
    from_series = np.zeros((FILTERS + points, len(degrees)))
    for row, (rate, sign) in enumerate([(low, 1), (high, -1)]):
        wanted = np.vstack([at_the_end, sign * to_values @ shortened])
        solved = np.linalg.solve(derivative.T + rate * np.eye(len(degrees)), wanted.T).T
        from_series[[row, *range(FILTERS, FILTERS + points)]] += rate * solved
        from_starts[FILTERS:, row] = solved[1:] @ at_the_start
    signal = np.hstack([from_starts, from_series[:, :points] @ np.linalg.inv(to_values)])
    # The terms of white noise are independent, and all have this deviation.
    return signal, from_series * math.sqrt(2 * (low + high)) / (low - high)


def _uniform(points: int, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Like `_gauss`, but f is a straight line between the points, or held if it has settled."""
    steps = np.maximum(np.array([low, high]) / (points - 1), 1e-300)
    keep, rate = np.exp(-steps), -np.expm1(-steps)
    ramp = (rate / steps - keep) * (steps[0] <= SETTLED)
    noise = np.linalg.qr(_gauss(1, *steps)[1][:FILTERS].T).R.T
    first_noise = FILTERS + points
    z = np.eye(FILTERS, first_noise + FILTERS * points)  # each filter, as a row of the matrix
    x = [z[0] - z[1]]
    for k in range(points - 1):
        z = keep[:, None] * z
        z[:, FILTERS + k : FILTERS + k + 2] += np.column_stack([ramp, rate - ramp])
        z[:, first_noise + FILTERS * k : first_noise + FILTERS * (k + 1)] += noise
        x.append(z[0] - z[1])
    z[:, :FILTERS] = 0  # the kernel itself keeps what is left of a filter's start
    rows = np.vstack([z, x])
    return rows[:, :first_noise], rows[:, first_noise:]
