"""`rc-rl train`: check the words, and then hand them to a Hydra application."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from rc_rl.cli.settings import settings_help
from rc_rl.errors import UserError
from rc_rl.results.text import as_yaml
from rc_rl.sweep.command import Command
from rc_rl.sweep.compose import PRESETS, VERSION_BASE, Composer
from rc_rl.sweep.execute import Experiment
from rc_rl.sweep.grid import seeded_values
from rc_rl.sweep.launcher import placement_of
from rc_rl.sweep.overrides import read_word, short_errors, unresolved
from rc_rl.sweep.placement import Placement
from rc_rl.sweep.workers import environment_variable

HELP = """\
usage: rc-rl train [-m] [--config-dir DIR] [key=value ...]

Train a population of agents. With -m, sweep: jobs train together in batches.

  rc-rl train experiment=cartpole num_seeds=16 hydra.run.dir=DIR
  rc-rl train -m 'seed=range(0,64)' reservoir.kappa=0,0.5,0.9 hydra.sweep.dir=DIR
  rc-rl train -m num_seeds=4096 hydra.launcher.workers=4     (or hydra/launcher=slurm)

Experiments: {experiments}; and your own, in DIR/experiment/.

Settings, with the defaults that an experiment may change. * marks those that split a sweep into
separate batches. `--cfg job` shows what would be trained, and `--hydra-help` Hydra's options.
{settings}"""


class _Refusal(BaseException):
    """Carries a UserError past Hydra, which would print a message of its own with it."""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("rc-rl train", add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-c", "--cfg")
    parser.add_argument("-cp", "--config-path", "-cn", "--config-name", dest="primary")
    options, rest = parser.parse_known_args(arguments)
    if options.help:
        print(HELP.format(experiments=", ".join(PRESETS), settings=settings_help()))
        return
    if options.primary:
        raise UserError("The primary config is fixed. Give presets with --config-dir DIR.")
    overrides = [each for each in rest if each[:1] == "~" or ("=" in each and each[0] != "-")]
    flags = [each for each in rest if each not in overrides]
    command = Command(overrides, options.config_dir, options.multirun)
    if options.cfg == "job":
        print(as_yaml(seeded_values(command.jobs[0])), end="")
    elif options.cfg or any(flag.startswith("-") for flag in flags):  # one of Hydra's own
        _run_hydra(
            command, [*command.overrides, *flags, *(["--cfg", options.cfg] if options.cfg else [])]
        )
    elif flags or not _search(command):
        _run_hydra(command, [*(["-m"] if command.multirun else []), *command.overrides, *flags])


def _search(command: Command) -> bool:
    """Run an Optuna search to its end, unless it is none, or has one of Hydra's own launchers."""
    if not command.uses_optuna:
        return False
    settings = command.hydra_settings()
    with short_errors():
        if not (placement := placement_of(settings)):
            return False
        folder, plan = Path(settings.sweep.dir), command.search_plan(settings.sweeper)

    from rc_rl.sweep.search.rounds import begin

    begin(folder, placement, plan)
    return True


def _run_hydra(command: Command, arguments: Sequence[str]) -> None:
    application = hydra.main(None, command.store_primary(), **VERSION_BASE)(train_job)
    # Hydra reads sys.argv, and prints its own tracebacks unless told to raise.
    own, sys.argv = sys.argv, ["rc-rl train", *arguments]
    try:
        with environment_variable("HYDRA_FULL_ERROR", "1"), short_errors():
            application()
    except _Refusal as refusal:
        raise refusal.args[0] from None
    finally:
        sys.argv = own


def train_job(composed: DictConfig) -> float:
    """One job in its own folder: a plain run, or a job of one of Hydra's stock launchers."""
    settings = HydraConfig.get()
    folder, typed_in = Path(settings.runtime.output_dir), Path(settings.runtime.cwd)
    folder = folder.relative_to(typed_in) if folder.is_relative_to(typed_in) else folder
    with chdir(typed_in):  # files are found from there, even under hydra.job.chdir
        try:
            words = [read_word(text) for text in unresolved(settings.overrides)["task"]]
            job = Composer(settings.searchpath).job(words)
            results = Experiment(folder, [], Placement()).train([job]).closed().checked()
        except UserError as error:
            with suppress(OSError):
                folder.rmdir()  # Hydra made it; this removes it only if it is empty
            if settings.mode == RunMode.RUN:
                raise _Refusal(error) from None
            raise
    return float(results.mean_return.mean())
