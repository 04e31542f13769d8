"""The numbers that summarise an agent's training."""

from typing import Any, NamedTuple, Self

import numpy as np

from rc_rl.envs import Criterion
from rc_rl.results.batch_folder import Outcome
from rc_rl.results.plan import Point

LEAST_LEAD = 0.25  # over random play, in deviations of its returns
LEAST_FOR_A_VERDICT = 10  # episodes of final play
RECENT_EPISODES = 50
RECENT_SHARE = 20  # under a budget of steps, the last twentieth of the episodes if that is more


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
    last_window = np.maximum(played.sum(1) - criterion.window, 0)
    solved = met[np.arange(len(met)), last_window] if criterion.on_length else met.any(1)
    return np.where(solved, met.argmax(1) + 1, 0)


def step_of(episode: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[B]: the step with which each agent's `episode` begins. Both count from 1, and 0 stays 0."""
    earlier = np.arange(lengths.shape[1]) < episode[:, None] - 1
    return lengths.sum(1, where=earlier) + (episode > 0)


def median_solved_at(solved_at: np.ndarray) -> float:
    """An unsolved agent counts as never, so this is inf if half or more are."""
    return float(np.median(np.where(solved_at > 0, solved_at, np.inf)))


def _window_sums(values: np.ndarray, window: int) -> np.ndarray:
    totals = np.pad(values.cumsum(1, dtype=np.float64), ((0, 0), (1, 0)))
    return totals[:, window:] - totals[:, :-window]


def recent_mean(values: np.ndarray, played: np.ndarray, count: Any) -> np.ndarray:
    """[B]: the mean of each agent's last `count` played episodes; NaN if it has played none."""
    episode = np.arange(values.shape[1])
    recent = (episode < played[:, None]) & (episode >= (played - count)[:, None])
    with np.errstate(invalid="ignore"):
        return values.sum(1, where=recent, dtype=np.float64) / recent.sum(1)


def recent_count(played: np.ndarray, in_steps: Any) -> np.ndarray:
    """[B]: how many episodes make an agent's recent return."""
    return np.minimum(played, np.maximum(RECENT_EPISODES, played // RECENT_SHARE * in_steps))


class Scores(NamedTuple):
    """Each array is [B]. docs/results.md defines them."""

    final_return: np.ndarray
    final_episodes: np.ndarray  # of which that is the mean
    recent_return: np.ndarray
    mean_return: np.ndarray

    @classmethod
    def of(cls, outcome: Outcome, in_steps: Any) -> Self:
        played, (greedy, _, count) = outcome.played, outcome.final_play.T
        recent = recent_count(played, in_steps)
        lately, overall = (recent_mean(outcome.returns, played, n) for n in (recent, played))
        finals = np.where(count > 0, greedy, lately), np.where(count > 0, count, recent)
        return cls(*finals, lately, overall)


def can_be_judged(outcome: Outcome, point: Point) -> bool:
    """Say whether a point's agents, which have all finished, can be called solved or unsolved.

    Under a budget of steps it may be the best agents that have too few episodes in training.
    """
    if point.criterion is None or (not point.steps and point.budget < point.criterion.window):
        return False
    return bool(
        ((outcome.played >= point.criterion.window) | _final_play_counts(outcome, point)).all()
    )


def _final_play_counts(outcome: Outcome, point: Point) -> np.ndarray:
    applies = point.steps and point.criterion and not point.criterion.on_length
    return (outcome.final_play[:, 2] >= LEAST_FOR_A_VERDICT) & bool(applies)


def verdicts(outcome: Outcome, point: Point) -> np.ndarray:
    """Return [B]: `solved_at`. If only its final play meets the criterion, it is played + 1."""
    assert point.criterion is not None
    found = solved_at(outcome.returns, outcome.lengths, point.criterion)
    threshold = point.criterion.threshold
    is_good = outcome.final_play[:, 0] >= threshold - 1e-7 * abs(threshold)
    late = (outcome.played + 1) * (is_good & _final_play_counts(outcome, point))
    return np.where(found > 0, found, late) * ~(outcome.diverged | outcome.failed)


def above_random(random_play: np.ndarray, episodes: int) -> float:
    """The mean return of `episodes` beyond which play is clearly better than random; or NaN.

    Clearly is by two standard errors, and by `LEAST_LEAD` however many episodes there are.
    """
    mean, deviation, count = random_play
    lead = max(LEAST_LEAD, 2 * np.sqrt(1 / max(count, 1) + 1 / episodes))
    return float(mean + lead * deviation + 1e-6 * abs(mean))  # returns are float32


def best_evaluation(table: np.ndarray) -> np.ndarray:
    """Return [B, 2]: the row of each agent's `table` with the highest return, or NaN.

    A tie goes to the later one, which has had more training.
    """
    newest_first = np.pad(table[:, ::-1], ((0, 0), (1, 0), (0, 0)), constant_values=np.nan)
    best = np.nan_to_num(newest_first[..., 1], nan=-np.inf).argmax(1)
    return newest_first[np.arange(len(table)), best]


def evaluations_at(table: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return [B, steps]: each agent's latest evaluation there, even after its end."""
    returns = np.full((len(table), len(steps)), np.nan)
    for own, row in zip(table, returns, strict=True):
        if len(known := own[np.isfinite(own[:, 1])]):
            row[:] = known[(np.searchsorted(known[:, 0], steps, "right") - 1).clip(min=0), 1]
    return returns


def evaluation_steps(table: np.ndarray) -> np.ndarray:
    """Return the steps of the evaluations of the agent that has come farthest."""
    steps = np.nan_to_num(table[..., 0])
    farthest = steps[steps.max(1, initial=0).argmax()]
    return farthest[farthest > 0].astype(int)


def carried_on(values: np.ndarray, played: np.ndarray) -> np.ndarray:
    """Return `values` [B, episodes], with each agent's last one in the episodes it did not play."""
    latest = np.minimum(np.arange(values.shape[1]), np.maximum(played - 1, 0)[:, None])
    return np.take_along_axis(values, latest, 1)


def by_steps(values: np.ndarray, lengths: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[B, bins]: the mean of `values` [B, episodes] between each two of `edges`, in steps.

    An agent's episodes are laid end to end, and one that spans an edge counts on both sides, in
    proportion. Bins after its last finished episode repeat the last value.
    """
    means = np.full((len(values), len(edges) - 1), np.nan)
    for own, steps, row in zip(values, lengths, means, strict=True):
        played = steps > 0
        ends = np.append(0, steps[played].cumsum())
        totals = np.append(0, own[played].cumsum(dtype=np.float64))
        sums, counts = (np.diff(np.interp(edges, ends, y)) for y in (totals, np.arange(len(ends))))
        if reached := np.count_nonzero(counts):
            row[:reached] = sums[:reached] / counts[:reached]
            row[reached:] = row[reached - 1]
        elif played.any():
            row[:] = own[played][-1]
    return means
