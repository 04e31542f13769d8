"""The options `--env` and `--best`, which say how a stored run is to play."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rc_rl.results import Results


def add_env_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env",
        action="append",
        metavar="MODULE:NAME",
        help="the factory, for a run that was given its task as env= in Python",
    )


def add_playing_options(parser: argparse.ArgumentParser) -> None:
    add_env_option(parser)
    parser.add_argument(
        "--best", action="store_true", help="the policies with the best evaluation in training"
    )


@contextmanager
def opened(options: argparse.Namespace) -> Iterator["Results"]:
    from rc_rl.results import load
    from rc_rl.sweep.given_tasks import handed_again

    results = load(options.folder)
    with handed_again(results.run, options.env):
        yield results.at_best() if options.best else results
