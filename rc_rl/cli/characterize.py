"""`rc-rl characterize`."""

import argparse
import math
from pathlib import Path

from rc_rl.cli.folders import dated, output_folder
from rc_rl.cli.settings import parse_axes
from rc_rl.config import Config, assign
from rc_rl.errors import UserError
from rc_rl.sweep import checks
from rc_rl.sweep.compose import Job

MAX_RESERVOIRS = 100_000
EPISODIC = ("reservoir.enabled", "reservoir.reset", "reservoir.washout")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl characterize",
        description="Measure memory capacity, NARMA10, kernel rank, the onset of oscillation and "
        "x(t).",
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
    options = parser.parse_intermixed_args(arguments)
    out = output_folder(options.out, dated("characterize"))

    axes = parse_axes(options.settings)
    firsts = axes.pop("seed", [0])
    common = {
        key: axes.pop(key)[0] for key in ("num_seeds", "device") if len(axes.get(key, ())) == 1
    }
    config = assign(Config(), common | {key: values[0] for key, values in axes.items()})
    if others := [key for key in axes if not key.startswith("reservoir.") or key in EPISODIC]:
        raise UserError(
            f"{others[0]} does not apply to characterize; see `rc-rl characterize --help`."
        )
    if len(firsts) * config.num_seeds * math.prod(map(len, axes.values())) > MAX_RESERVOIRS:
        raise UserError(
            f"That is more than {MAX_RESERVOIRS:,} reservoirs. Use fewer seeds or values."
        )
    jobs = [Job.of(assign(config, {"seed": seed})) for seed in firsts]
    checks.check_distinct_seeds(jobs)
    checks.check_effect(jobs, axes, [])

    from rc_rl.analysis.characterize.survey import characterize

    table = characterize(axes, [seed for job in jobs for seed in job.seeds], config.device, out)
    print(f"\n{table}\n\nFiles: {out}  (characterize.csv, report.html and its figures)")
