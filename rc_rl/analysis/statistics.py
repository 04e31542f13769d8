"""Estimates over seeds, with 95% intervals. Unsolved and diverged agents count in each."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from rc_rl.results.measures import iqm, median_solved_at

RESAMPLES = 2000
MIN_RESAMPLES = 200
WORK = 2e7  # values drawn for one estimate; a large sample gets fewer resamples


class Estimate(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def text(self, digits: int = 1) -> str:
        if np.isnan(self.value):
            return "–"
        interval = "" if np.isnan(self.low) else f" [{self.low:.{digits}f}, {self.high:.{digits}f}]"
        return f"{self.value:.{digits}f}{interval}"


def iqm_estimate(values: np.ndarray, resamples: int = RESAMPLES) -> Estimate:
    """The interquartile mean over axis 0, with a percentile bootstrap interval."""
    if len(values) < 2:
        nothing = np.full(values.shape[1:], np.nan)
        return Estimate(values[0] if len(values) else nothing, nothing, nothing)
    interval = stats.bootstrap(
        (values,),
        iqm,
        n_resamples=int(np.clip(WORK / values.size, MIN_RESAMPLES, resamples)),
        batch=max(2**22 // values.size, 1),
        method="percentile",
        rng=0,
    ).confidence_interval
    return Estimate(iqm(values), interval.low, interval.high)


def share_estimate(successes: int, trials: int) -> Estimate:
    """A share in per cent, with Wilson's interval."""
    interval = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return Estimate(*(100 * np.array([successes / trials, interval.low, interval.high])))


def solved_text(solved_at: np.ndarray) -> str:
    solved = np.count_nonzero(solved_at)
    share = share_estimate(int(solved), len(solved_at))
    return f"{solved}/{len(solved_at)} [{share.low:.0f}%, {share.high:.0f}%]"


def median_text(solved_at: np.ndarray) -> str:
    median = median_solved_at(solved_at)
    return f"{median:g}" if median < np.inf else "–"


def binned(values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Episode numbers, and the means [B, bins] of `values` [B, episodes] around them."""
    edges = np.linspace(0, values.shape[1], min(bins, values.shape[1]) + 1).round().astype(int)
    means = np.add.reduceat(values, edges[:-1], axis=1) / np.diff(edges)
    return (edges[:-1] + edges[1:] + 1) / 2, means.astype(np.float32)


def chance_of_improvement(values: np.ndarray, baseline: np.ndarray) -> tuple[float, float]:
    """P(value > baseline), ties counting half, and the two-sided p of the Mann–Whitney test."""
    test = stats.mannwhitneyu(values, baseline)
    return test.statistic / (len(values) * len(baseline)), test.pvalue
