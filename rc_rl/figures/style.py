"""How figures look and are saved. Nothing here touches Matplotlib's global state."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rc_rl.analysis.statistics import Estimate
from rc_rl.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 3.8), **grid: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=size, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **grid).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92", linewidth=0.8)
        panel.set_axisbelow(True)
    return figure, panels


def colours(count: int) -> Sequence[Any]:
    return (
        PALETTE[:count]
        if count <= len(PALETTE)
        else list(colormaps["viridis"](np.linspace(0, 0.9, count)))
    )


def plain(text: str) -> str:
    """A user's text, kept from being read as mathematics, or as a label to leave out."""
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def band(
    panel: Axes, x: Any, estimate: Estimate, colour: Any, label: str = "", **line: Any
) -> None:
    panel.plot(x, estimate.value, color=colour, label=plain(label), linewidth=1.6, **line)
    panel.fill_between(x, estimate.low, estimate.high, color=colour, alpha=0.2, linewidth=0)


def legend(figure: Figure, title: str = "") -> None:
    """The first panel's legend, below the panels, if it has more than one entry."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if len(labels) > 1 or (labels and title):
        columns = int(np.clip(figure.get_figwidth() * 13 // (max(map(len, labels)) + 8), 1, 5))
        figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9,
            title=title or None,
            title_fontsize=9,
        )
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // columns))


def save(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "pdf")) -> None:
    for extension in formats:
        with atomic(stem.with_name(f"{stem.name}.{extension}")) as file:
            figure.savefig(file, format=extension, dpi=170)
