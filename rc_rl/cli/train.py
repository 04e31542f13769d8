"""`rc-rl train`: a Hydra application."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from rc_rl.cli.settings import settings_help
from rc_rl.errors import UserError
from rc_rl.sweep.checks import check_effect
from rc_rl.sweep.compose import CONF, Job, override_key, short_errors, to_config, unresolved

HELP = """\
usage: rc-rl train [-m] [key=value ...]

Train a population of agents. With -m, sweep: jobs train together in batches.

  rc-rl train experiment=cartpole num_seeds=16 hydra.run.dir=DIR
  rc-rl train -m 'seed=range(0,64)' reservoir.kappa=0,0.5,0.9 hydra.sweep.dir=DIR
  rc-rl train -m num_seeds=4096 hydra.launcher.workers=4     (or hydra/launcher=slurm)

Experiments: {experiments}

Settings, with the defaults that an experiment may change. * marks those that split a sweep into
separate batches. `--cfg job` shows an experiment's values, and `--hydra-help` Hydra's options.

{settings}"""


class _Refusal(BaseException):
    """Carries a UserError past Hydra, which would print a message of its own with it."""


def main(arguments: list[str]) -> None:
    if {"-h", "--help"} & set(arguments):
        experiments = ", ".join(sorted(path.stem for path in (CONF / "experiment").glob("*.yaml")))
        print(HELP.format(experiments=experiments, settings=settings_help()))
        return
    application = hydra.main(str(CONF), "config", version_base="1.3")(train_job)
    # Hydra reads sys.argv, and prints its own tracebacks unless told to raise.
    with (
        patch.object(
            sys, "argv", ["rc-rl train", *sorted(arguments, key=_is_multirun, reverse=True)]
        ),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        short_errors(),
    ):
        try:
            application()
        except _Refusal as refusal:
            raise refusal.args[0] from None


def _is_multirun(argument: str) -> bool:
    """Hydra's parser rejects -m in among the overrides, so it is moved to the front."""
    return argument in ("-m", "--multirun")


def _check_no_sweep_options(keys: list[str]) -> None:
    """A plain run would ignore them, and might then train on a cluster's login node."""
    ignored = ["hydra/launcher", "hydra.launcher", "hydra/sweeper", "hydra.sweeper", "search"]
    ignored += ["hydra.sweep.dir"] * ("hydra.run.dir" not in keys)
    if found := [key for key in keys if key.startswith(tuple(ignored))]:
        raise UserError(f"{found[0]} applies only to a sweep; add -m.")


def train_job(composed: DictConfig) -> float:
    """One job in its own folder: a plain run, or a job of one of Hydra's stock launchers."""
    runtime = HydraConfig.get()
    folder = Path(runtime.runtime.output_dir)
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    typed = unresolved(runtime.overrides)
    keys = [override_key(text) for text in typed["hydra"] + typed["task"]]
    try:
        if runtime.mode == RunMode.RUN:
            _check_no_sweep_options(keys)
        with short_errors():
            job = Job.of(to_config(composed, runtime.runtime.choices["experiment"]))
        check_effect([job], keys, [])

        # Imported after the quick checks, since torch takes seconds.
        from rc_rl.sweep.execute import Experiment
        from rc_rl.sweep.placement import Placement

        return float(Experiment(folder, [], Placement()).train([job]).mean_return.mean())
    except UserError as error:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it; this removes it only if it is empty
        if runtime.mode == RunMode.RUN:
            raise _Refusal(error) from None
        raise
