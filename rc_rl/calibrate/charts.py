"""The figures of a calibration."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rc_rl.figures import style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.reservoirs import Alignment

NODES_SHOWN, DOTS_SHOWN, NODES_ALIGNED = 60, 4000, 12


def fit_chart(recorded: np.ndarray, simulated: np.ndarray) -> Chart:
    table = pd.DataFrame({"sample": range(len(recorded)), "bench": recorded, "twin": simulated})

    def trace(panel: Axes) -> pd.DataFrame:
        last = table.tail(NODES_SHOWN)
        panel.plot(last["bench"].to_numpy(), "o", color=style.PALETTE[1], label="bench")
        panel.plot(last["twin"].to_numpy(), color=style.PALETTE[0], linewidth=0.7, label="twin")
        panel.set(xlabel="Node", ylabel="Sample")
        return last

    def misses(panel: Axes) -> pd.DataFrame:
        some = table[:: -(-len(table) // DOTS_SHOWN)]
        panel.plot(some["twin"], some["bench"] - some["twin"], ".", color="0.3", markersize=1)
        panel.set(xlabel="The twin's sample", ylabel="Bench − twin")
        return some

    panels = [Panel(trace, "trace"), Panel(misses, "misses")]
    return Chart(panels, "The bench and its twin", "1 recording", aspect=0.5)


def alignment_chart(trace: np.ndarray, alignment: Alignment, nodes: int) -> Chart:
    """Show the first nodes that the trace holds whole, of a period's `nodes`."""
    first = nodes * max(int(np.ceil(-alignment.latency / nodes)), 0)
    times = np.arange(len(trace)) / alignment.samples_per_node - alignment.latency
    values = alignment.gain * (trace - alignment.offset)
    shown = (times > first - 2) & (times < first + NODES_ALIGNED)
    taken = first + np.arange(NODES_ALIGNED) + alignment.sample_phase

    def draw(panel: Axes) -> pd.DataFrame:
        for edge in range(first, first + NODES_ALIGNED + 1):
            panel.axvline(edge, color="0.85", linewidth=0.6)
        panel.plot(
            times[shown],
            values[shown],
            ".-",
            color=style.PALETTE[0],
            markersize=2,
            linewidth=0.7,
            label="trace",
        )
        panel.plot(
            taken, np.interp(taken, times, values), "o", color=style.PALETTE[1], label="node states"
        )
        panel.set(xlabel="Time from the first level (θ)", ylabel="x")
        return pd.DataFrame({"time": times[shown], "x": values[shown]})

    title = f"Alignment, at a latency of {alignment.latency:.2f} θ"
    return Chart([Panel(draw, "alignment")], title, "1 trace")
