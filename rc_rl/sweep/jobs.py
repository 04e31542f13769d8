"""A job, and what makes a list of jobs unfit to train."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rc_rl.catalogue import shipped_keys
from rc_rl.config.keys import FrozenDict, unknown_key
from rc_rl.config.run import MAX_AGENTS
from rc_rl.errors import UserError
from rc_rl.output import note
from rc_rl.pipeline import Config

SEED_KEYS = ("seed", "num_seeds")


class Job(NamedTuple):
    point: Config  # with the default seed and num_seeds, so that equal points compare equal
    seeds: range
    ignored: FrozenDict = FrozenDict()  # given, but no setting of its components
    changed: tuple[str, ...] = ()  # typed, and not what the preset has

    def values(self) -> dict[str, Any]:
        return self.point.values | {"seed": self.seeds.start, "num_seeds": len(self.seeds)}


def check_size(agents: int) -> None:
    if agents > MAX_AGENTS:
        raise UserError(
            f"This sweep has {agents:,} agents or more; the limit is {MAX_AGENTS:,}. Split it into "
            "several sweeps, and give all their folders to `rc-rl report`."
        )


def check_distinct_seeds(jobs: Sequence[Job]) -> None:
    """Jobs that differ only in what they ignore are no mistake: they are trained once."""
    seen: dict[tuple[Config, FrozenDict], list[range]] = {}
    for job in jobs:
        seen.setdefault((job.point, job.ignored), []).append(job.seeds)
    for ranges in seen.values():
        ranges.sort(key=lambda seeds: seeds.start)
        for before, after in pairwise(ranges):
            if after.start < before.stop:
                raise UserError(
                    f"One point would get seed {after.start} twice, which would shrink its error "
                    "bars falsely. Sweep seed or set num_seeds, and list each value once."
                )


def check_keys(jobs: Sequence[Job], given: Iterable[str], swept: Sequence[str]) -> None:
    """Refuse a key that does not exist, or a sweep of one that no job uses. Mention other such."""
    points = list({id(job.point): job.point for job in jobs}.values())
    known = shipped_keys().union(*(point.values for point in points))
    for key in dict.fromkeys([*swept, *(key for job in jobs for key in job.ignored)]):
        if key not in known:
            raise unknown_key(key, [*points[0].values, *sorted(known)])
    for key in dict.fromkeys([*swept, *given]):
        if all(point.why_unused(key) for point in points):
            message = f"{key} has no effect here: {points[0].why_unused(key)}."
            if key in swept:
                raise UserError(f"{message} Leave it out of the sweep.")
            note(message)
