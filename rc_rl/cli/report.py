"""`rc-rl report`."""

import argparse
from pathlib import Path

from rc_rl.cli.folders import dated, output_folder
from rc_rl.cli.looks import add_look_options, chosen_look
from rc_rl.cli.powers import add_power_option, given_powers


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl report", description="Write one HTML page, and each figure with its numbers."
    )
    parser.add_argument("folders", nargs="+", type=Path, help="runs or sweeps of one task")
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
    page = report(runs, out, look, powers)
    for run in runs:
        if not run.finished:
            print(f"{run.folder} is unfinished; the report shows what it has.")
    print(f"Report: {page}")
