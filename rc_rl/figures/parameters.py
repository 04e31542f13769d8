"""How a sweep's results depend on its settings."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis.groups import Group
from rc_rl.analysis.statistics import Estimate, iqm_estimate, share_estimate
from rc_rl.figures import labels, maps, multiples
from rc_rl.figures.chart import Chart, Panel


class Measure(NamedTuple):
    label: str
    of: Callable[[Group], Estimate]


MEASURES = {
    "final_return": Measure("Final return", lambda group: group.final),
    "mean_return": Measure(
        "Mean return in training", lambda group: iqm_estimate(group.of_counted("mean_return"))
    ),
    "solved": Measure(
        "Agents solved (%)", lambda group: share_estimate(group.solved, len(group.solved_at))
    ),
}


def over(keys: Sequence[str], every: Sequence[Group], measure: str) -> Chart:
    """A line over one key, or a heat map over two. The groups differ in those alone."""
    label, estimates = MEASURES[measure].label, list(map(MEASURES[measure].of, every))
    places = [[group.point.settings.get(key) for key in keys] for group in every]
    sizes = [int(group.counted.sum()) for group in every]

    def draw(axes: Axes) -> pd.DataFrame:
        if len(keys) == 1:
            values, seeds = [x for (x,) in places], _each_seed(every, measure)
            table = maps.measure_line(keys[0], values, label, estimates, axes, seeds)
        else:
            table = maps.heat_map(keys, places, label, estimates, axes)
        by_place = {tuple(place): size for place, size in zip(places, sizes, strict=True)}
        table["seeds"] = [by_place[place] for place in zip(*map(table.get, keys), strict=True)]
        return table.rename(columns={"value": measure})

    note = _note(every, measure, interval=len(keys) == 1)
    aspect = 0.62 if len(keys) == 1 else 0.7
    return Chart([Panel(draw)], labels.title(every), note, aspect)


def suits_lines(keys: Sequence[str], every: Sequence[Group]) -> bool:
    """Whether the first of two keys is a number, and the second a choice among a few names."""
    numbers, names = ({group.point.settings.get(key) for group in every} for key in keys)
    are_few_names = len(names) <= multiples.MAX_OVERLAID and not any(map(labels.is_number, names))
    return are_few_names and all(map(labels.is_number, numbers))


def lines(keys: Sequence[str], every: Sequence[Group], measure: str) -> Chart:
    """A line over the first key for each value of the second."""
    (key, choice), (label, of) = keys, MEASURES[measure]
    by_choice: dict[Any, list[Group]] = {}
    for group in every:
        by_choice.setdefault(group.point.settings.get(choice), []).append(group)
    curves = [
        multiples.Curve(
            partial(
                maps.line,
                key,
                [each.point.settings[key] for each in own],
                list(map(of, own)),
                seeds=_each_seed(own, measure),
            ),
            labels.setting_text(choice, value),
            f"{choice}={value}",
            {choice: value},
        )
        for value, own in by_choice.items()
    ]
    note = _note(every, measure, interval=True)
    return multiples.chart(
        curves, lambda axes: axes.set_ylabel(label), labels.title(every), note, None
    )


def _each_seed(every: Sequence[Group], measure: str) -> list[pd.Series]:
    if measure == "solved":  # a share has an interval for any number of seeds
        return []
    return [pd.Series(group.of_counted(measure), group.of_counted("seed")) for group in every]


def _note(every: Sequence[Group], measure: str, interval: bool) -> str:
    sizes = [int(group.counted.sum()) for group in every]
    if measure == "solved":
        return labels.seeds_text(sizes) + (", 95% interval" if interval else "")
    return labels.estimate_note(sizes, interval) + labels.dots_note(sizes) * interval


def slices(keys: Sequence[str], every: Sequence[Group]) -> list[list[Group]]:
    """The groups for a figure over the first two keys, for each choice of the others."""
    found: dict[Any, dict[Any, Group]] = {}
    for group in every:
        place = tuple(map(group.point.settings.get, keys))
        found.setdefault(place[2:], {}).setdefault(place[:2], group)
    return [list(cells.values()) for cells in found.values() if len(cells) > 1]
