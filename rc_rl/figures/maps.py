"""Panels over swept settings: a line for one key, and a heat map for two."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import NullFormatter

from rc_rl.analysis.statistics import MIN_SEEDS, Estimate
from rc_rl.analysis.tables import digits_for
from rc_rl.figures import labels, style

MAX_TICKS = 12
CELL = (8, 4.5)  # mm: the least that holds a number
MEASURE_RATIO = 100  # a measure gets a logarithmic axis only if it spans so much


def places(key: str, values: Sequence[Any], axes: Axes) -> np.ndarray:
    """Set up the x axis for a key, and give each value's x. Names get a tick each."""
    (label, size), levels = labels.axis_label(key, values), labels.levels(values)
    axes.set_xlabel(label)
    if all(map(labels.is_number, levels)):
        axes.set_xscale(**labels.scale(np.array(values) / size))
        if axes.get_xscale() == "log":
            _log_ticks(axes, np.array(values) / size)
        return np.array(values) / size
    axes.set_xlim(-0.5, len(levels) - 0.5)
    _ticks(axes.xaxis, levels, size)
    return np.array([levels.index(value) for value in values])


def _log_ticks(axes: Axes, values: np.ndarray) -> None:
    """Matplotlib labels minor ticks if fewer than two powers of ten show, and those collide."""
    low, high = np.log10([values.min(), values.max()])
    if np.floor(high) - np.ceil(low) < 1:
        ticks = [float(f"{tick:.2g}") for tick in np.logspace(low, high, 3)]
        axes.set_xticks(ticks, map(labels.value_text, ticks))
    axes.xaxis.set_minor_formatter(NullFormatter())


def line(
    key: str,
    values: Sequence[Any],
    estimates: Sequence[Estimate],
    axes: Axes,
    seeds: Sequence[pd.Series] = (),
    **look: Any,
) -> pd.DataFrame:
    """Draw an estimate for each of a key's `values`, and its `seeds` if it has no interval."""
    x, colour = places(key, values, axes), look.pop("color", style.PALETTE[0])
    few = [own if 1 < len(own) < MIN_SEEDS else own[:0] for own in seeds]
    for place, own in zip(x, few, strict=False):
        axes.scatter([place] * len(own), own, 5, [colour], alpha=0.45, linewidths=0)
    order = x.argsort(kind="stable")
    x, estimate = x[order], Estimate(*np.array(estimates, dtype=float)[order].T)
    if all(map(labels.is_number, values)):
        marker = "o" if len(x) <= 2 * MAX_TICKS else None
        style.band(axes, x, estimate, colour, marker=marker, **look)
    else:
        axes.plot(x, estimate.value, "o", color=colour, label=look.get("label"))
        axes.vlines(x, estimate.low, estimate.high, color=colour)
    ordered = pd.Series([values[n] for n in order], dtype=object)
    each_seed = pd.DataFrame([few[n] for n in order] if few else []).reset_index(drop=True)
    return pd.DataFrame({key: ordered, **estimate._asdict()}).join(each_seed.add_prefix("seed_"))


def measure_line(
    key: str,
    values: Sequence[Any],
    measure: str,
    estimates: Sequence[Estimate],
    axes: Axes,
    seeds: Sequence[pd.Series] = (),
) -> pd.DataFrame:
    table = line(key, values, estimates, axes, seeds)
    if _spans_decades(measure, table["value"].to_numpy()):
        axes.set_yscale("log")
    axes.set_ylabel(measure)
    return table


def heat_map(
    keys: Sequence[str],
    pairs: Sequence[Sequence[Any]],
    measure: str,
    estimates: Sequence[Estimate],
    axes: Axes,
) -> pd.DataFrame:
    """An estimate for each pair of the two keys' values.

    Points that do not lie on a grid, as a search's do not, are drawn as coloured dots.
    """
    columns = list(zip(*pairs, strict=True))
    (x_label, x_size), (y_label, y_size) = map(labels.axis_label, keys, columns)
    across, up = map(labels.levels, columns)
    numbers, low, high = np.array(estimates, dtype=float).T
    norm = Normalize(0, 100) if "%" in measure else Normalize()
    norm = LogNorm() if _spans_decades(measure, numbers) else norm
    picture: Any
    if len(across) * len(up) > 2 * len(pairs) and all(map(labels.is_number, across + up)):
        x, y = np.array(columns[0]) / x_size, np.array(columns[1]) / y_size
        picture = axes.scatter(x, y, c=numbers, norm=norm, s=22, linewidths=0)
        axes.set_xscale(**labels.scale(x))
        axes.set_yscale(**labels.scale(y))
    else:
        grid = np.full((len(up), len(across)), np.nan)
        for (x_value, y_value), number in zip(pairs, numbers, strict=True):
            grid[up.index(y_value), across.index(x_value)] = number
        picture = _cells(axes, grid, norm)
        _ticks(axes.xaxis, across, x_size)
        _ticks(axes.yaxis, up, y_size)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.figure.colorbar(picture, ax=axes, label=measure, pad=0.03).outline.set_visible(False)
    table = {key: pd.Series(own, dtype=object) for key, own in zip(keys, columns, strict=True)}
    return pd.DataFrame(table | {"value": numbers, "low": low, "high": high})


def _spans_decades(measure: str, numbers: np.ndarray) -> bool:
    return "%" not in measure and labels.scale(numbers, MEASURE_RATIO)["value"] == "log"


def _cells(axes: Axes, grid: np.ndarray, norm: Normalize) -> Any:
    rows, columns = grid.shape
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    picture = axes.pcolormesh(*edges, grid, norm=norm, edgecolors="face", linewidth=0.1)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    width = 0.85 * axes.bbox.width / axes.figure.dpi * style.INCH
    if width / columns >= CELL[0] and 0.7 * width / rows >= CELL[1]:
        digits = 0 if np.ptp(grid[~np.isnan(grid)].tolist() or [0]) >= 20 else digits_for(grid)
        for row, column in np.argwhere(~np.isnan(grid)):
            number = grid[row, column]
            colour = "black" if norm(number) > 0.6 else "white"
            places = digits
            if isinstance(norm, LogNorm) and number > 0:  # two figures, however small it is
                places = max(1 - int(np.floor(np.log10(number))), 0)
            text = f"{number:.{places}f}".replace("-", "−")
            axes.text(column, row, text, ha="center", va="center", color=colour, size=7)
    return picture


def _ticks(axis: Any, levels: Sequence[Any], size: float) -> None:
    places = range(0, len(levels), -(-len(levels) // MAX_TICKS))
    texts = [labels.value_text(levels[n], size) for n in places]
    room = axis.axes.bbox.width / axis.axes.figure.dpi * style.INCH / 2  # letters
    crowded = axis.axis_name == "x" and len(texts) * (max(map(len, texts)) + 1) > room
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(places, texts, **(slanted if crowded else {}))
