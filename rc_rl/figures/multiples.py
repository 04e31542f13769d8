"""A few curves in one panel, or many as small multiples."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rc_rl.figures import labels, style
from rc_rl.figures.chart import NARROWEST, Chart, Panel

MAX_OVERLAID, MAX_PANELS, MAX_ROWS = 3, 12, 6
MAX_KEYS = 3  # that a label has room for


class Curve(NamedTuple):
    """`draw(axes, color=, linestyle=, label=)` returns its numbers."""

    draw: Callable[..., pd.DataFrame]
    label: str  # for Matplotlib
    name: str  # for files and tables
    swept: Mapping[str, Any]
    score: float = 0  # if there are too many, those shown are spread over this
    number: int | None = None  # to call it by, if that is not its place among the curves


def overlaid(curves: Sequence[Curve], finish: Callable[[Axes], object]) -> Panel:
    """`finish` labels the axes."""

    def draw(axes: Axes) -> pd.DataFrame:
        tables = []
        for n, (curve, colour) in enumerate(zip(curves, style.colours(len(curves)), strict=True)):
            line = {"color": colour, "linestyle": style.DASHES[n % len(style.DASHES)]}
            table = curve.draw(axes, label=curve.label if len(curves) > 1 else None, **line)
            for key, value in reversed({"point": curve.name, **curve.swept}.items()):
                table.insert(0, key, [value] * len(table))
            tables.append(table)
        finish(axes)
        return pd.concat(tables) if tables else pd.DataFrame()

    return Panel(draw, *([curves[0].name, curves[0].label] if len(curves) == 1 else []))


def chart(
    curves: Sequence[Curve],
    finish: Callable[[Axes], object],
    title: str,
    note: str,
    width: float | None,
) -> Chart:
    """For a figure of `width` mm; None keeps to one panel, however many curves there are."""
    have_short_labels = len(curves) < 2 or all(len(curve.swept) <= MAX_KEYS for curve in curves)
    if width is None or (len(curves) <= MAX_OVERLAID and have_short_labels):
        return Chart([Panel(overlaid(curves, finish).draw)], title, note)
    shown, headings = _grid(curves, width) or (_spread(curves), None)
    if len(shown) < len(curves):
        order = "" if headings else ", from best to worst"
        note += f"; {len(shown)} of {len(curves):,} points{order}"
    if not have_short_labels:
        numbers = {id(c): n if c.number is None else c.number for n, c in enumerate(curves)}
        shown = [curve._replace(label=f"No. {numbers[id(curve)]}") for curve in shown]
        note += "; the CSV has their settings, in this order"
    panels = list(map(partial(overlaid, finish=finish), ([curve] for curve in shown)))
    columns = len(headings[0]) if headings else None
    return Chart(panels, title, note, columns=columns, alike=True, headings=headings)


def _spread(curves: Sequence[Curve]) -> Sequence[Curve]:
    if len(curves) <= MAX_PANELS:
        return curves
    return _evenly(sorted(curves, key=lambda curve: -curve.score), MAX_PANELS)


def _evenly(items: Sequence[Any], most: int) -> list[Any]:
    return [
        items[n] for n in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    ]


def _grid(
    curves: Sequence[Curve], width: float
) -> tuple[list[Curve], tuple[list[str], list[str]]] | None:
    """If they are every pair of two keys' values: a column and a row for each value that fits."""
    keys = list(curves[0].swept)
    if len(keys) != 2 or any(list(curve.swept) != keys for curve in curves):
        return None
    levels = {key: labels.levels([curve.swept[key] for curve in curves]) for key in keys}
    cells = {frozenset(curve.swept.items()): curve for curve in curves}
    if not len(cells) == len(curves) == math.prod(map(len, levels.values())):
        return None
    room = int((width - 10) // NARROWEST)
    across, down = sorted(keys, key=lambda key: len(levels[key]), reverse=True)
    across, down = (across, down) if len(levels[across]) <= room else (down, across)
    columns, rows = _evenly(levels[across], room), _evenly(levels[down], MAX_ROWS)
    shown = [cells[frozenset([(across, x), (down, y)])] for y in rows for x in columns]
    return shown, (
        [labels.setting_text(across, value) for value in columns],
        [labels.setting_text(down, value) for value in rows],
    )
