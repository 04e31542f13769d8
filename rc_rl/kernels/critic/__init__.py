"""Fit a linear critic V to a rollout, and find the generalised advantages (Schulman et al., 2016).

    δ = r + discount · V′ − V,    A = δ + decay · A′

A prime marks the same copy of the task, one step later. Each of `PASSES` moves V by `RATE` times
the ridge regression of A. The cost is O(n P + P²) per agent.
"""

PASSES, RATE = 2, 0.5
ROUNDING = 1e-5  # of the mean |reward|: advantages this small are rounding, and no signal
