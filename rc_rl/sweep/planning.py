"""Group jobs into points and batches, and cut the batches to fit memory and workers."""

import json
import math
import re
from collections.abc import Sequence
from itertools import groupby

import psutil

from rc_rl.config import RunSettings
from rc_rl.config.keys import FrozenDict
from rc_rl.errors import UserError
from rc_rl.pipeline import Config
from rc_rl.results.plan import Block, Plan, Point, Spaces
from rc_rl.sweep.jobs import Job, check_size
from rc_rl.sweep.placement import Placement
from rc_rl.training.population import planned_episodes

SUMMARY_BYTES = 64  # per agent and episode, while the whole run's tables are made


def stored_settings(config: Config) -> FrozenDict:
    return FrozenDict(config.values | config.spec.found)


def point_numbers(plan: Plan) -> dict[FrozenDict, int]:
    """Return them by `stored_settings`. An older release's points get today's further defaults."""
    current = RunSettings().values().keys()
    return {
        own if own.keys() >= current else stored_settings(Config.read(own)): number
        for number, own in enumerate(point.settings for point in plan.points)
    }


def extend(plan: Plan, jobs: Sequence[Job], placement: Placement) -> dict[Config, int]:
    """Add the agents of `jobs` that `plan` lacks, as new batches. Returns each point's number.

    Each worker gets a batch, if there are that many agents.
    """
    known = {agent for n in range(len(plan.batches)) for agent in zip(*plan.agents(n), strict=True)}
    total = len(known) + sum(len(job.seeds) for job in jobs)
    check_size(total)
    _check_summary_fits(total, max(planned_episodes(job.point) for job in jobs))
    plan.changed = list(dict.fromkeys(plan.changed + [key for job in jobs for key in job.changed]))
    names = {point.name for point in plan.points}
    seeds: dict[Config, set[int]] = {}
    for job in jobs:
        seeds.setdefault(job.point, set()).update(job.seeds)

    groups: dict[tuple[object, ...], list[tuple[int, int]]] = {}
    stored = point_numbers(plan)
    numbers: dict[Config, int] = {}
    for config, own in seeds.items():
        number = numbers[config] = stored.setdefault(stored_settings(config), len(plan.points))
        if number == len(plan.points):
            name = _name(config, plan.swept)
            name = f"{name}-{number}" if name in names else name
            names.add(name)
            plan.points.append(_point(name, config))
        if agents := [(number, seed) for seed in sorted(own) if (number, seed) not in known]:
            groups.setdefault(config.structure(), []).extend(agents)

    configs = {number: config for config, number in numbers.items()}
    for agents in groups.values():
        capacity = placement.capacity([configs[number] for number in dict(agents)])
        share = round(placement.workers * len(agents) / sum(map(len, groups.values())))
        pieces = max(math.ceil(len(agents) / capacity), min(share, len(agents)))
        for n in range(pieces):
            plan.batches.append(
                _blocks(agents[n * len(agents) // pieces : (n + 1) * len(agents) // pieces])
            )
    return numbers


def _point(name: str, config: Config) -> Point:
    config.check()
    config.check_budget()
    config.check_evaluations()
    config.check_playable()
    config.spec.action_space.check_precision()
    return Point(
        name=name,
        settings=stored_settings(config),
        unused=tuple(config.unmet_needs),
        criterion=config.criterion,
        task=config.task.component.identity(config.task.settings),
        spaces=Spaces.of(config),
    )


def _check_summary_fits(agents: int, episodes: int) -> None:
    needed, memory = SUMMARY_BYTES * agents * episodes, psutil.virtual_memory().total
    if needed > memory:
        raise UserError(
            f"The results of {agents:,} agents × {episodes:,} episodes need {needed / 1e9:.3g} GB, "
            f"and this machine's memory is {memory / 1e9:.3g} GB. Lower num_seeds or episodes, "
            "or steps if that is the budget."
        )


def _blocks(agents: Sequence[tuple[int, int]]) -> list[Block]:
    runs = groupby(enumerate(agents), key=lambda each: (each[1][0], each[1][1] - each[0]))
    return [Block(*members[0][1], len(members)) for members in (list(run) for _, run in runs)]


def _name(config: Config, swept: Sequence[str]) -> str:
    """A short name that is safe as a folder's: `kappa=0.3,mu=0.8`."""
    settings = config.values
    parts = [f"{key.split('.', 1)[-1]}={_text(settings[key])}" for key in swept if key in settings]
    name = ",".join(parts) or settings["env.id"].rpartition("/")[2]
    return re.sub(r"[^A-Za-z0-9_=,.+-]+", "_", name).lstrip(".")[:200]


def _text(value: object) -> str:
    if isinstance(value, dict):
        return "-".join(map(_text, value.values()))
    if isinstance(value, tuple):
        return "+".join(map(_text, value)) or "none"
    if isinstance(value, str):
        return value.rpartition("/")[2]
    return f"{value:g}" if isinstance(value, float) else json.dumps(value)
