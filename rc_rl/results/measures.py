"""The numbers that summarise an agent's training."""

import numpy as np

from rc_rl.envs import Criterion

FINAL_EPISODES = 50


def iqm(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The interquartile mean: `scipy.stats.trim_mean(values, 0.25)`, but quick to import."""
    ordered = np.moveaxis(np.sort(values, axis), axis, 0)
    cut = len(ordered) // 4
    return ordered[cut : len(ordered) - cut].mean(0)


def solved_at(returns: np.ndarray, lengths: np.ndarray, criterion: Criterion | None) -> np.ndarray:
    """[B]: where the first window that meets the criterion begins, counted from 1; else 0."""
    if criterion is None or returns.shape[1] < criterion.window:
        return np.zeros(len(returns), int)
    played = lengths > 0
    sums = _window_sums(
        np.where(played, lengths if criterion.on_length else returns, 0), criterion.window
    )
    excess = sums - criterion.threshold * criterion.window
    rounding = 1e-7 * abs(criterion.threshold) * criterion.window + 1e-9  # returns are float32
    met = (-excess if criterion.on_length else excess) > -rounding
    met &= played[:, criterion.window - 1 :]
    solved = met[:, -1] if criterion.on_length else met.any(1)
    return np.where(solved, met.argmax(1) + 1, 0)


def median_solved_at(solved_at: np.ndarray) -> float:
    """An unsolved agent counts as never, so this is inf if half or more are."""
    return float(np.median(np.where(solved_at > 0, solved_at, np.inf)))


def _window_sums(values: np.ndarray, window: int) -> np.ndarray:
    totals = np.pad(values.cumsum(1, dtype=np.float64), ((0, 0), (1, 0)))
    return totals[:, window:] - totals[:, :-window]


def recent_mean(values: np.ndarray, played: np.ndarray, count: int = FINAL_EPISODES) -> np.ndarray:
    """[B]: the mean of each agent's last `count` played episodes; NaN if it has played none."""
    episode = np.arange(values.shape[1])
    recent = (episode < played[:, None]) & (episode >= played[:, None] - count)
    with np.errstate(invalid="ignore"):
        return values.sum(1, where=recent, dtype=np.float64) / recent.sum(1)
