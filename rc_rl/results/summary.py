"""The files that describe a whole run. All are made anew from the plan and the batches."""

import json
from typing import Any

import numpy as np

from rc_rl.errors import UserError
from rc_rl.files import read_arrays, write_arrays, write_text
from rc_rl.results.table import Results
from rc_rl.results.tensorboard import CurveWriter
from rc_rl.results.text import as_yaml, write_csv
from rc_rl.results.version import FORMAT


def would_lose_episodes(results: Results) -> bool:
    """Whether results.npz holds more of some batch than its folder does, as after a deletion."""
    try:
        stored = read_arrays(results.folder / "results.npz")["lengths"]
    except (UserError, KeyError):  # there is none, or none to lose
        return False
    if results.finished or len(stored) != len(results):  # or a search has added agents
        return bool(np.count_nonzero(stored) > results.played.sum())
    return bool((np.count_nonzero(stored, axis=1) > results.played).any())


def write_summary(results: Results) -> None:
    folder, run = results.folder, results.run
    write_csv(folder / "summary.csv", dict(results.to_pandas().items()))
    arrays = {name: getattr(results, name) for name in ("seed", "returns", "lengths")}
    write_arrays(folder / "results.npz", arrays)
    write_text(folder / "config.yaml", _resolved_config(results))

    environments: dict[str, dict[str, Any]] = {}
    for index in range(len(run.plan.batches)):
        for each in run.batch(index).environments():
            environments.setdefault(str(each), each | {"batches": []})["batches"].append(index)
    provenance = {"format": FORMAT, "environments": list(environments.values())}
    write_text(folder / "provenance.json", json.dumps(provenance, indent=2) + "\n")

    waiting = np.isin(results.batch, run.unfinished())
    for point in run.plan.split_points():  # no one batch has seen all their seeds
        rows = results.rows[point]
        if not waiting[rows].any():
            CurveWriter(run, point, results.seed[rows].tolist()).finish(results.outcome.take(rows))


def _resolved_config(results: Results) -> str:
    """The first point's settings, and under `sweep` the values of the swept keys."""
    seeds = {"seed": int(results.seed.min()), "num_seeds": len(np.unique(results.seed))}
    sweep = {key: list(dict.fromkeys(results.setting(key))) for key in results.swept}
    return as_yaml(results.points[0].settings | seeds, **{"sweep": sweep} if sweep else {})
