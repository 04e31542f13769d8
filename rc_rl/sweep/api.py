"""`rc_rl.train`: the command line's training, for a notebook."""

import itertools
import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rc_rl.config import assign, flatten
from rc_rl.errors import UserError
from rc_rl.results import Results
from rc_rl.sweep import checks
from rc_rl.sweep.compose import SEED_KEYS, Job, compose
from rc_rl.sweep.execute import Experiment
from rc_rl.sweep.placement import Placement


def train(
    experiment: str = "cartpole",
    *,
    folder: str | os.PathLike[str] | None = None,
    sweep: Mapping[str, Collection[Any]] | None = None,
    workers: int = 1,
    **settings: Any,
) -> Results:
    """Train a run or a sweep, write its folder, and return its results.

    Args:
        experiment: The preset.
        folder: Where to write; a new folder under `outputs/` if None.
        sweep: Values by dotted key. Every combination is trained.
        workers: Processes to share the batches, one per GPU.
        settings: As on the command line: `num_seeds=16, reservoir={"kappa": 0.5}`.
    """
    axes = {key: _axis(key, values) for key, values in flatten(sweep or {}).items()}
    checks.check_size(math.prod(map(len, axes.values())))
    given = {key: _plain(value) for key, value in flatten(settings).items()}
    presets = {
        name: compose([f"experiment={name}"]) for name in axes.get("experiment", [experiment])
    }
    jobs = []
    for combination in itertools.product(*axes.values()):
        values = given | dict(zip(axes, combination, strict=True))
        preset, default_folder = presets[values.get("experiment", experiment)]
        jobs.append(Job.of(assign(preset, values)))
    swept = [key for key in axes if key not in SEED_KEYS]
    checks.check_distinct_seeds(jobs)
    checks.check_effect(jobs, given, swept)
    return Experiment(Path(folder or default_folder), swept, Placement(workers)).train(jobs)


def _axis(key: str, values: Any) -> list[Any]:
    values = _plain(values)
    if isinstance(values, str) or not isinstance(values, Collection) or not values:
        raise UserError(f"sweep[{key!r}] must be a list of one value or more.")
    checks.check_size(len(values))
    return [_plain(value) for value in values]


def _plain(value: Any) -> Any:
    """NumPy's and torch's arrays and numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value
