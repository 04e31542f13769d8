"""The figures of a characterisation."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.characterize import dynamics
from rc_rl.figures import style
from rc_rl.reservoirs.electro_optic import LoopSettings

NODES_SHOWN = 12


def memory(curves: Mapping[str, np.ndarray]) -> Figure:
    """Each curve is R² [seeds, lags]."""
    figure, (panel,) = style.new_figure()
    recalled = np.flatnonzero(np.concatenate(list(curves.values())).max(0) > 0.02)
    lags = int(recalled.max(initial=0)) + 6
    for (label, values), colour in zip(curves.items(), style.colours(len(curves)), strict=True):
        values = values[:, :lags]
        style.band(panel, np.arange(values.shape[1]) + 1, iqm_estimate(values), colour, label)
    panel.set(xlabel="Lag (mask periods)", ylabel="Held-out R²", ylim=(-0.02, 1.02))
    style.legend(figure)
    return figure


def bifurcation(config: LoopSettings, onset: float) -> Figure:
    gains = np.linspace(0, 4 * min(onset, 2.5), 101)[1:]
    _, states = dynamics.ring_down(config, gains, 1e-3)
    states = states[:, :: -(-states.shape[1] // 600)]
    figure, (panel,) = style.new_figure()
    dots = np.repeat(gains, states.shape[1]), states.ravel()
    panel.plot(*dots, ".", color=style.PALETTE[0], markersize=1.5, alpha=0.15, rasterized=True)
    if onset < gains[-1]:
        panel.axvline(
            onset, color=style.PALETTE[1], linestyle="--", linewidth=1, label="predicted onset"
        )
        figure.legend(frameon=False, loc="outside lower center")
    panel.set(xlabel="Loop gain |κβ|", ylabel="x / β, with no input")
    return figure


def waveform(config: LoopSettings, seed: int) -> Figure:
    time, u, x = dynamics.waveform(config, seed)
    figure, (whole, close) = style.new_figure(2, 1, (6.4, 4.6))
    stride = -(-len(time) // 50_000)
    whole.plot(time[::stride] * 1e6, x[::stride], color=style.PALETTE[0], linewidth=0.5)
    whole.set(xlabel="t (µs)", ylabel="x(t)")
    per_node = round(config.theta / time[0])
    few, ends = slice(NODES_SHOWN * per_node), slice(per_node - 1, NODES_SHOWN * per_node, per_node)
    close.plot(
        time[few] * 1e9, u[few], color="0.6", linewidth=1, drawstyle="steps-pre", label="u(t)"
    )
    close.plot(time[few] * 1e9, x[few], color=style.PALETTE[0], linewidth=1.4, label="x(t)")
    close.plot(
        time[ends] * 1e9, x[ends], "o", color=style.PALETTE[1], markersize=4, label="node states"
    )
    close.set(xlabel="t (ns)", ylabel="The first nodes")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
