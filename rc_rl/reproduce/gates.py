"""The two papers meet: reservoir agents and clock agents in the maze, under both kinds of gate."""

import numpy as np

from rc_rl.analysis.statistics import solved_text
from rc_rl.envs.maze.batched import MAZE_ID, SOLVED_RETURN
from rc_rl.envs.maze.sources import load_layout
from rc_rl.reproduce.ours import LAYOUTS, SOURCE
from rc_rl.reproduce.study import Study

SEEDS, STEPS = 16, 500_000
HEADINGS = [
    "layout",
    "shortest path: reservoir",
    "shortest path: clocks",
    "random phase, return: reservoir",
    "random phase, return: clocks",
]


def play(study: Study, preset: str, random_phase: bool) -> dict[str, np.ndarray]:
    """Each agent's greedy play, on every layout."""
    budget = {"steps": study.size(STEPS, 20_000)} if preset == "general" else {}
    results = study.train(
        f"gate-{'random' if random_phase else 'fixed'}-{preset}",
        preset,
        study.size(SEEDS, 2),
        env={"id": MAZE_ID, "random_phase": random_phase},
        sweep={"env.layout": LAYOUTS},
        **budget,
    )
    return study.greedy_play(results)


def run(study: Study) -> None:
    fixed, shifting = (
        [play(study, preset, random_phase) for preset in ("general", "maze")]
        for random_phase in (False, True)
    )
    lines, mastered = [], 0
    for layout in LAYOUTS:
        shortest = [_takes_the_shortest_path(each, layout) for each in fixed]
        returns = [each["mean_return"][each["env.layout"] == layout].mean() for each in shifting]
        lines.append([layout, *map(solved_text, shortest), *(f"{each:.2f}" for each in returns)])
        mastered += shortest[0].mean() >= 0.9
        if layout in ("hook", "stair"):
            claim = f"reservoir, {layout}, random phase: mean return ≥ {SOLVED_RETURN}"
            study.claim(SOURCE, claim, f"{returns[0]:.2f}", returns[0] >= SOLVED_RETURN)
    claim = "reservoir: 90% take the shortest path on 5 layouts"
    study.claim(SOURCE, claim, f"on {mastered} of {len(LAYOUTS)}", mastered >= 5)

    study.page.heading("rc_rl: a reservoir in the maze")
    study.page.text("Greedy play by experiment=general, which has no clocks, and experiment=maze.")
    study.table("gates", HEADINGS, lines)


def _takes_the_shortest_path(played: dict[str, np.ndarray], layout: str) -> np.ndarray:
    """With no collision, for each agent on `layout`."""
    flawless = (played["mean_length"] == load_layout(layout).shortest_path) & (
        played["min_return"] == 1
    )
    return flawless[played["env.layout"] == layout]
