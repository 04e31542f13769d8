"""The files that describe a whole run. All are made anew from the plan and the batches."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rc_rl.config import flatten, nest
from rc_rl.results.board import Board
from rc_rl.results.files import FORMAT, write_arrays, write_text
from rc_rl.results.table import Results


def write_summary(results: Results) -> None:
    folder, run = results.folder, results.run
    columns = {
        **identity_columns(results),
        "solved_at": [episode or None for episode in results.solved_at.tolist()],
        "final_return": results.final_return,
        "mean_return": results.mean_return,
        "status": results.status,
    }
    write_csv(folder / "summary.csv", columns)
    arrays = {name: getattr(results, name) for name in ("seed", "returns", "lengths")}
    write_arrays(folder / "results.npz", arrays)
    write_text(folder / "config.yaml", _resolved_config(results))

    environments: dict[str, dict[str, Any]] = {}
    for index in range(len(run.plan.batches)):
        for each in run.batch(index).environments():
            environments.setdefault(str(each), each | {"batches": []})["batches"].append(index)
    provenance = {"format": FORMAT, "environments": list(environments.values())}
    write_text(folder / "provenance.json", json.dumps(provenance, indent=2) + "\n")

    for point in run.plan.split_points():  # no one batch has seen all their seeds
        rows = results.rows[point]
        if not np.isin(results.status[rows], ["unfinished", "failed"]).any():
            Board(run, point, results.seed[rows].tolist()).finish(results.outcome.take(rows))


def identity_columns(results: Results) -> dict[str, Any]:
    """The seed and each swept key: what tells one row from another."""
    return {"seed": results.seed, **{key: results[key] for key in results.swept}}


def write_csv(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    lists = [c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values()]
    writer.writerows(map(_cell, row) for row in zip(*lists, strict=True))
    write_text(path, text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return None if value != value else value


def _resolved_config(results: Results) -> str:
    """The first point's settings, and under `sweep` the values of the swept keys."""
    settings = flatten(results.points[0].config)
    settings |= {"seed": int(results.seed.min()), "num_seeds": len(np.unique(results.seed))}
    document = nest(settings)
    if results.swept:
        document["sweep"] = {
            key: list(dict.fromkeys(results.setting(key))) for key in results.swept
        }
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, allow_unicode=True)
