"""`rc-rl train`: turn the command line into a request to the driver."""

import argparse
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Override

from rc_rl.cli.settings import settings_help
from rc_rl.errors import UserError
from rc_rl.results.text import as_yaml
from rc_rl.sweep import application
from rc_rl.sweep.compose import PRESETS, Composer
from rc_rl.sweep.driver import Request, drive
from rc_rl.sweep.overrides import parse

SEARCH_PATH = "hydra.searchpath"
OF_A_SWEEP = ("hydra/launcher", "hydra.launcher", "hydra/sweeper", "hydra.sweeper", "search")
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
    texts = [each for each in rest if each[:1] == "~" or ("=" in each and each[0] != "-")]
    flags = [each for each in rest if each not in texts]
    overrides = parse(texts)
    keys = [each.key_or_group for each in overrides]
    if not options.multirun:
        _check_is_no_sweep(overrides)
    more: Any = overrides.pop(keys.index(SEARCH_PATH)).value() if SEARCH_PATH in keys else []
    if "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
        overrides += parse(["hydra.sweep.dir=${hydra.run.dir}"])  # over a preset's
    composer = Composer.with_folder(options.config_dir, more)
    request = Request(composer, overrides, multirun=options.multirun)
    if "retrain_seeds" in keys and not request.uses_optuna:
        raise UserError("retrain_seeds applies only to a search; add search=optuna.")

    flags += ["--cfg", options.cfg] if options.cfg else []
    if options.cfg == "job":
        print(as_yaml(request.jobs[0].values()), end="")
    elif flags or application.is_needed(request):
        is_sweep = request.multirun and not any(flag.startswith("-") for flag in flags)
        texts = [each.input_line or "" for each in overrides]
        application.run(request, [*texts, *flags, *(["-m"] if is_sweep else [])])
    else:
        drive(request)


def _check_is_no_sweep(overrides: Sequence[Override]) -> None:
    """A plain run would ignore a sweep's options, and might train on a cluster's login node."""
    keys = [each.key_or_group for each in overrides]
    for key, each in zip(keys, overrides, strict=True):
        if key.startswith(OF_A_SWEEP) or (key == "hydra.sweep.dir" and "hydra.run.dir" not in keys):
            raise UserError(f"{key} applies only to a sweep; add -m.")
        if each.is_sweep_override():
            raise UserError(f"{each.input_line} is a sweep; add -m, or write a list as [a,b].")
