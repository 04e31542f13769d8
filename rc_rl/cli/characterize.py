"""`rc-rl characterize`."""

import argparse
import math
from pathlib import Path

from rc_rl.cli.looks import add_look_options, chosen_look
from rc_rl.errors import UserError
from rc_rl.folders import dated, output_folder
from rc_rl.sweep.overrides import count, parse

MAX_RESERVOIRS = 100_000
EPISODIC = {"enabled", "reset", "rest_periods", "washout", "vary"}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl characterize",
        description="Measure memory capacity, NARMA10, channel equalisation, Santa Fe, capacity "
        "by degree, kernel rank, consistency, the onset of oscillation and x(t).",
        epilog="example: rc-rl characterize num_seeds=8 reservoir.kappa=0,0.5,0.9 "
        "reservoir.mu=0.3,0.8",
    )
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="key=values",
        help="reservoir.*, seed, num_seeds, device; lists make a grid",
    )
    parser.add_argument("-m", action="store_true", help=argparse.SUPPRESS)  # typed out of habit
    parser.add_argument("--out", type=Path, help="default: a new folder in outputs/")
    add_look_options(parser)
    options = parser.parse_intermixed_args(arguments)
    look = chosen_look(options)
    out = output_folder(options.out, dated("characterize"))

    overrides = parse(options.settings)
    for each in overrides:
        key = each.key_or_group
        of_a_reservoir = key.startswith("reservoir.") and not EPISODIC & set(key.split("."))
        is_common = key in ("num_seeds", "device") and not each.is_sweep_override()
        if not (of_a_reservoir or is_common or key == "seed"):
            raise UserError(
                f"{key} does not apply to characterize; see `rc-rl characterize --help`."
            )
    too_many = UserError(
        f"That is more than {MAX_RESERVOIRS:,} reservoirs. Use fewer seeds or values."
    )
    if math.prod(map(count, overrides)) > MAX_RESERVOIRS:
        raise too_many

    from rc_rl.characterize.survey import characterize
    from rc_rl.sweep import grid
    from rc_rl.sweep.compose import Composer

    axes = grid.axes_of(overrides)
    jobs = grid.checked_jobs(Composer(), axes)
    if sum(len(job.seeds) for job in jobs) > MAX_RESERVOIRS:
        raise too_many
    points = list(dict.fromkeys(job.point for job in jobs))
    seeds = list(dict.fromkeys(seed for job in jobs for seed in job.seeds))
    swept = grid.column_keys([axis.key for axis in axes if len(axis.words) > 1], jobs)
    table = characterize(points, swept, jobs[0].changed, seeds, out, look)
    print(f"\n{table}\n\nFiles: {out}  (characterize.csv, report.html and its figures)")
