"""The kernel's weights for a delay that is no whole number of θ, and for an early sample.

Time runs from 0 to 1 over a node interval, and x is the polynomial through its Gauss points.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.polynomial.legendre import leggauss, legvander
from torch import Tensor


def stacked_shifts(points: Sequence[int], delays: Sequence[float]) -> Tensor:
    """Return the kernel's `shifts`, for delays that are all whole or all not."""
    if not delays[0] % 1:
        return torch.zeros(1, 1, 1)
    most = max(points)
    shifts = np.zeros((len(points), most, 2 * most), np.float32)
    for own, p, delay in zip(shifts, points, delays, strict=True):
        lead = -delay % 1  # how far into the older interval the delayed one begins
        own[:p, :p], own[:p, most : most + p] = _piece(p, 0, lead), _piece(p, 1 - lead, 0, lead)
    return torch.tensor(shifts)


def stacked_sampling(points: Sequence[int], phases: Sequence[float]) -> Tensor:
    """Return the kernel's `sampling`, for phases that are all 1 or all less."""
    if phases[0] == 1:
        return torch.zeros(1, 1)
    sampling = np.zeros((len(points), max(points)), np.float32)
    for own, p, phase in zip(sampling, points, phases, strict=True):
        own[:p] = _values_at(np.array([phase]), p)[0]
    return torch.tensor(sampling)


def _piece(points: int, to: float, first: float, last: float = 1) -> np.ndarray:
    """Return the matrix that moves x from the times `first` to `last`, to those from `to` on.

    The result is the nearest polynomial, in the mean square. Its own values at the points would do
    worse, since the two pieces meet in a kink.
    """
    places, weights = leggauss(points)
    times = (places + 1) / 2 * (last - first)
    there, here = _values_at(to + times, points), _values_at(first + times, points)
    return (there.T * weights * (last - first)) @ here / weights[:, None]


def _values_at(times: np.ndarray, points: int) -> np.ndarray:
    """Return the matrix from x at the points to x at these times."""
    at_the_points = legvander(leggauss(points)[0], points - 1)
    return legvander(2 * times - 1, points - 1) @ np.linalg.inv(at_the_points)
