"""`rc-rl reproduce`."""

import argparse
from pathlib import Path

from rc_rl.cli.looks import add_look_options, chosen_look
from rc_rl.folders import dated, output_folder

PARTS = [
    "kanno",
    "obayashi",
    "tasks",
    "maze",
    "lab",
    "general",
    "few_steps",
    "mujoco",
    "harder",
    "long_memory",
    "held_out",
    "gates",
    "narma10",
]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl reproduce",
        description="Train and draw the papers' figures and our own; set each claim beside its "
        "measurement.",
    )
    parser.add_argument(
        "--quick", action="store_true", help="fewer seeds and trials: a few minutes"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument(
        "--seed", type=int, default=10_000, help="the first; tuning used those below 10000"
    )
    parser.add_argument(
        "--out", type=Path, help="default: a new folder in outputs/; give it again to continue"
    )
    add_look_options(parser)
    options = parser.parse_args(arguments)
    look = chosen_look(options)
    continuing = options.out and (options.out / "runs").is_dir()
    out = options.out if continuing else output_folder(options.out, dated("reproduce"))

    from rc_rl.reproduce import reproduce

    table = reproduce(list(dict.fromkeys(options.only)), out, options.quick, options.seed, look)
    print(f"\n{table}\n\nFiles: {out}  (report.html, claims.csv and the figures)")
