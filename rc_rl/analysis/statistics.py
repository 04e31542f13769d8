"""Estimates over seeds, with 95% intervals that hold whatever the returns' distribution."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from rc_rl.results.measures import iqm, median_solved_at

# With n seeds, the best quarter of all agents goes unseen with the chance 0.75ⁿ. That must be
# under 2.5%, or nothing bounds the interquartile mean from above.
MIN_SEEDS = 13
DRAWS, MIN_DRAWS = 4000, 400
WORK = 4e6  # random numbers for one size of sample; a large one gets fewer draws


class Estimate(NamedTuple):
    value: np.ndarray
    low: np.ndarray  # NaN where the interval is withheld
    high: np.ndarray

    def text(self, digits: int = 1) -> str:
        if np.isnan(self.value):
            return "–"
        interval = "" if np.isnan(self.low) else f" [{self.low:.{digits}f}, {self.high:.{digits}f}]"
        return f"{self.value:.{digits}f}{interval}"


def iqm_estimate(values: np.ndarray) -> Estimate:
    """The interquartile mean over axis 0, and with `MIN_SEEDS` or more its interval.

    The true IQM is the mean of the quantile function from ¼ to ¾. The sorted values are that
    function at n sorted uniform numbers, and between two of those it lies between their values.
    Drawing the uniform numbers many times, and taking the lower value for each gap or the upper,
    gives the two bounds. For returns with two peaks this is the Clopper–Pearson interval; a
    bootstrap is far too narrow there.
    """
    nothing = np.full(values.shape[1:], np.nan)
    if len(values) < MIN_SEEDS:
        return Estimate(iqm(values) if len(values) else nothing, nothing, nothing)
    ordered, weights = np.sort(values.astype(float), axis=0), _gap_weights(len(values))
    least, most = ordered[0], ordered[-1]
    low = least + np.quantile(np.tensordot(weights[:, 1:], ordered - least, 1), 0.025, axis=0)
    high = most - np.quantile(np.tensordot(weights[:, :-1], most - ordered, 1), 0.025, axis=0)
    value = iqm(ordered)
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


@lru_cache(maxsize=8)
def _gap_weights(size: int) -> np.ndarray:
    """[draws, size + 1]: the share of [¼, ¾] in each gap between `size` sorted uniform numbers."""
    draws = int(np.clip(WORK / size, MIN_DRAWS, DRAWS))
    uniform = np.sort(np.random.default_rng(0).random((draws, size)), axis=1)
    return 2 * np.diff(uniform.clip(0.25, 0.75), axis=1, prepend=0.25, append=0.75)


def share_estimate(successes: int, trials: int) -> Estimate:
    """A share in per cent, with the exact interval of Clopper and Pearson."""
    if not trials:
        return Estimate(*np.full(3, np.nan))
    failures = trials - successes
    low = betaincinv(successes, failures + 1, 0.025) if successes else 0
    high = betaincinv(successes + 1, failures, 0.975) if failures else 1
    return Estimate(*(100 * np.array([successes / trials, low, high])))


def solved_text(solved_at: np.ndarray) -> str:
    if not len(solved_at):
        return "–"
    solved = int(np.count_nonzero(solved_at))
    share = share_estimate(solved, len(solved_at))
    return f"{solved}/{len(solved_at)} [{np.floor(share.low):.0f}%, {np.ceil(share.high):.0f}%]"


def median_text(solved_at: np.ndarray) -> str:
    median = median_solved_at(solved_at) if len(solved_at) else np.inf
    return f"{median:,.10g}" if median < np.inf else "–"


def binned(values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Episode numbers, and the means [B, bins] of `values` [B, episodes] around them."""
    edges = np.linspace(0, values.shape[1], min(bins, values.shape[1]) + 1).round().astype(int)
    means = np.add.reduceat(values, edges[:-1], axis=1) / np.diff(edges)
    return (edges[:-1] + edges[1:] + 1) / 2, means.astype(np.float32)
