"""Likely delays, from the recording alone."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import correlate

from rc_rl.calibrate.stretches import Stretch

CANDIDATES = 4
LONGEST = 2.5  # mask periods


def likely_delays(stretches: Sequence[Stretch]) -> list[int]:
    """In node intervals, the likeliest first.

    A sample follows mostly from its own level and the sample before. What that leaves unexplained
    is the echo: the sample one delay ago, times the node's slope, which depends on the level.
    """
    levels = np.concatenate([each.levels.ravel() for each in stretches]).astype(float)
    samples = np.concatenate([each.samples.ravel() for each in stretches]).astype(float)
    levels, samples = ((each - each.mean()) / each.std() for each in (levels, samples))
    powers = np.polynomial.legendre.legvander(levels / np.abs(levels).max(), 7)
    known = np.column_stack([powers, np.roll(samples, 1)])
    echo = samples - known @ np.linalg.lstsq(known, samples)[0]
    slopes, _ = np.linalg.qr(powers[:, :3])
    lags = slice(len(samples), len(samples) + int(LONGEST * stretches[0].levels.shape[1]) + 1)
    strength = sum(correlate(echo * slope, samples)[lags] ** 2 for slope in slopes.T)
    return (np.argsort(strength)[::-1][:CANDIDATES] + 1).tolist()
