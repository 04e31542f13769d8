"""`rc-rl fit`."""

import argparse
import shlex
from pathlib import Path

from rc_rl.cli.rows import add_row_options, chosen_row
from rc_rl.cli.settings import parse_values
from rc_rl.folders import dated


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl fit",
        description="Fit a readout to what one agent recorded on a bench, with the bench off, and "
        "write it as a new run. It learns a teacher's actions, or with none the recorded ones.",
    )
    parser.add_argument("folder", type=Path, help="a run on a bench")
    parser.add_argument(
        "settings", nargs="*", metavar="key=value", help="agent.teacher, agent.ridge"
    )
    add_row_options(parser)
    parser.add_argument("--out", type=Path, help="default: a new folder in outputs/")
    options = parser.parse_intermixed_args(arguments)
    changes, out = parse_values(options.settings), options.out or dated("fit")

    from rc_rl.results import load
    from rc_rl.sweep.offline import fit

    results = load(options.folder)
    print(fit(results, chosen_row(options, results), changes, out))
    print(f"Files: {out}\nTry it on the bench: rc-rl evaluate {shlex.quote(str(out))} episodes=5")
