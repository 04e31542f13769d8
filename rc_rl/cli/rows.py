"""The options `--seed` and `--row`, which choose one agent of a run."""

import argparse
from typing import TYPE_CHECKING

from rc_rl.errors import UserError

if TYPE_CHECKING:
    from rc_rl.results import Results


def add_row_options(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--seed", type=int, help="the best agent with this seed")
    which.add_argument("--row", type=int, help="this row of summary.csv, counted from 0")


def chosen_row(options: argparse.Namespace, results: "Results") -> int:
    """By default it is the agent with the best final return."""
    among = None if options.seed is None else results.seed == options.seed
    if among is not None and not among.any():
        seeds = f"{results.seed.min()} to {results.seed.max()}"
        raise UserError(f"No agent has --seed {options.seed}; they run from {seeds}.")
    row = results.best_row(among) if options.row is None else options.row
    if not 0 <= row < len(results):
        raise UserError(f"--row {row} is not in this run, whose rows are 0 to {len(results) - 1}.")
    return row
