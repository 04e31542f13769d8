"""The papers' figures and our own, trained and drawn from scratch. See docs/reproduction.md."""

from pathlib import Path

from rc_rl.reproduce import kanno, obayashi, ours
from rc_rl.reproduce.study import Study

PARTS = {
    "kanno": kanno.run,
    "obayashi": obayashi.run,
    "tasks": ours.tasks,
    "maze": ours.maze,
}


def reproduce(parts: list[str], folder: Path, quick: bool, seed: int) -> str:
    """Returns the table of claims and measurements."""
    study = Study(folder, quick, seed)
    for name in parts:
        PARTS[name](study)
    return study.finish()
