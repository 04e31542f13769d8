"""The papers' figures and our own, trained and drawn from scratch. See docs/reproduction.md."""

from pathlib import Path

from rc_rl.figures.style import Look
from rc_rl.reproduce import gates, kanno, lab, narma, obayashi, observed, ours, untuned
from rc_rl.reproduce.study import Study

PARTS = {
    "kanno": kanno.run,
    "obayashi": obayashi.run,
    "tasks": ours.tasks,
    "maze": ours.maze,
    "lab": lab.run,
    "general": untuned.general,
    "few_steps": observed.few_steps,
    "mujoco": observed.mujoco,
    "harder": observed.harder,
    "long_memory": untuned.long_memory,
    "held_out": untuned.held_out,
    "gates": gates.run,
    "narma10": narma.run,
}


def reproduce(parts: list[str], folder: Path, quick: bool, seed: int, look: Look) -> str:
    """Returns the table of claims and measurements."""
    study = Study(folder, quick, seed, look)
    for name in parts:
        PARTS[name](study)
    return study.finish()
