"""Hydra's own application, for what only it can do: other launchers, callbacks and flags."""

import os
import sys
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from rc_rl.errors import UserError
from rc_rl.sweep.compose import VERSION_BASE, Composer
from rc_rl.sweep.driver import Request
from rc_rl.sweep.execute import Experiment
from rc_rl.sweep.overrides import read_word, short_errors, unresolved
from rc_rl.sweep.placement import Placement

FULL_ERROR = "HYDRA_FULL_ERROR"  # without which Hydra prints a traceback, and does not raise


class _Refusal(BaseException):
    """Carries a UserError past Hydra, which would print a message of its own with it."""


def is_needed(request: Request) -> bool:
    if not request.is_ours or request.uses_optuna:
        return not request.is_ours
    own = unresolved(request.hydra)
    logs = own["verbose"] or own["runtime"]["choices"]["hydra/job_logging"] != "none"
    folders = str([own["run"], own["sweep"]])
    asks_hydra = "${hydra:" in folders or "override_dirname" in folders
    return any([own["callbacks"], own["job"]["env_set"], own["output_subdir"], logs, asks_hydra])


def run(request: Request, arguments: Sequence[str]) -> None:
    """`arguments` are the overrides and flags for Hydra."""
    ranges = dict(text.split("=") for text in request.default_ranges)
    pairs = ",".join(f"{key}:'{text}'" for key, text in ranges.items())
    arguments = [*([f"++hydra.sweeper.params={{{pairs}}}"] if ranges else []), *arguments]
    # The primary config must have every key that an override sets or refers to.
    values = request.jobs[0].values() | dict.fromkeys([*request.typed_keys, *ranges])
    primary = request.composer.store_primary("rc_rl_command", values)
    application = hydra.main(None, primary, **VERSION_BASE)(train_job)
    before, sys.argv = (sys.argv, os.environ.get(FULL_ERROR, "0")), ["rc-rl train", *arguments]
    os.environ[FULL_ERROR] = "1"
    try:
        with short_errors():
            application()
    except _Refusal as refusal:
        raise refusal.args[0] from None
    finally:
        sys.argv, os.environ[FULL_ERROR] = before


def train_job(composed: DictConfig) -> float:
    """Train one job in its own folder. The launcher may have sent this to another machine."""
    settings = HydraConfig.get()
    folder, typed_in = Path(settings.runtime.output_dir), Path(settings.runtime.cwd)
    folder = folder.relative_to(typed_in) if folder.is_relative_to(typed_in) else folder
    with chdir(typed_in):  # files are found from there, even under hydra.job.chdir
        try:
            words = [read_word(text) for text in unresolved(settings.overrides)["task"]]
            job = Composer(settings.searchpath).job(words)
            results = Experiment(folder, [], Placement()).train([job]).print_summary().checked()
        except UserError as error:
            with suppress(OSError):
                folder.rmdir()  # Hydra made it; this removes it only if it is empty
            if settings.mode == RunMode.RUN:
                raise _Refusal(error) from None
            raise
    return float(results.mean_return.mean())
