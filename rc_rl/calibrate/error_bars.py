"""How far a fitted value may be off, given what the fit has left unexplained."""

from collections.abc import Sequence

import numpy as np

from rc_rl.calibrate.stretches import Stretch


def error_bars(
    slopes: np.ndarray, misfit: np.ndarray, stretches: Sequence[Stretch], delay: int
) -> np.ndarray:
    """Return one for each column of `slopes` [samples, values].

    Noise averages out over the samples, and gives the usual standard error. A wrong model or drift
    does not. Its part of the misfit could as well have moved a value, so it counts in full.
    """
    curvature = slopes.T @ slopes + 1e-18 * np.eye(slopes.shape[1])
    systematic = _systematic_square(misfit, slopes, stretches, delay)
    return np.sqrt(np.abs(np.diag(np.linalg.inv(curvature))) * (misfit.var() + systematic))


def _systematic_square(
    misfit: np.ndarray, slopes: np.ndarray, stretches: Sequence[Stretch], delay: int
) -> float:
    """Return the sum of squares of what the levels and the time predict of the misfit.

    The samples themselves would predict its noise too, so they are left out.
    """
    levels = np.concatenate([each.levels[each.skipped :].ravel() for each in stretches]).astype(
        float
    )
    levels = (levels - levels.mean()) / np.abs(levels - levels.mean()).max()
    own = np.polynomial.legendre.legvander(levels, 9)
    others = [
        np.roll(own[:, 1:3], lag, 0)
        for lag in (-2, -1, 1, 2, delay - 1, delay, delay + 1, delay + 2)
    ]
    time = np.linspace(-1, 1, len(levels))[:, None]
    known = np.hstack([own, *others, *(own[:, [1]] * each for each in others), time * slopes])
    explained = known @ np.linalg.lstsq(known, misfit)[0]
    by_chance = misfit.var() * (known.shape[1] + 4 * np.sqrt(2 * known.shape[1]))
    return max(float(explained @ explained - by_chance), 0)
