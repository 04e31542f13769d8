"""The figures of a characterisation."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.characterize import dynamics
from rc_rl.characterize.probes import WINDOWS
from rc_rl.config.settings import Part
from rc_rl.figures import labels, multiples, style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.reservoirs import Reservoir
from rc_rl.reservoirs.electro_optic import LoopSettings

NODES_SHOWN = 12


def memory(
    curves: np.ndarray, grid: Sequence[Mapping[str, Any]], title: str, width: float
) -> Chart:
    """`curves` is R² [points, seeds, lags]."""
    lags = int(np.flatnonzero(curves.max((0, 1)) > 0.02).max(initial=0)) + 6

    def draw(values: np.ndarray, panel: Axes, color: Any, **line: Any) -> pd.DataFrame:
        lag, estimate = np.arange(values.shape[1]) + 1, iqm_estimate(values)
        style.band(panel, lag, estimate, color, **line)
        return pd.DataFrame({"lag": lag, **estimate._asdict()})

    def finish(panel: Axes) -> None:
        panel.set(xlabel="Lag (mask periods)", ylabel="Held-out R²", ylim=(-0.02, 1.02))

    return _by_point(curves[..., :lags], draw, finish, grid, title, width)


def degrees(
    found: np.ndarray, grid: Sequence[Mapping[str, Any]], title: str, width: float
) -> Chart:
    """`found` is the capacity [points, seeds, degrees]."""

    def draw(values: np.ndarray, panel: Axes, color: Any, **line: Any) -> pd.DataFrame:
        estimate = iqm_estimate(values)
        style.band(panel, list(WINDOWS), estimate, color, marker="o", **line)
        return pd.DataFrame({"degree": list(WINDOWS), **estimate._asdict()})

    def finish(panel: Axes) -> None:
        panel.set(xlabel="Degree", ylabel="Processing capacity", xticks=list(WINDOWS))

    return _by_point(found, draw, finish, grid, title, width)


def _by_point(
    values: np.ndarray,
    draw: Any,
    finish: Any,
    grid: Sequence[Mapping[str, Any]],
    title: str,
    width: float,
) -> Chart:
    curves = [
        multiples.Curve(partial(draw, own), labels.settings_text(at), point_name(at), at, own.sum())
        for own, at in zip(values, grid, strict=True)
    ]
    return multiples.chart(curves, finish, title, labels.estimate_note([values.shape[1]]), width)


def point_name(swept: Mapping[str, Any]) -> str:
    texts = {key: f"{v:g}" if isinstance(v, float) else v for key, v in swept.items()}
    return ", ".join(f"{key.partition('.')[2]}={v}" for key, v in texts.items()) or "reservoir"


def bifurcation(config: LoopSettings, onset: float, title: str) -> Chart:
    gains = np.linspace(0, 4 * min(onset, 2.5), 101)[1:]
    _, states = dynamics.ring_down(config, gains, 1e-3)
    states = states[:, :: -(-states.shape[1] // 600)]
    dots = pd.DataFrame({"gain": np.repeat(gains, states.shape[1]), "x": states.ravel()})

    def draw(panel: Axes) -> pd.DataFrame:
        faint: dict[str, Any] = {"markersize": 1, "alpha": 0.15, "rasterized": True}
        panel.plot(dots["gain"], dots["x"], ".", color=style.PALETTE[0], **faint)
        if onset < gains[-1]:
            panel.axvline(onset, color=style.PALETTE[1], linestyle="--", label="predicted onset")
        panel.set(xlabel="Loop gain |κβ|", ylabel="x / β, with no input")
        return dots

    return Chart([Panel(draw)], title, "1 loop, with no mask")


def waveform(part: Part[Reservoir], seed: int, title: str) -> Chart:
    time, u, x = dynamics.waveform(part, seed)
    table = pd.DataFrame({"time": time, "u": u, "x": x})
    per_node = round(part.settings.theta / time[0])

    def along_time(panel: Axes, some: pd.DataFrame) -> pd.Series:
        size, unit = labels.unit_for("s", [float(some["time"].max())])
        panel.set_xlabel(f"t ({unit})")
        return some["time"] / size

    def whole(panel: Axes) -> pd.DataFrame:
        some = table[:: -(-len(table) // 20_000)]
        panel.plot(along_time(panel, some), some["x"], color=style.PALETTE[0], linewidth=0.3)
        panel.set_ylabel("x(t)")
        return some

    def close(panel: Axes) -> pd.DataFrame:
        some, ends = table.head(NODES_SHOWN * per_node), slice(per_node - 1, None, per_node)
        t = along_time(panel, some)
        panel.plot(t, some["u"], color="0.6", linewidth=0.7, drawstyle="steps-pre", label="u(t)")
        panel.plot(t, some["x"], color=style.PALETTE[0], label="x(t)")
        panel.plot(t[ends], some["x"][ends], "o", color=style.PALETTE[1], label="node states")
        panel.set_ylabel("The first nodes")
        return some

    panels = [Panel(close, "nodes"), Panel(whole, "period")]
    return Chart(panels, title, f"1 loop, seed {seed}", aspect=0.45)
