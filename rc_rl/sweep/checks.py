"""What makes a list of jobs unfit to train. These checks are quick, and need no torch."""

import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise

from rc_rl.config import Config, declarations
from rc_rl.config.schema import MAX_AGENTS
from rc_rl.errors import UserError
from rc_rl.sweep.compose import Job


def check_size(agents: int) -> None:
    if agents > MAX_AGENTS:
        raise UserError(
            f"This sweep has {agents:,} agents or more; the limit is {MAX_AGENTS:,}. Split it into "
            "several sweeps, and give all their folders to `rc-rl report`."
        )


def check_distinct_seeds(jobs: Sequence[Job]) -> None:
    seen: dict[Config, list[range]] = {}
    for job in jobs:
        seen.setdefault(job.point, []).append(job.seeds)
    for ranges in seen.values():
        ranges.sort(key=lambda seeds: seeds.start)
        for before, after in pairwise(ranges):
            if after.start < before.stop:
                raise UserError(
                    f"One point would get seed {after.start} twice, which would shrink its error "
                    "bars falsely. Sweep seed or set num_seeds, and list each value once."
                )


def check_effect(jobs: Sequence[Job], given: Iterable[str], swept: Sequence[str]) -> None:
    """Refuse to sweep a setting that no job uses, and mention one that was merely set."""
    for key in dict.fromkeys([*swept, *given]):
        if key in declarations(Config) and all(job.point.unmet_need(key) for job in jobs):
            message = f"{key} has no effect here: it needs {jobs[0].point.unmet_need(key)}."
            if key in swept:
                raise UserError(f"{message} Leave it out of the sweep.")
            print(f"note: {message}", file=sys.stderr)
