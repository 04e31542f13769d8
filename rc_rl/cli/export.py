"""`rc-rl export`."""

import argparse
from pathlib import Path

from rc_rl.cli.folders import output_folder
from rc_rl.cli.powers import add_power_option, given_powers
from rc_rl.errors import UserError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl export",
        description="Write one agent's mask, weights, scaling, SI parameters, build sheet and the "
        "drive u(t) of one episode, as .npz and CSV. By default it is the agent with the best "
        "final return.",
    )
    parser.add_argument("folder", type=Path)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--seed", type=int, help="the best agent with this seed")
    which.add_argument("--row", type=int, help="this row of summary.csv, counted from 0")
    parser.add_argument(
        "--sample-rate", type=float, metavar="HZ", help="default: one sample per node"
    )
    parser.add_argument("--out", type=Path, help="default: FOLDER/export")
    add_power_option(parser)
    options = parser.parse_args(arguments)
    powers = given_powers(options)
    out = output_folder(options.out, options.folder / "export")

    from rc_rl.analysis.export import export
    from rc_rl.results import load

    results = load(options.folder)
    among = None if options.seed is None else results.seed == options.seed
    if among is not None and not among.any():
        seeds = f"{results.seed.min()} to {results.seed.max()}"
        raise UserError(f"No agent has --seed {options.seed}; they run from {seeds}.")
    row = results.best_row(among) if options.row is None else options.row
    if not 0 <= row < len(results):
        raise UserError(f"--row {row} is not in this run, whose rows are 0 to {len(results) - 1}.")
    export(results, row, out, options.sample_rate, powers)
    agent = f"seed {results.seed[row]} of {results.points[results.point[row]].name}"
    print(f"Exported {agent} (final return {results.final_return[row]:.4g}) to {out}")
