"""What `rc-rl evaluate` prints, and its CSV file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rc_rl.analysis.evaluate import Evaluation, playable_rows
from rc_rl.analysis.statistics import MIN_SEEDS, iqm_estimate
from rc_rl.analysis.tables import FEW_SEEDS, MAX_ROWS, digits_for, failure_lines, text_table
from rc_rl.results.table import COMPLETE
from rc_rl.results.text import write_csv

HEADINGS = ["point", "agents", "mean return, IQM [95%]", "worst agent", "mean steps", "random play"]


def evaluation_table(plays: Sequence[Evaluation], keys: Sequence[str]) -> str:
    """`keys` are those in which the plays differ."""
    results = plays[0].results
    rows = [
        [*(str(play.changes[key]) for key in keys), *cells]
        for play in plays
        for cells in _cells(play)
    ]
    lines = [text_table([*keys, *HEADINGS], rows[:MAX_ROWS])]
    if any(1 < int(row[len(keys) + 1]) < MIN_SEEDS for row in rows):
        lines.append(FEW_SEEDS)
    if len(rows) > MAX_ROWS:
        lines.append(f"These are the first {MAX_ROWS} of {len(rows):,} points; the CSV has all.")
    playing = playable_rows(results)
    if left_out := len(results) - len(playing):
        lines.append(f"{left_out:,} agents have failed or not finished training, and did not play.")
    if stopped := int((~np.isin(results.status[playing], COMPLETE)).sum()):
        lines.append(f"{stopped:,} agents have not finished training, and play from a checkpoint.")
    if diverged := int((results.status == "diverged").sum()):
        lines.append(f"{diverged:,} of the agents had diverged in training.")
    failures = np.concatenate([play.failures for play in plays])
    return "\n".join(lines + failure_lines(np.tile(results.seed, len(plays)), failures))


def write_evaluations(plays: Sequence[Evaluation], keys: Sequence[str], path: Path) -> None:
    tables = [pd.DataFrame(evaluation_columns(play, keys)) for play in plays if len(play.rows)]
    write_csv(path, dict(pd.concat(tables).items()))


def _cells(play: Evaluation) -> list[list[str]]:
    """A row under `HEADINGS` for each point."""
    rows, points = [], play.results.point[play.rows]
    for point in np.unique(points):
        means = play.returns[points == point].mean(1)
        steps, digits = play.lengths[points == point].mean(), digits_for(means)
        figures = iqm_estimate(means).text(digits), f"{means.min():.{digits}f}", f"{steps:.1f}"
        chance = play.random_return[points == point][0]
        known = f"{chance:.{digits}f}" if np.isfinite(chance) else "–"
        rows.append([play.results.points[point].name, str(len(means)), *figures, known])
    return rows


def evaluation_columns(play: Evaluation, keys: Sequence[str]) -> dict[str, Any]:
    """A row for each agent, with the values of the listed `keys` at which it played."""
    columns: dict[str, Any] = {
        f"trained.{key}" if key in keys else key: each[play.rows]
        for key, each in play.results.identity_columns().items()
    }
    return columns | {
        **{key: [play.changes[key]] * len(play.rows) for key in keys},
        "mean_return": play.returns.mean(1, dtype=float),
        "min_return": play.returns.min(1),
        "max_return": play.returns.max(1),
        "mean_length": play.lengths.mean(1),
        "status": play.results.status[play.rows],
    }
