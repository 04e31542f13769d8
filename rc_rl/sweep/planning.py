"""Group jobs into points and batches, and cut the batches to fit memory and workers."""

import json
import math
import re
from collections.abc import Callable, Sequence
from itertools import groupby

import psutil

from rc_rl.config import Config, flatten
from rc_rl.envs import describe
from rc_rl.errors import UserError
from rc_rl.results.plan import Block, Plan, Point
from rc_rl.sweep.checks import check_size
from rc_rl.sweep.compose import Job
from rc_rl.training.population import bytes_per_agent

Budget = Callable[[Config], tuple[float, int]]  # see `Placement.budget`

SUMMARY_BYTES = 64  # per agent and episode, while the whole run's tables are made


def extend(plan: Plan, jobs: Sequence[Job], budget: Budget, shards: int) -> None:
    """Add the agents of `jobs` that `plan` lacks, as new batches.

    There will be at least `shards` new batches, if there are that many agents.
    """
    known = {
        (block.point, block.seed + n)
        for b in plan.batches
        for block in b
        for n in range(block.size)
    }
    total = len(known) + sum(len(job.seeds) for job in jobs)
    check_size(total)
    _check_summary_fits(total, max(job.point.episodes for job in jobs))
    numbers = {point.config: number for number, point in enumerate(plan.points)}
    names = {point.name for point in plan.points}
    seeds: dict[int, set[int]] = {}
    for job in jobs:
        number = numbers.setdefault(job.point, len(numbers))
        if number == len(plan.points):
            name = _name(job.point, plan.swept)
            name = f"{name}-{number}" if name in names else name
            names.add(name)
            plan.points.append(Point(name, job.point, describe(job.point.env).criterion))
        seeds.setdefault(number, set()).update(job.seeds)

    groups: dict[tuple[object, ...], list[tuple[int, int]]] = {}
    for number, own in seeds.items():
        if agents := [(number, seed) for seed in sorted(own) if (number, seed) not in known]:
            groups.setdefault(plan.points[number].config.structure(), []).extend(agents)
    for agents in groups.values():
        configs = [plan.points[number].config for number in dict(agents)]
        share = round(shards * len(agents) / sum(map(len, groups.values())))
        pieces = max(math.ceil(len(agents) / _capacity(configs, budget)), min(share, len(agents)))
        for n in range(pieces):
            plan.batches.append(
                _blocks(agents[n * len(agents) // pieces : (n + 1) * len(agents) // pieces])
            )


def _capacity(configs: Sequence[Config], budget: Budget) -> int:
    """How many of these agents fit in a batch."""
    each, (room, shared) = max(map(bytes_per_agent, configs)), budget(configs[0])
    if each + shared > room:
        raise UserError(
            f"One agent needs {(each + shared) / 1e9:.3g} GB, and a batch may take "
            f"{room / 1e9:.3g} GB (memory_gb, or most of what is free). Lower agent.memory_size or "
            "reservoir.nodes."
        )
    return int((room - shared) // each)


def _check_summary_fits(agents: int, episodes: int) -> None:
    needed, memory = SUMMARY_BYTES * agents * episodes, psutil.virtual_memory().total
    if needed > memory:
        raise UserError(
            f"The results of {agents:,} agents × {episodes:,} episodes need {needed / 1e9:.3g} GB, "
            f"and this machine's memory is {memory / 1e9:.3g} GB. Lower num_seeds or episodes."
        )


def _blocks(agents: Sequence[tuple[int, int]]) -> list[Block]:
    runs = groupby(enumerate(agents), key=lambda each: (each[1][0], each[1][1] - each[0]))
    return [Block(*members[0][1], len(members)) for members in (list(run) for _, run in runs)]


def _name(config: Config, swept: Sequence[str]) -> str:
    """A short name that is safe as a folder's: `kappa=0.3,mu=0.8`."""
    settings = flatten(config)
    parts = [f"{key.rpartition('.')[2]}={_text(settings[key])}" for key in swept]
    return re.sub(
        r"[^A-Za-z0-9_=,.+-]+", "_", ",".join(parts) or config.env.id.rpartition("/")[2]
    ).lstrip(".")[:200]


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return "+".join(map(_text, value)) or "none"
    if isinstance(value, str):
        return value.rpartition("/")[2]
    return f"{value:g}" if isinstance(value, float) else json.dumps(value)
