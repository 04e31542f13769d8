"""`rc-rl report`."""

import argparse
from pathlib import Path

from rc_rl.cli.looks import add_look_options, chosen_look
from rc_rl.cli.powers import add_power_option, given_powers
from rc_rl.folders import dated, output_folder


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl report", description="Write one HTML page, and each figure with its numbers."
    )
    parser.add_argument("folders", nargs="+", type=Path, help="runs or sweeps")
    parser.add_argument(
        "--curves",
        type=Path,
        action="append",
        default=[],
        metavar="CSV",
        help="another tool's curves, with the columns method, task, seed, step and return",
    )
    parser.add_argument(
        "--references",
        type=Path,
        metavar="CSV",
        help="the returns that score 0 and 1 in a suite, with the columns task, low and high",
    )
    parser.add_argument(
        "--out", type=Path, help="default: FOLDER/report, or for several a new one in outputs/"
    )
    add_look_options(parser)
    add_power_option(parser)
    options = parser.parse_intermixed_args(arguments)
    look, powers = chosen_look(options), given_powers(options)
    first, *others = options.folders
    out = output_folder(options.out, dated("report") if others else first / "report")

    from rc_rl.figures.report import report
    from rc_rl.results import load

    runs = [load(folder) for folder in options.folders]
    page = report(runs, out, look, powers, options.curves, options.references)
    for run in runs:
        if not run.finished:
            print(f"{run.folder} is unfinished; the report shows what it has.")
    print(f"Report: {page}")
