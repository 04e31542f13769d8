"""Figures over swept settings: a line for one key, and a heat map for two."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rc_rl.analysis.statistics import Estimate
from rc_rl.figures import style

MAX_TICKS = 12
MAX_LABELLED_CELLS = 100


def line_plot(
    key: str, values: Sequence[Any], measures: Mapping[str, Sequence[Estimate]]
) -> Figure:
    """A panel for each measure, which has an estimate for each of `values`."""
    figure, panels = style.new_figure(1, len(measures), (3.7 * len(measures) + 0.6, 3.3))
    levels = _levels(values)
    numeric = all(map(_is_number, levels))
    x = np.array(values if numeric else [levels.index(value) for value in values], dtype=float)
    order = x.argsort()
    for panel, (name, estimates) in zip(panels, measures.items(), strict=True):
        value, low, high = np.array(estimates, dtype=float)[order].T
        colour = style.PALETTE[0]
        if numeric:
            marker = "o" if len(x) <= 2 * MAX_TICKS else None
            style.band(panel, x[order], Estimate(value, low, high), colour, marker=marker)
        else:
            panel.plot(x[order], value, "o", color=colour)
            panel.vlines(x[order], low, high, color=colour, linewidth=1.2)
        panel.set(xlabel=key, ylabel=name)
        if not numeric:
            _label(panel.xaxis, levels)
        elif x.min() > 0 and x.max() > 50 * x.min():
            panel.set_xscale("log")
    return figure


def heat_map(
    keys: Sequence[str], pairs: Sequence[Sequence[Any]], measures: Mapping[str, Sequence[float]]
) -> Figure:
    """A panel for each measure, which has a number for each pair of the two keys' values.

    Points that do not lie on a grid, as a search's do not, are drawn as coloured dots.
    """
    figure, panels = style.new_figure(1, len(measures), (3.9 * len(measures), 3.4))
    xs, ys = zip(*pairs, strict=True)
    across, up = _levels(xs), _levels(ys)
    scattered = len(across) * len(up) > 2 * len(pairs) and all(map(_is_number, across + up))
    for panel, (name, numbers) in zip(panels, measures.items(), strict=True):
        limits: dict[str, Any] = {"vmin": 0, "vmax": 100} if "%" in name else {}
        picture: Any = (
            panel.scatter(xs, ys, c=numbers, **limits)
            if scattered
            else _cells(panel, pairs, numbers, across, up, limits)
        )
        panel.set(xlabel=keys[0], ylabel=keys[1])
        panel.set_title(name, fontsize=10)
        figure.colorbar(picture, ax=panel)
    return figure


def _cells(
    panel: Axes,
    pairs: Sequence[Sequence[Any]],
    numbers: Sequence[float],
    across: list[Any],
    up: list[Any],
    limits: dict[str, Any],
) -> Any:
    grid = np.full((len(up), len(across)), np.nan)
    for (x, y), number in zip(pairs, numbers, strict=True):
        grid[up.index(y), across.index(x)] = number
    picture: Any = panel.imshow(grid, origin="lower", aspect="auto", **limits)
    panel.grid(False)
    _label(panel.xaxis, across)
    _label(panel.yaxis, up)
    if grid.size <= MAX_LABELLED_CELLS:
        for row, column in np.argwhere(~np.isnan(grid)):
            number = grid[row, column]
            colour = "black" if picture.norm(number) > 0.6 else "white"
            panel.text(
                column, row, f"{number:.3g}", ha="center", va="center", color=colour, fontsize=8
            )
    return picture


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _levels(values: Sequence[Any]) -> list[Any]:
    levels = list(dict.fromkeys(values))
    return sorted(levels) if all(map(_is_number, levels)) else levels


def _level_text(level: Any) -> str:
    if _is_number(level):
        return f"{level:.4g}"
    return "none" if level is None else style.plain(str(level))


def _label(axis: Any, levels: Sequence[Any]) -> None:
    places = range(0, len(levels), -(-len(levels) // MAX_TICKS))
    texts = [_level_text(levels[n]) for n in places]
    crowded = axis.axis_name == "x" and sum(map(len, texts)) > 30
    axis.set_ticks(places, texts, **({"rotation": 40, "ha": "right"} if crowded else {}))
