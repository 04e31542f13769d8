"""The commands that take a stored run, for a notebook. Each takes its `Results` or its folder."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rc_rl.analysis import evaluate as evaluation
from rc_rl.analysis.evaluation_tables import evaluation_columns
from rc_rl.errors import UserError
from rc_rl.folders import dated, output_folder
from rc_rl.results import Results, RunFolder, load
from rc_rl.sweep import execute
from rc_rl.sweep.api import flat_settings
from rc_rl.sweep.given_tasks import handed_again
from rc_rl.training.callback import Callback

Folder = str | os.PathLike[str]


def resume(
    run: Results | Folder, *, env: Any = None, callback: Callback | None = None, **changes: Any
) -> Results:
    """Finish a stopped run. `env` and `callback` are as for `train`.

    `changes` may be of `device`, `backend`, `checkpoint_seconds` and `env.processes`.
    """
    stored = RunFolder.open(run.folder if isinstance(run, Results) else run)
    if stored.plan.search:
        raise UserError(f"That run is a search. Continue it with `{stored.resume_command}`.")
    env, changes = _apart(env, changes)
    with handed_again(stored, env, trains=True):
        return execute.resume(stored.name, changes, callback=callback).checked(every_agent=False)


def evaluate(run: Results | Folder, *, env: Any = None, **changes: Any) -> pd.DataFrame:
    """Play `episodes` (100) with each agent, and return a row for each, as in evaluation.csv."""
    results, (env, changes) = _loaded(run), _apart(env, changes)
    with handed_again(results.run, env):
        play = evaluation.evaluate(results, changes)
    return pd.DataFrame({"row": play.rows} | evaluation_columns(play, []))


def export(
    run: Results | Folder,
    folder: Folder | None = None,
    *,
    row: int | None = None,
    env: Any = None,
    sample_rate: float | None = None,
    powers: Mapping[str, float] | None = None,
) -> Path:
    """Write one agent's files, by default the best one's, and return their folder."""
    from rc_rl.analysis.export import export

    results = _loaded(run)
    out = output_folder(Path(folder) if folder else None, results.folder / "export")
    with handed_again(results.run, env):
        export(results, results.best_row() if row is None else row, out, sample_rate, powers)
    return out


def report(
    runs: Results | Folder | Sequence[Results | Folder],
    folder: Folder | None = None,
    *,
    curves: Sequence[Folder] = (),
) -> Path:
    """Write the report of one run or of several, and return its page."""
    from rc_rl.figures.report import report
    from rc_rl.figures.style import Look

    first, *others = map(_loaded, [runs] if isinstance(runs, Results | str | os.PathLike) else runs)
    default = dated("report") if others else first.folder / "report"
    out = output_folder(Path(folder) if folder else None, default)
    files = [curves] if isinstance(curves, str | os.PathLike) else curves
    return report([first, *others], out, Look(), curve_files=list(map(Path, files)))


def _loaded(run: Results | Folder) -> Results:
    return run if isinstance(run, Results) else load(run)


def _apart(env: Any, changes: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the task's code, and the flat settings. As in `train`, `env` may hold settings."""
    settings = flat_settings({**changes, **({"env": env} if isinstance(env, Mapping) else {})})
    return None if isinstance(env, Mapping) else env, settings
