"""Figures by episode: learning curves, and the share of agents that have solved the task."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from rc_rl.analysis.groups import Group, groups, spread
from rc_rl.analysis.statistics import MIN_SEEDS, binned, iqm_estimate
from rc_rl.figures import style
from rc_rl.results import Results

MAX_CURVES = 8
BINS = 100


def learning_curves(every: Sequence[Group]) -> Figure:
    """The IQM over seeds: of returns, or of steps where the task is to take few.

    With too few seeds for an interval, each seed is a thin line.
    """
    in_steps = all(group.point.criterion and group.point.criterion.on_length for group in every)
    figure, (panel,) = style.new_figure()
    shown = spread(every, MAX_CURVES)
    for group, colour in zip(shown, style.colours(len(shown)), strict=True):
        episodes, means = binned(group.curves("lengths" if in_steps else "returns"), BINS)
        marker = "o" if len(episodes) == 1 else None
        style.band(panel, episodes, iqm_estimate(means), colour, group.label, marker=marker)
        if 1 < len(means) < MIN_SEEDS:
            panel.plot(episodes, means.T, color=colour, linewidth=0.5, alpha=0.25, zorder=1)
    if in_steps:
        panel.set(xlabel="Trial", ylabel="Steps to goal", ylim=(0, None))
    else:
        panel.set(xlabel="Episode", ylabel="Return")
    tasks = ", ".join(dict.fromkeys(group.settings["env.id"] for group in every))
    panel.set_title(f"{style.plain(tasks)}: {_what_is_drawn(shown)}", fontsize=10)
    style.legend(figure, _selection(shown, every))
    return figure


def _what_is_drawn(shown: Sequence[Group]) -> str:
    sizes = [int(group.counted.sum()) for group in shown] or [0]
    if max(sizes) <= 1:
        return "one seed" if shown else "no episode yet"
    seeds = f"{sizes[0]:,}" if len(set(sizes)) == 1 else f"{min(sizes):,} to {max(sizes):,}"
    if max(sizes) < MIN_SEEDS:
        return f"IQM of {seeds} seeds, and each seed"
    return f"IQM of {seeds} seeds, with its 95% interval"


def solved_share(every: Sequence[Group]) -> Figure:
    """For groups with verdicts. A curve ends where the last window can begin."""
    figure, (panel,) = style.new_figure()
    shown = spread(every, MAX_CURVES)
    for group, colour in zip(shown, style.colours(len(shown)), strict=True):
        assert group.point.criterion is not None
        starts = np.sort(group.solved_at[group.solved_at > 0])
        shares = 100 * np.arange(len(starts) + 1) / len(group.solved_at)
        episodes = [0, *starts, group.point.episodes - group.point.criterion.window + 1]
        label = style.plain(group.label)
        panel.step(episodes, [*shares, shares[-1]], where="post", color=colour, label=label)
    panel.set(
        xlabel="First episode of the solving window", ylabel="Agents solved (%)", ylim=(-2, 102)
    )
    style.legend(figure, _selection(shown, every))
    return figure


def _selection(shown: Sequence[Group], every: Sequence[Group]) -> str:
    if sum(group.counted.any() for group in every) > len(shown):
        return f"{len(shown)} of {len(every):,} points, from best to worst final return"
    return "The points that have played" if len(shown) < len(every) else ""


def save_reward_figure(results: Results) -> None:
    style.save(learning_curves(groups(results)), results.folder / "rewards", ["png"])
