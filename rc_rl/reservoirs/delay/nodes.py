"""A loop's nonlinearity F about its operating point φ, for the kernel and for the error model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from rc_rl.kernels.reservoir import KNOTS

TOLERANCE, SPAN = 2e-3, 8  # a table ends where F strays so far from so many segments in a row
SAMPLES = 4001


class Node(ABC):
    """d = z − φ is the distance from the operating point, and `reach` a bound on its size.

    Attributes:
        value: F(φ).
        table: As the kernel takes it.
        domain: The least and the greatest z at which it has a value.
        unit: The kernel takes d in multiples of this, so that its knots suit any units of z.
    """

    unit = 1.0
    value: float
    table: np.ndarray
    domain: tuple[float, float]

    @abstractmethod
    def rise(self, shifts: np.ndarray) -> np.ndarray:
        """Return F(φ + d) − F(φ), with NaN outside the domain."""

    @abstractmethod
    def swing(self, reach: float) -> float:
        """The greatest |F(φ + d) − F(φ)|."""

    @abstractmethod
    def steepest(self, reach: float) -> float:
        """The greatest |F′|."""

    @abstractmethod
    def mean_slope(self, reach: float, spread: float) -> float:
        """A bound on the r.m.s. of F′ over nodes whose d are spread evenly by ± `spread`."""

    @abstractmethod
    def curvature(self, reach: float) -> float:
        """From 0, if F is point-symmetric about φ, to about 1 at a peak."""


class CosineSquared(Node):
    """The kernel has it in closed form, so it is exact for a drive of any size."""

    def __init__(self, phi: float) -> None:
        self.phi, self.value = phi, math.cos(phi) ** 2
        self.table, self.domain = np.zeros((1, 2), np.float32), (-math.inf, math.inf)

    def rise(self, shifts: np.ndarray) -> np.ndarray:
        return np.cos(self.phi + shifts) ** 2 - self.value

    def swing(self, reach: float) -> float:
        return 1.0

    def steepest(self, reach: float) -> float:
        return 1.0

    def mean_slope(self, reach: float, spread: float) -> float:
        coherence = abs(math.cos(4 * self.phi) * np.sinc(4 * spread / math.pi))
        return math.sqrt((1 + coherence) / 2)

    def curvature(self, reach: float) -> float:
        return abs(math.cos(2 * self.phi))


class Tabulated(Node):
    """Any F of an array, which gives NaN where it has no value.

    On each side of φ the table ends before the first such place. Unless F is `known_to_be_smooth`,
    it also ends before a pole, a jump, or a wave too fast for the segments.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        phi: float,
        known_to_be_smooth: bool = False,
        unit: float = 1.0,
    ) -> None:
        self.unit, ends = unit, unit * np.stack([KNOTS, -KNOTS], 1)  # [segments + 1, side]
        with np.errstate(all="ignore"):
            values = function(phi + ends)
            self.value = float(values[0, 0])
            rise = values - self.value
            slope = np.diff(rise, axis=0) / np.diff(ends, axis=0)
            lines = np.stack([rise[:-1] - slope * ends[:-1], slope * unit], 2).astype(np.float32)
            sound = np.isfinite(lines).all(2)
            if not known_to_be_smooth:
                middles = function(phi + (ends[:-1] + ends[1:]) / 2) - self.value
                sound &= _follows_its_chords(rise, middles)
        sound = np.logical_and.accumulate(sound)
        lines[~sound] = np.nan
        self.table = np.concatenate([lines.reshape(-1, 2), np.full((2, 2), np.nan, np.float32)])
        above, below = sound.sum(0)
        self._shifts = np.concatenate([ends[below:0:-1, 1], ends[: above + 1, 0]])
        self._rises = np.concatenate([rise[below:0:-1, 1], rise[: above + 1, 0]])
        self.domain = phi + self._shifts[0], phi + self._shifts[-1]

    def rise(self, shifts: np.ndarray) -> np.ndarray:
        return np.interp(shifts, self._shifts, self._rises, np.nan, np.nan)

    def _sampled(self, reach: float) -> tuple[np.ndarray, float]:
        """F(φ + d) − F(φ) at evenly spaced d, with NaN outside the domain; and their spacing."""
        shifts, spacing = np.linspace(-reach, reach, SAMPLES, retstep=True)
        return self.rise(shifts), float(spacing)

    def swing(self, reach: float) -> float:
        return float(np.abs(np.nan_to_num(self._sampled(reach)[0])).max())

    def _slopes(self, reach: float) -> tuple[np.ndarray, float]:
        rises, spacing = self._sampled(reach)
        return np.abs(np.nan_to_num(np.diff(rises))) / spacing, spacing

    def steepest(self, reach: float) -> float:
        return float(self._slopes(reach)[0].max())

    def mean_slope(self, reach: float, spread: float) -> float:
        slopes, spacing = self._slopes(reach)
        width = min(int(2 * spread / spacing) + 1, len(slopes))
        sums = np.append(0, np.cumsum(slopes**2))
        return math.sqrt((sums[width:] - sums[:-width]).max() / width)

    def curvature(self, reach: float) -> float:
        rises, _ = self._sampled(reach)
        even_part = np.abs(np.nan_to_num(rises + rises[::-1])).max() / 2
        return float(even_part / (np.ptp(np.nan_to_num(rises)) or 1))


def _follows_its_chords(rise: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """[segments, side] bool. A kink passes, since its error lies in one segment alone."""
    sizes = np.abs(np.nan_to_num(rise, posinf=0, neginf=0))
    usual = np.percentile(sizes[np.searchsorted(KNOTS, np.linspace(0, 4, 101))], 75)
    scale = np.maximum(np.maximum.accumulate(sizes[:-1]), usual) + 1e-30
    errors = np.cumsum(np.abs(middles - (rise[:-1] + rise[1:]) / 2) / scale, axis=0)
    errors[SPAN:] -= errors[:-SPAN].copy()
    return errors < SPAN * TOLERANCE
