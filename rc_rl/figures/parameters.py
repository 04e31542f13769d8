"""How a sweep's results depend on its settings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis.groups import Group
from rc_rl.analysis.statistics import Estimate, iqm_estimate, share_estimate
from rc_rl.figures import labels, maps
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
            table = maps.measure_line(keys[0], [x for (x,) in places], label, estimates, axes)
        else:
            table = maps.heat_map(keys, places, label, estimates, axes)
        by_place = {tuple(place): size for place, size in zip(places, sizes, strict=True)}
        table["seeds"] = [by_place[place] for place in zip(*map(table.get, keys), strict=True)]
        return table.rename(columns={"value": measure})

    note = labels.estimate_note(sizes, interval=len(keys) == 1)
    if measure == "solved":
        note = labels.seeds_text(sizes) + (", with 95% intervals" if len(keys) == 1 else "")
    aspect = 0.62 if len(keys) == 1 else 0.7
    return Chart([Panel(draw)], labels.title(every), note, aspect)


def slices(keys: Sequence[str], every: Sequence[Group]) -> list[list[Group]]:
    """The groups for a figure over the first two keys, for each choice of the others."""
    found: dict[Any, dict[Any, Group]] = {}
    for group in every:
        place = tuple(map(group.point.settings.get, keys))
        found.setdefault(place[2:], {}).setdefault(place[:2], group)
    return [list(cells.values()) for cells in found.values() if len(cells) > 1]
