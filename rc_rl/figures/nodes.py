"""What a reservoir's nodes do in one episode."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis.groups import groups
from rc_rl.figures import labels, style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.figures.page import Page
from rc_rl.results import Results

MAX_INPUTS = 6


def add_nodes(page: Page, results: Results) -> None:
    """Show the best of the agents whose episode was kept, which are the first of each batch."""
    batches = map(results.run.batch, range(len(results.run.plan.batches)))
    has_one = np.array([batch.episode.exists() for batch in batches])
    if not (kept := has_one[results.batch] & (results.place == 0)).any():
        return
    row = results.best_row(kept)
    point = results.points[results.point[row]]
    episode = results.run.batch(results.batch[row]).read_episode()
    if not len(episode["states"]) or "reservoir.kind" not in point.settings:
        return
    agent = f"seed {results.seed[row]} of {point.name}"
    names = point.input_names(episode["inputs"].shape[1])
    page.heading("Inside the reservoir")
    title = f"{labels.title([groups(results)[results.point[row]]])}, seed {results.seed[row]}"
    page.figure(
        chart(episode, names, title),
        "nodes",
        f"The start of a greedy episode of {agent}: its scaled inputs, and each node's state less "
        "its mean, in units of its own deviation.",
    )


def chart(episode: Mapping[str, np.ndarray], names: Sequence[str], title: str) -> Chart:
    inputs, states = episode["inputs"], episode["states"]
    steps, limits = np.arange(len(states)), (-0.5, len(states) - 0.5)

    def draw_inputs(axes: Axes) -> pd.DataFrame:
        shown = np.sort(np.argsort(-inputs.std(0), kind="stable")[:MAX_INPUTS])
        for column, colour in zip(shown, style.PALETTE, strict=False):
            name = style.plain(names[column].replace("_", " "))
            axes.plot(steps, inputs[:, column], color=colour, linewidth=0.7, label=name)
        axes.set(xlabel="Step", ylabel="Input", xlim=limits)
        return pd.DataFrame(
            {"step": steps} | {names[column]: inputs[:, column] for column in shown}
        )

    def draw_states(axes: Axes) -> pd.DataFrame:
        relative = (states - states.mean(0)) / np.maximum(states.std(0), 1e-12)
        look = {"cmap": "RdBu_r", "vmin": -2.5, "vmax": 2.5, "interpolation": "nearest"}
        image = axes.imshow(relative.T, aspect="auto", origin="lower", **look)  # type: ignore[arg-type]
        axes.figure.colorbar(image, ax=axes, label="State (deviations)", aspect=15)
        axes.set(xlabel="Step", ylabel="Node", xlim=limits)
        axes.grid(False)
        return pd.DataFrame(states).add_prefix("node_").assign(step=steps)

    panels = [Panel(draw_inputs, "inputs"), Panel(draw_states, "states")]
    return Chart(panels, title, columns=1, aspect=0.5)
