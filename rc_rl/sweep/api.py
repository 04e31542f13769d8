"""`rc_rl.train`: the command line's training, for a notebook."""

import os
import sys
from collections.abc import Collection, Mapping
from typing import Any

from omegaconf import ListConfig

from rc_rl.config.keys import leaves
from rc_rl.errors import UserError
from rc_rl.results import Results
from rc_rl.sweep import grid
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.driver import Request, drive
from rc_rl.sweep.given_tasks import settings_for
from rc_rl.sweep.jobs import check_size
from rc_rl.sweep.overrides import Word
from rc_rl.training.callback import Callback


def train(
    experiment: str | None = None,
    *,
    env: Any = None,
    callback: Callback | None = None,
    folder: str | os.PathLike[str] | None = None,
    sweep: Mapping[str, Collection[Any]] | None = None,
    workers: int | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Results:
    """Train a run or a sweep, write its folder, and return its results.

    It raises a ValueError if a whole batch fails. Single agents that fail are marked and named.

    Args:
        experiment: The preset; if None, `cartpole`, or with `init` that of the earlier run.
        env: The task: an id, a Gymnasium environment or vector environment, or a class or function
            that makes one. A mapping holds settings, as for `reservoir`.
        callback: It is called with a `TrainingProgress`, several times a second. If it returns
            False, the run stops at a checkpoint, and its results so far are returned.
        folder: Where to write; if None, the preset's folder or a new one under `outputs/`.
        sweep: Values by dotted key. Every combination is trained. `env` may be a key.
        workers: Processes to share the batches, one per GPU; if None, the preset's number or 1.
        config_dir: A folder with presets of your own in `experiment/`, as `--config-dir`.
        settings: As on the command line: `num_seeds=16, reservoir={"kappa": 0.5}`.
    """
    composer = Composer.with_folder(config_dir)
    given = {"experiment": experiment} if experiment else {}
    given |= flat_settings(settings | ({"env": env} if isinstance(env, Mapping) else {}))
    if callback is not None and not callable(callback):
        raise UserError(
            "callback must be a function. It gets the progress, and False stops the run."
        )
    axes = {key: grid.Axis(key, [_word(key, value)], False) for key, value in given.items()}
    swept = dict(leaves(sweep or {}))
    tasks = swept.pop("env", [] if env is None or isinstance(env, Mapping) else [env])
    axes |= {key: _swept(key, values) for key, values in swept.items()}
    if tasks:
        axes = _with_tasks(composer, axes, tasks, given, is_swept="env" in (sweep or {}))

    request = Request(composer, given=list(axes.values()), multirun=bool(sweep))
    if not request.is_ours or request.uses_optuna:
        raise UserError(
            f"experiment={experiment} chooses another launcher or sweeper of Hydra's. Train it "
            "with `rc-rl train -m`."
        )
    if folder:
        request.hydra.run.dir = request.hydra.sweep.dir = os.fspath(folder).replace("${", r"\${")
    if workers is not None:
        request.hydra.launcher.workers = workers
    return drive(request, every_agent=False, callback=callback)


def flat_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return dict(leaves(_plain(settings)))


def _with_tasks(
    composer: Composer,
    axes: dict[str, grid.Axis],
    tasks: Collection[Any],
    given: Mapping[str, Any],
    is_swept: bool,
) -> dict[str, grid.Axis]:
    """Add an axis of `tasks`. A vector environment's size is only a default for `agent.copies`."""
    words = []
    for own in (settings_for(task, given) for task in tasks):
        if copies := own.pop("agent.copies", None):
            firsts = [Word(repr(own), own), *(axis.words[0] for axis in axes.values())]
            own |= (
                {"agent.copies": copies} if "agent.copies" in composer.job(firsts).values() else {}
            )
        words.append(Word(repr(own), own))
    return {"env": grid.Axis("env.id", words, is_swept), **axes}


def _word(key: str, value: Any) -> Word:
    if key == "experiment":
        return Word(f"experiment={value!r}", None)
    return Word(f"{key}={value!r}", dict(leaves({key: value})))


def _swept(key: str, values: Any) -> grid.Axis:
    values = _plain(values)
    if isinstance(values, str) or not isinstance(values, Collection) or not values:
        raise UserError(f"sweep[{key!r}] must be a list of one value or more.")
    check_size(len(values))
    return grid.Axis(key, [_word(key, _plain(value)) for value in values], True)


def _plain(value: Any) -> Any:
    """Arrays, tensors and Hydra's containers as Python's own, and code by its name."""
    if callable(value):
        module, name = (getattr(value, each, "") for each in ("__module__", "__qualname__"))
        if getattr(sys.modules.get(module), name, None) is not value:
            raise UserError(
                f"A run cannot store {value!r} by name. Define it with def or class, at the top "
                "level of a module or a notebook."
            )
        return f"{module}:{name}"
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | ListConfig):
        return [_plain(inner) for inner in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
