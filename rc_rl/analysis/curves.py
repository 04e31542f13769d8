"""Figures by episode: learning curves, and the share of agents that have solved the task."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from rc_rl.analysis import style
from rc_rl.analysis.groups import Group, spread
from rc_rl.analysis.statistics import binned, iqm_estimate
from rc_rl.config.schema import MAZE_ID
from rc_rl.envs.maze.rules import MAX_STEPS

MAX_CURVES = 8
BINS = 100


def learning_curves(every: Sequence[Group]) -> Figure:
    """The IQM over seeds with its bootstrap interval: of returns, or in the maze of steps."""
    maze = all(group.point.config.env.id == MAZE_ID for group in every)
    figure, (panel,) = style.new_figure()
    shown = spread(every, MAX_CURVES)
    for group, colour in zip(shown, style.colours(len(shown)), strict=True):
        values = group.curves("lengths" if maze else "returns")
        if values.size:
            episodes, means = binned(values, BINS)
            marker = "o" if len(episodes) == 1 else None
            style.band(
                panel, episodes, iqm_estimate(means, 500), colour, group.label, marker=marker
            )
    panel.set(xlabel="Trial" if maze else "Episode", ylabel="Steps to goal" if maze else "Return")
    if maze:
        panel.set_ylim(0, MAX_STEPS + 2)
    panel.set_title(f"{style.plain(_tasks(every))}: IQM and 95% interval over seeds", fontsize=10)
    style.legend(figure, _selection(shown, every))
    return figure


def solved_share(every: Sequence[Group]) -> Figure:
    figure, (panel,) = style.new_figure()
    shown = spread(every, MAX_CURVES)
    for group, colour in zip(shown, style.colours(len(shown)), strict=True):
        starts = np.sort(group.solved_at[group.solved_at > 0])
        shares = 100 * np.arange(len(starts) + 1) / len(group.solved_at)
        episodes = [0, *starts, group.point.config.episodes]
        panel.step(
            episodes,
            [*shares, shares[-1]],
            where="post",
            color=colour,
            label=style.plain(group.label),
        )
    panel.set(
        xlabel="First episode of the solving window", ylabel="Agents solved (%)", ylim=(-2, 102)
    )
    style.legend(figure, _selection(shown, every))
    return figure


def _tasks(every: Sequence[Group]) -> str:
    return ", ".join(dict.fromkeys(group.point.config.env.id for group in every))


def _selection(shown: Sequence[Group], every: Sequence[Group]) -> str:
    return (
        f"{len(shown)} of {len(every)} points, from best to worst"
        if len(shown) < len(every)
        else ""
    )
