"""A figure as a recipe, so that it can be drawn whole, panel by panel, or on a user's axes."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from rc_rl.figures.style import IN_PRINT, INCH, Look

LETTER = 1.62  # mm: a mean letter's width at 8 points
LINE = 3.6  # mm
NARROWEST = 18  # mm: of a small multiple


class Panel(NamedTuple):
    draw: Callable[[Axes], pd.DataFrame]  # it returns the numbers that it drew
    name: str = ""  # for its file
    title: str = ""


@dataclass(frozen=True)
class Chart:
    """Texts are ready for Matplotlib: a user's have been through `style.plain`.

    Attributes:
        note: What the marks are, and of how many seeds. It stays when titles are off.
        aspect: A panel's height over its width.
        columns: None puts as many side by side as fit.
        alike: The panels are small multiples, which share their axes.
        headings: For a grid: what each column and each row stands for, in place of panel titles.
    """

    panels: Sequence[Panel]
    title: str = ""
    note: str = ""
    aspect: float = 0.62
    columns: int | None = None
    alike: bool = False
    headings: tuple[Sequence[str], Sequence[str]] | None = None

    def only(self, panel: Panel) -> Self:
        return replace(self, panels=[panel], alike=False, headings=None, columns=1)

    def figure(self, look: Look) -> tuple[Figure, pd.DataFrame]:
        """At the width of `look`, and its numbers."""
        room = max(int(look.width // (1.4 * NARROWEST if self.alike else 70)), 1)
        rows = math.ceil(len(self.panels) / (self.columns or room))
        columns = self.columns or math.ceil(len(self.panels) / rows)
        title = _wrapped(self.title, look.width) if look.titles else []
        note = _wrapped(self.note, look.width * 8 / 7)
        each = (look.width - 12) / columns * (0.85 if self.alike else self.aspect)
        height = rows * (min(each, 22) + 3) + 8 if self.alike else rows * (min(each, 80) + 10)
        with matplotlib.rc_context(IN_PRINT):
            figure = Figure((look.width / INCH, height / INCH), layout="constrained")
            body = figure.add_subfigure(figure.add_gridspec()[0])  # which may have its own heading
            alike = self.alike
            grid = body.subplots(rows, columns, squeeze=False, sharex=alike, sharey=alike)
            tables = [panel.draw(axes) for panel, axes in zip(self.panels, grid.flat, strict=False)]
            self._label(body, grid, look.width / columns)
            if title:
                figure.suptitle("\n".join(title))
            if note:
                body.suptitle("\n".join(note), size=7, color="0.3")
            height += LINE * (len(title + note) + (0 if alike else _legend(figure, look.width)))
            figure.set_figheight(height / INCH)
        return figure, pd.concat(tables, ignore_index=True)

    def _label(self, figure: SubFigure, grid: np.ndarray, width: float) -> None:
        panels = list(grid.flat)
        if self.headings:
            for axes, text in zip(grid[0], self.headings[0], strict=True):
                axes.set_title("\n".join(_wrapped(text, width * 1.1)))
            for axes, text in zip(grid[:, -1], self.headings[1], strict=True):
                lines = "\n".join(_wrapped(text, min(width * 1.1, 30)))
                place = {"rotation": -90, "va": "center", "ma": "center", "size": 7}
                axes.text(1.05, 0.5, lines, transform=axes.transAxes, **place)
        else:
            for panel, axes in zip(self.panels, panels, strict=False):
                axes.set_title("\n".join(_wrapped(panel.title, width)))
        for number in range(len(self.panels), len(panels)):
            panels[number].remove()
            panels[number - grid.shape[1]].tick_params(labelbottom=True)
        if self.alike:
            figure.supxlabel(panels[0].get_xlabel())
            figure.supylabel(panels[0].get_ylabel())
            for axes in figure.axes:
                axes.set(xlabel="", ylabel="")
            for name in "xy":
                if getattr(panels[0], f"get_{name}scale")() == "linear":
                    panels[0].locator_params(name, nbins=max(int(width // 8), 2))

    def on(self, axes: Axes) -> Axes:
        """Its one panel, in the user's own style."""
        (panel,) = self.panels
        panel.draw(axes)
        width = axes.bbox.width / axes.figure.dpi * INCH * 8 / matplotlib.rcParams["font.size"]
        lines = [line for text in (self.title, self.note) for line in _wrapped(text, width)]
        axes.set_title("\n".join(lines), size="medium")
        if axes.get_legend_handles_labels()[1]:
            axes.legend(frameon=False, fontsize="small")
        return axes


def _length(text: str) -> int:
    return len(re.sub(r"\$_\\mathrm\{(\w+)\}\$", r"\1", text))


def _wrapped(text: str, width: float) -> list[str]:
    """Lines of at most `width` mm. They break at commas if they can, and never in "κ = 0.9"."""

    def fits(line: str) -> bool:
        return _length(line) * LETTER < width - 3

    words: list[str] = []
    for phrase in re.split(r"(?<=[,:;]) ", text) if text else ():
        words += [phrase] if fits(phrase) else re.split(r"(?<!=) (?!=)", phrase)
    lines: list[str] = []
    for word in words:
        if lines and fits(f"{lines[-1]} {word}"):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _legend(figure: Figure, width: float) -> int:
    """That of the first panel, below them all. Returns its number of lines."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if not labels or any(axes.get_legend() for axes in figure.axes):
        return 0
    columns = int(np.clip(width // (0.9 * LETTER * max(map(_length, labels)) + 9), 1, len(labels)))
    lines = math.ceil(len(labels) / columns)
    spacing = {"columnspacing": 1.2, "handlelength": 1.8, "borderpad": 0.1}
    figure.legend(
        handles, labels, loc="outside lower center", ncols=math.ceil(len(labels) / lines), **spacing
    )
    return lines
