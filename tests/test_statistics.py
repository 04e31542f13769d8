"""Intervals cover what they claim, or are withheld."""

import numpy as np
import pytest
from scipy import stats

from rc_rl.analysis.statistics import (
    MIN_SEEDS,
    iqm_estimate,
    median_text,
    share_estimate,
    solved_text,
)

TRIALS = 1500


def two_peaks(good, spread):
    """Returns near 200 with the chance `good`, and else near 20."""

    def draw(rng, shape):
        return np.where(rng.random(shape) < good, 200, 20) + spread * rng.normal(size=shape)

    return draw


RETURNS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    **{
        f"two peaks, {good:.0%} good, spread {spread}": two_peaks(good, spread)
        for good in (0.3, 0.5, 0.7, 0.74, 0.9)
        for spread in (0, 5)
    },
}


@pytest.mark.parametrize("name", RETURNS)
def test_the_interval_of_the_iqm_covers_the_truth_wherever_it_is_shown(name):
    rng = np.random.default_rng(0)
    truth = stats.trim_mean(RETURNS[name](rng, 2_000_000), 0.25)
    for seeds in [*range(2, 17), 64]:
        samples = RETURNS[name](rng, (seeds, TRIALS))
        value, low, high = iqm_estimate(samples)
        np.testing.assert_allclose(value, stats.trim_mean(samples, 0.25))
        if seeds < MIN_SEEDS:
            assert np.isnan([low, high]).all()
        else:
            assert np.mean((low <= truth) & (truth <= high)) >= 0.94


def test_the_interval_is_not_idly_wide():
    _, low, high = iqm_estimate(np.random.default_rng(0).normal(size=(16, 300)))
    of_a_mean = 2 * stats.t.ppf(0.975, 15) / 16**0.5
    assert np.mean(high - low) < 1.4 * of_a_mean


def test_with_two_peaks_it_is_the_clopper_pearson_interval():
    _, low, high = iqm_estimate(np.arange(40) < 20)
    share = stats.binomtest(20, 40).proportion_ci()
    assert (low, high) == pytest.approx((2 * share.low - 0.5, 2 * share.high - 0.5), abs=0.015)


@pytest.mark.parametrize("seeds", range(2, 17))
def test_the_interval_of_a_share_covers_every_true_share(seeds):
    _, low, high = np.array([share_estimate(solved, seeds) for solved in range(seeds + 1)]).T
    shares = np.linspace(0.5, 99.5, 199)[:, None]
    chances = stats.binom.pmf(np.arange(seeds + 1), seeds, shares / 100)
    assert (chances * ((low <= shares) & (shares <= high))).sum(1).min() >= 0.95


def test_unsolved_agents_count():
    assert solved_text(np.array([10, 20, 0, 0, 30])) == "3/5 [14%, 95%]"
    assert median_text(np.array([10, 20, 0, 0, 30])) == "30"
    assert median_text(np.array([10, 0, 0])) == "–"
