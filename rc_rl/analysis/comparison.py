"""Groups from several runs, and the comparison of two groups on like terms."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from rc_rl.analysis.groups import Group, groups, pooled
from rc_rl.errors import UserError
from rc_rl.results import Results
from rc_rl.results.measures import iqm, recent_count, recent_mean

HEADINGS = ["point", "difference in IQM", "chance of improvement", "p", "terms"]


def run_labels(runs: Sequence[Results]) -> list[str]:
    """The shortest ends of their paths that tell the folders apart."""
    paths = [run.folder.resolve().parts for run in runs]
    length = 1
    while len({path[-length:] for path in paths}) < len(set(paths)):
        length += 1
    return [str(Path(*path[-length:])) for path in paths]


def comparable_groups(runs: Sequence[Results]) -> list[Group]:
    """A group for each point. Runs of the same point with different seeds are pooled."""
    if len({run.run.plan.id for run in runs}) < len(runs):
        raise UserError("The same run is given twice. Give each folder once.")
    if len(runs) == 1:
        return groups(runs[0])

    pools: dict[object, list[Group]] = {}
    for run, name in zip(runs, run_labels(runs), strict=True):
        for group in groups(run):
            group = replace(group, label=f"{name}: {group.label}" if run.swept else name, run=name)
            point = frozenset(group.settings.items())
            seeds = group.agents["seed"]
            repeats = any(seeds.isin(other.agents["seed"]).any() for other in pools.get(point, []))
            pools.setdefault((point, name) if repeats else point, []).append(group)
    return [pooled(each) for each in pools.values()]


def compare(group: Group, baseline: Group) -> list[str]:
    """Return its row under `HEADINGS`, for two groups of one task.

    Unless both had the same budget and a final play, it goes by the last episodes of training
    after as many episodes or steps as both have had.
    """
    if group.is_outside or baseline.is_outside:
        return _with_another_tool(group, baseline)
    in_steps, both = bool(group.point.steps or baseline.point.steps), (group, baseline)
    reach = min(each.reach(in_steps) for each in both)
    budgets = {(each.point.steps, each.point.budget) for each in both}
    if is_final := len(budgets) == 1 and all(each.has_final_play for each in both):
        new, old = (pd.Series(g.of_counted("final_return"), g.of_counted("seed")) for g in both)
    else:
        new, old = (_recent_returns(each, reach, in_steps) for each in both)
    if new.empty or old.empty:
        return [group.label, "–", "–", "–", f"not compared: no episode ends in {reach:,} steps"]
    shared = new.index.intersection(old.index)
    # One seed gives both agents the same draws, so they are not independent.
    if 2 * len(shared) >= min(len(new), len(old)):
        new, old = new[shared], old[shared]
        terms = f"paired by {len(shared)} shared seeds"
        chance = ((new > old).sum() + (new == old).sum() / 2) / len(shared)
        p_value = stats.wilcoxon(new, old).pvalue if (new != old).any() else np.nan
    else:
        new = new.drop(shared)
        terms = f"{len(new)} against {len(old)} other seeds"
        wins, p_value = stats.mannwhitneyu(new, old)
        chance = wins / (len(new) * len(old))
    unit = "steps" if in_steps else "episodes"
    terms = f"{'final play' if is_final else 'training'} after {reach:,} {unit}, {terms}"
    return _cells(group, new.to_numpy(), old.to_numpy(), chance, p_value, terms)


def _with_another_tool(group: Group, baseline: Group) -> list[str]:
    new, old = (each.of_counted("final_return") for each in (group, baseline))
    wins, p_value = stats.mannwhitneyu(new, old)
    steps = " and ".join(f"{each.reach(True):,}" for each in (group, baseline))
    terms = f"final returns after {steps} steps, {len(new)} against {len(old)} other seeds"
    return _cells(group, new, old, wins / (len(new) * len(old)), p_value, terms)


def _cells(
    group: Group, new: np.ndarray, old: np.ndarray, chance: float, p_value: float, terms: str
) -> list[str]:
    significance = "–" if np.isnan(p_value) else f"{p_value:.2g}"
    return [group.label, f"{iqm(new) - iqm(old):+.3g}", f"{chance:.2f}", significance, terms]


def _recent_returns(group: Group, reach: int, in_steps: bool) -> pd.Series:
    returns, lengths = group.returns[group.counted], group.lengths[group.counted]
    used = (lengths if in_steps else lengths > 0).cumsum(1)
    played = ((lengths > 0) & (used <= reach)).sum(1)
    finals = recent_mean(returns, played, recent_count(played, in_steps))
    return pd.Series(finals, index=group.of_counted("seed")).dropna()
