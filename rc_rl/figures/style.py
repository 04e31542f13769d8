"""How figures look and are saved. Matplotlib's global state is left as it was."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rc_rl.analysis.statistics import Estimate
from rc_rl.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
DASHES = ["-", "--", "-.", ":"]  # which still tell curves apart in grey
INCH = 25.4  # mm
DPI = 300
FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}  # TrueType, or text
IN_PRINT: Any = {
    "font.size": 8,
    "figure.titlesize": 8,
    "figure.labelsize": 8,
    "axes.titlesize": 7,
    "axes.titlepad": 3,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "grid.linewidth": 0.5,
}


@dataclass(frozen=True)
class Look:
    """What a user may choose of the figures. Type is 7 to 8 points at any width."""

    width: float = 85  # mm
    formats: Sequence[str] = ("pdf", "png")
    titles: bool = True


def colours(count: int) -> Sequence[Any]:
    if count <= len(PALETTE):
        return PALETTE[:count]
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.9, count)))


def plain(text: str) -> str:
    """A user's text, kept from being read as mathematics, or as a label to leave out."""
    text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def band(panel: Axes, x: Any, estimate: Estimate, colour: Any, **line: Any) -> None:
    panel.plot(x, estimate.value, color=colour, **line)
    panel.fill_between(x, estimate.low, estimate.high, color=colour, alpha=0.2, linewidth=0)


def save(figure: Figure, path: str | Path, dpi: int = DPI) -> None:
    """In the format of its extension, with fonts that a journal takes."""
    with matplotlib.rc_context(FONTS), atomic(Path(path)) as file:
        figure.savefig(file, format=Path(path).suffix[1:], dpi=dpi)
