"""What the parts of a reproduction share: training, the page, and the table of claims."""

import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rc_rl.analysis.evaluate import EPISODES, evaluate
from rc_rl.analysis.evaluation_tables import write_evaluations
from rc_rl.analysis.groups import Group, groups
from rc_rl.analysis.statistics import median_text, solved_text
from rc_rl.analysis.tables import text_table
from rc_rl.figures.curves import learning_curves
from rc_rl.figures.page import Page
from rc_rl.figures.style import Look
from rc_rl.results import Results
from rc_rl.results.text import write_csv
from rc_rl.sweep.api import train
from rc_rl.sweep.execute import resume

HEADINGS = ["source", "claim", "measured [95%]", "holds"]


class Study:
    def __init__(self, folder: Path, quick: bool, seed: int, look: Look) -> None:
        self.folder, self.quick, self.seed = folder, quick, seed
        self.page = Page(
            folder, "rc_rl: reproduction (quick)" if quick else "rc_rl: reproduction", look
        )
        self.claims: list[list[str]] = []

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def train(self, name: str, experiment: str, seeds: int, **settings: Any) -> Results:
        """Train a run under `runs/`, or continue it if an earlier call was stopped.

        It has no final play, since each claim is of training's episodes or of `greedy_play`.
        """
        settings |= {"final_steps": 0}
        folder = self.folder / "runs" / f"{name}-{'quick' if self.quick else 'full'}-{self.seed}"
        with redirect_stdout(sys.stderr):
            if (folder / "run.json").exists():
                return resume(folder, {}).checked()
            return train(experiment, folder=folder, seed=self.seed, num_seeds=seeds, **settings)

    def greedy_play(self, results: Results) -> dict[str, np.ndarray]:
        """The columns of the run's evaluation.csv, which is made if it is not yet there."""
        file = results.folder / "evaluation" / "evaluation.csv"
        if not file.exists():
            write_evaluations([evaluate(results, {"episodes": self.size(EPISODES, 10)})], [], file)
        return {name: column.to_numpy() for name, column in pd.read_csv(file).items()}

    def curves(self, every: Sequence[Group], name: str, caption: str) -> None:
        self.page.figure(learning_curves(every, self.page.look.width), name, caption)

    def claim(self, source: str, claim: str, measured: str, holds: bool) -> None:
        self.claims.append([source, claim, measured, "yes" if holds else "no"])

    def table(self, name: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """On the page, and as a CSV file."""
        self.page.table(headings, rows)
        self._write_csv(name, headings, rows)

    def _write_csv(self, name: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        cells = [list(map(_as_number, row)) for row in rows]
        columns = zip(headings, zip(*cells, strict=True), strict=True)
        write_csv(self.folder / f"{name}.csv", dict(columns))

    def finish(self) -> str:
        # The table leads, and is known only now.
        whole = Page(self.folder, self.page.title, self.page.look)
        if self.quick:
            whole.text("Quick mode has fewer seeds and trials than the claims need.", warning=True)
        whole.table(HEADINGS, self.claims)
        whole.parts += self.page.parts
        whole.save("report.html")
        self._write_csv("claims", HEADINGS, self.claims)
        return text_table(HEADINGS, self.claims)


def _as_number(text: str) -> float | str:
    """As text, a negative number would be quoted against a spreadsheet's formulas."""
    return float(text) if re.fullmatch(r"-\d+(\.\d+)?", text) else text


def labelled(results: Results, labels: Sequence[str]) -> list[Group]:
    return [
        replace(group, label=label, swept={})
        for group, label in zip(groups(results), labels, strict=True)
    ]


def solved(group: Group) -> str:
    median = median_text(group.solved_at)
    return f"solved {solved_text(group.solved_at)}" + (
        "" if median == "–" else f", median at {median}"
    )
