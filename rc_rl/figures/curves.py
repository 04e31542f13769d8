"""Learning curves and the share of agents that have solved the task, by episode or by step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from rc_rl.analysis.groups import Group, by_environment, groups
from rc_rl.analysis.statistics import MIN_SEEDS, iqm_estimate
from rc_rl.figures import labels, multiples, style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.results import Results

BINS, MAX_IN_A_PANEL = 100, 6
IN_THE_FOLDER = style.Look(width=140)


def learning_curves(every: Sequence[Group], width: float | None, greedy: bool = False) -> Chart:
    """The IQM over seeds: of returns, or of steps where the task is to take few.

    With too few seeds for an interval, each seed is a thin line. If `greedy`, it shows the
    evaluations in training.
    """
    if width and len(environments := by_environment(every)) > 1:
        return _side_by_side(
            environments, labels.title(every), partial(learning_curves, greedy=greedy)
        )
    of_lengths = not greedy and all(
        group.point.criterion and group.point.criterion.on_length for group in every
    )
    in_steps = greedy or any(group.point.steps for group in every)
    shown = [group for group in every if group.counted.any()]
    chances = {float(group.random_play[0]) for group in shown}
    chance = chances.pop() if len(chances) == 1 and not of_lengths else np.nan

    def finish(axes: Axes) -> None:
        if of_lengths:
            axes.set(xlabel="Trial", ylabel="Steps to goal")
            axes.update_datalim([(1, 0)])
        else:
            axes.set(xlabel="Episode", ylabel="Greedy return" if greedy else "Return")
        if np.isfinite(chance):
            axes.axhline(chance, color="0.35", linestyle=":", linewidth=0.8)
        axes.locator_params("x", integer=True)
        if in_steps:
            axes.set_xlabel("Steps")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))

    sizes = [int(group.counted.sum()) for group in shown]
    note = labels.estimate_note(sizes) if shown else "no episode yet"
    note += labels.dots_note(sizes)
    note += "; dotted: random play" if np.isfinite(chance) else ""
    note += (
        f"; {len(every) - len(shown):,} points have not played"
        if 0 < len(shown) < len(every)
        else ""
    )
    if any(group.agents["stopped_at_step"].any() for group in shown):
        note += "; an agent that has stopped keeps its last value"
    measure = "evaluations" if greedy else "lengths" if of_lengths else "returns"
    draw = partial(_learning, measure, in_steps)
    return multiples.chart(_curves(shown, draw), finish, labels.title(shown or every), note, width)


def _side_by_side(
    environments: Sequence[Sequence[Group]], title: str, chart_of: Callable[..., Chart]
) -> Chart:
    """Return a panel for each environment, with axes of its own."""
    panels, notes = [], []
    curves = [list(map(_without_the_task, own[:MAX_IN_A_PANEL])) for own in environments]
    are_alike = len({tuple(map(labels.of_group, own)) for own in curves}) == 1
    for shown in curves[: multiples.MAX_PANELS]:
        name, chart = shown[0].settings["env.id"], chart_of(shown, None)
        panels.append(
            Panel(
                partial(_of_task, name, chart.panels[0], are_alike), name, labels.value_text(name)
            )
        )
        notes.append(chart.note)
    total, count = (
        sum(map(len, environments)),
        sum(len(e[:MAX_IN_A_PANEL]) for e in environments[: len(panels)]),
    )
    note = max(notes, key=len) + (
        f"; the first {count} of {total:,} points" if count < total else ""
    )
    return Chart(panels, title, note, aspect=0.5)


def _without_the_task(group: Group) -> Group:
    return replace(group, swept={k: v for k, v in group.swept.items() if k != "env.id"})


def _of_task(name: str, panel: Panel, shares_a_legend: bool, axes: Axes) -> pd.DataFrame:
    table = panel.draw(axes).assign(**{"env.id": name})
    if not shares_a_legend and axes.get_legend_handles_labels()[1]:
        axes.legend(frameon=False)
    return table


def _learning(name: str, in_steps: bool, group: Group, axes: Axes, **line: Any) -> pd.DataFrame:
    places, means = group.curves(name, BINS, in_steps)
    estimate, colour = iqm_estimate(means), line.pop("color")
    style.band(axes, places, estimate, colour, marker="o" if len(places) == 1 else None, **line)
    columns = {"step" if in_steps else "episode": places, "seeds": len(means)}
    columns |= dict(zip(("iqm", "low", "high"), estimate, strict=True))
    if 1 < len(means) < MIN_SEEDS:
        axes.plot(places, means.T, color=colour, linewidth=0.4, alpha=0.25, zorder=1)
        columns |= {
            f"seed_{s}": own for s, own in zip(group.of_counted("seed"), means, strict=True)
        }
    return pd.DataFrame(columns | {"random_play": group.random_play[0]})


def solved_share(every: Sequence[Group], width: float | None) -> Chart:
    """For groups with verdicts. By episode, a curve ends where the last window can begin."""
    if width and len(environments := by_environment(every)) > 1:
        return _side_by_side(environments, labels.title(every), solved_share)
    in_steps = any(group.point.steps for group in every)

    def finish(axes: Axes) -> None:
        unit = "step" if in_steps else "episode"
        axes.set(xlabel=f"First {unit} of the solving window", ylabel="Agents solved (%)")
        axes.set_ylim(-3, 103)
        if in_steps:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))

    note = labels.seeds_text([len(group.solved_at) for group in every])
    curves = _curves(every, partial(_solved, in_steps))
    return multiples.chart(curves, finish, labels.title(every), note, width)


def _solved(in_steps: bool, group: Group, axes: Axes, **line: Any) -> pd.DataFrame:
    assert group.point.criterion is not None
    found = group.agents["solved_at_step" if in_steps else "solved_at"][group.complete]
    starts = np.sort(found[found > 0])
    end = group.reach(True) if in_steps else group.point.budget - group.point.criterion.window + 1
    places = [0, *starts, max([end, *starts])]
    shares = 100 * np.arange(len(places)).clip(max=len(starts)) / len(found)
    axes.step(places, shares, where="post", **line)
    unit = "step" if in_steps else "episode"
    return pd.DataFrame({unit: places, "seeds": len(found), "solved_percent": shares})


def _curves(every: Sequence[Group], draw: Callable[..., pd.DataFrame]) -> list[multiples.Curve]:
    return [
        multiples.Curve(
            partial(draw, each),
            labels.of_group(each),
            each.label,
            each.swept,
            each.score,
            each.trial,
        )
        for each in every
    ]


def save_reward_figure(results: Results) -> None:
    figure, _ = learning_curves(groups(results), IN_THE_FOLDER.width).figure(IN_THE_FOLDER)
    style.save(figure, results.folder / "rewards.png", dpi=170)
