"""Learning curves and the share of agents that have solved the task, by episode or by step."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rc_rl.analysis.groups import Group, groups, spread
from rc_rl.analysis.statistics import MIN_SEEDS, iqm_estimate
from rc_rl.figures import style
from rc_rl.results import Results

MAX_CURVES = 8
BINS = 100


def learning_curves(every: Sequence[Group]) -> Figure:
    """The IQM over seeds: of returns, or of steps where the task is to take few.

    With too few seeds for an interval, each seed is a thin line.
    """
    of_lengths = all(group.point.criterion and group.point.criterion.on_length for group in every)
    in_steps = any(group.point.steps for group in every)
    figure, (panel,) = style.new_figure()
    shown = spread(every, MAX_CURVES)
    for group, colour in zip(shown, style.colours(len(shown)), strict=True):
        places, means = group.curves("lengths" if of_lengths else "returns", BINS, in_steps)
        marker = "o" if len(places) == 1 else None
        style.band(panel, places, iqm_estimate(means), colour, group.label, marker=marker)
        if 1 < len(means) < MIN_SEEDS:
            panel.plot(places, means.T, color=colour, linewidth=0.5, alpha=0.25, zorder=1)
    if of_lengths:
        panel.set(xlabel="Trial", ylabel="Steps to goal", ylim=(0, None))
    else:
        panel.set(xlabel="Episode", ylabel="Return")
        _mark_random_play(panel, shown)
    if in_steps:
        panel.set_xlabel("Steps")
        panel.xaxis.set_major_formatter(EngFormatter(sep=" "))
    tasks = ", ".join(dict.fromkeys(group.settings["env.id"] for group in every))
    panel.set_title(f"{style.plain(tasks)}: {_what_is_drawn(shown)}", fontsize=10)
    style.legend(figure, _selection(shown, every))
    return figure


def _mark_random_play(panel: Axes, shown: Sequence[Group]) -> None:
    """If it is known, and the same for all."""
    scores = {float(group.random_play[0]) for group in shown}
    if len(scores) == 1 and np.isfinite(score := scores.pop()):
        panel.axhline(score, color="0.45", linestyle=":", linewidth=1)
        at_the_right = panel.get_yaxis_transform()
        panel.text(
            1, score, "random play", transform=at_the_right, ha="right", va="bottom", fontsize=8
        )


def _what_is_drawn(shown: Sequence[Group]) -> str:
    sizes = [int(group.counted.sum()) for group in shown] or [0]
    if max(sizes) <= 1:
        return "one seed" if shown else "no episode yet"
    seeds = f"{sizes[0]:,}" if len(set(sizes)) == 1 else f"{min(sizes):,} to {max(sizes):,}"
    if max(sizes) < MIN_SEEDS:
        return f"IQM of {seeds} seeds, and each seed"
    return f"IQM of {seeds} seeds, with its 95% interval"


def solved_share(every: Sequence[Group]) -> Figure:
    """For groups with verdicts. By episode, a curve ends where the last window can begin."""
    figure, (panel,) = style.new_figure()
    shown, in_steps = spread(every, MAX_CURVES), any(group.point.steps for group in every)
    for group, colour in zip(shown, style.colours(len(shown)), strict=True):
        assert group.point.criterion is not None
        found = group.agents["solved_at_step" if in_steps else "solved_at"][group.complete]
        starts = np.sort(found[found > 0])
        shares = 100 * np.arange(len(starts) + 1) / len(found)
        end = (
            group.reach(True) if in_steps else group.point.budget - group.point.criterion.window + 1
        )
        places, label = [0, *starts, max([end, *starts])], style.plain(group.label)
        panel.step(places, [*shares, shares[-1]], where="post", color=colour, label=label)
    unit = "step" if in_steps else "episode"
    panel.set(
        xlabel=f"First {unit} of the solving window", ylabel="Agents solved (%)", ylim=(-2, 102)
    )
    if in_steps:
        panel.xaxis.set_major_formatter(EngFormatter(sep=" "))
    style.legend(figure, _selection(shown, every))
    return figure


def _selection(shown: Sequence[Group], every: Sequence[Group]) -> str:
    if sum(group.counted.any() for group in every) > len(shown):
        return f"{len(shown)} of {len(every):,} points, from best to worst final return"
    return "The points that have played" if len(shown) < len(every) else ""


def save_reward_figure(results: Results) -> None:
    style.save(learning_curves(groups(results)), results.folder / "rewards", ["png"])
