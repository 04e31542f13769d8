"""What one maze agent has learned: the path that it walks, and its clocks."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes

from rc_rl.agents.maze import clock_values
from rc_rl.analysis.episode import greedy_actions
from rc_rl.envs.maze.batched import MAZE_ID
from rc_rl.envs.maze.rules import MOVES, Layout
from rc_rl.envs.maze.single import COLOURS
from rc_rl.figures import style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.figures.page import Page
from rc_rl.results import Point, Results
from rc_rl.results.table import HEALTHY

STEPS_SHOWN = 20
CLOCKS_SHOWN = 4


def add_best_walk(page: Page, results: Results) -> None:
    """The path of the best agent in the maze, and its clocks, if the run has such an agent."""
    playable = np.array(list(map(_is_playable, results.points)))[results.point]
    if not (walkers := playable & np.isin(results.status, HEALTHY)).any():
        return
    row = results.best_row(walkers)
    point = results.points[results.point[row]]
    agent = f"seed {results.seed[row]} of {point.name}, the best agent"
    page.heading("In the maze")
    page.figure(path(results, row), "path", f"The greedy path of {agent}.")
    if point.used.get("agent.clocks"):
        page.figure(clocks(results, row), "clocks", f"The clocks λ(t) of {agent}.")


def _is_playable(point: Point) -> bool:
    """In the maze, and with no module:Class of a user's, since a report imports none."""
    return point.settings["env.id"].endswith(MAZE_ID) and not point.names_code()


def path(results: Results, row: int) -> Chart:
    """Fig. 9: each cell lists the steps that end in it, and a cross marks a collision.

    The gate starts at its schedule's first letter, even if its phase was random in training.
    """
    layout = results.run.config(results.point[row]).task.settings.load()
    actions = greedy_actions(results, row, {"env.random_phase": False})
    title = f"{len(actions)} steps; the shortest path has {layout.shortest_path}"
    aspect = float(np.clip(len(layout.rows) / len(layout.rows[0]), 0.4, 1.6))
    return Chart([Panel(partial(_path, layout, actions))], title, _agent(results, row), aspect)


def _agent(results: Results, row: int) -> str:
    return f"1 agent, seed {results.seed[row]}"


def _path(layout: Layout, actions: list[int], panel: Axes) -> pd.DataFrame:
    panel.imshow(
        np.array([[COLOURS[mark] for mark in line] for line in layout.rows], dtype=np.uint8)
    )
    panel.set_axis_off()
    visits: dict[tuple[int, int], list[str]] = {layout.start: ["0"]}
    cell, walked = layout.start, []
    for time, action in enumerate(actions):
        target, _, _ = layout.move(cell, time, action)
        down, right = MOVES[action]
        y = cell[0] + down / 2 + right * 0.12  # to one side, so that a way back stands apart
        x = cell[1] + right / 2 - down * 0.12
        if target == cell:
            panel.plot(x, y, "x", color=style.PALETTE[1], markersize=6, markeredgewidth=1.5)
        else:
            arrow = {"arrowstyle": "-|>", "color": style.PALETTE[0]}
            panel.annotate(
                "",
                (x + right * 0.24, y + down * 0.24),
                (x - right * 0.24, y - down * 0.24),
                arrowprops=arrow,
            )
        cell = target
        visits.setdefault(cell, []).append(str(time + 1))
        walked.append((time + 1, action, *cell))
    for (y, x), times in visits.items():
        panel.text(
            x,
            y,
            ",".join(times if len(times) < 4 else [*times[:2], "…"]),
            ha="center",
            va="center",
            size=7,
        )
    for y, x in layout.cells("SGD"):
        panel.text(x - 0.45, y - 0.44, layout.mark((y, x)), va="top", fontweight="bold")
    return pd.DataFrame(walked, columns=["step", "action", "row", "column"])


def clocks(results: Results, row: int) -> Chart:
    """Figs. 10 and 12: λ(t) over the gate's schedule, for the clocks nearest its period."""
    config, policy = results.run.config(results.point[row]), results.policy(row)
    layout, times = config.task.settings.load(), np.linspace(0, STEPS_SHOWN, 400)
    count = config.learner.settings.clocks
    frequency, phase = (torch.from_numpy(policy[name][:count]) for name in ("frequency", "phase"))
    frequency = (frequency + 1) % 2 - 1  # the slowest wave with the same value at every step
    values = clock_values(
        frequency * np.pi * torch.from_numpy(times)[:, None] + phase, config.learner.settings.alpha
    ).numpy()
    mismatch = (frequency.abs() * len(layout.schedule) / 2).log().abs().numpy()

    def draw(panel: Axes) -> pd.DataFrame:
        closed = [time for time in range(STEPS_SHOWN + 1) if not layout.gate_is_open(time)]
        for n, time in enumerate(closed):
            label = "" if n else "gate closed"
            panel.axvspan(time - 0.5, time + 0.5, color="0.88", linewidth=0, label=label)
        nearest = np.sort(mismatch.argsort(kind="stable")[:CLOCKS_SHOWN])
        for clock, colour in zip(nearest, style.PALETTE, strict=False):
            label = f"λ{clock + 1}, period {2 / abs(frequency[clock]):.1f}"
            panel.plot(times, values[:, clock], color=colour, label=label)
        panel.set(xlabel="Steps taken, t", ylabel="λ(t)", xlim=(0, STEPS_SHOWN), ylim=(0, 1))
        panel.set_xticks(range(0, STEPS_SHOWN + 1, 4))
        panel.grid(False)
        return pd.DataFrame({"t": times} | {f"clock_{n + 1}": values[:, n] for n in nearest})

    return Chart([Panel(draw)], note=_agent(results, row), aspect=0.45)
