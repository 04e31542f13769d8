"""`rc-rl export`."""

import argparse
from pathlib import Path

from rc_rl.cli.powers import add_power_option, given_powers
from rc_rl.cli.rows import add_row_options, chosen_row
from rc_rl.cli.stored_runs import add_playing_options, opened
from rc_rl.folders import output_folder


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl export",
        description="Write one agent as player.py, which needs only NumPy. Its mask, weights, "
        "scaling, SI parameters, build sheet and the "
        "drive u(t) of one episode, go into .npz and CSV. By default it is the agent with the best "
        "final return.",
    )
    parser.add_argument("folder", type=Path)
    add_row_options(parser)
    add_playing_options(parser)
    parser.add_argument(
        "--sample-rate", type=float, metavar="HZ", help="default: one sample per node"
    )
    parser.add_argument("--out", type=Path, help="default: FOLDER/export")
    add_power_option(parser)
    options = parser.parse_args(arguments)
    powers = given_powers(options)
    out = output_folder(options.out, options.folder / "export")

    from rc_rl.analysis.export import export

    with opened(options) as results:
        row = chosen_row(options, results)
        export(results, row, out, options.sample_rate, powers)
    agent = f"seed {results.seed[row]} of {results.points[results.point[row]].name}"
    print(f"Exported {agent} (final return {results.final_return[row]:.4g}) to {out}")
