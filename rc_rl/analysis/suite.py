"""Methods over several tasks, summed up as by Agarwal et al. (2021) and their library rliable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_rl.analysis.groups import Group, by_task
from rc_rl.analysis.named_columns import read_columns
from rc_rl.analysis.outside import same_task
from rc_rl.analysis.statistics import Estimate
from rc_rl.config.keys import FrozenDict, varying_keys
from rc_rl.reservoirs.number_files import reading

DRAWS, LEAST_DRAWS, WORK = 2000, 200, 4e6  # a large sample is drawn again fewer times
Scores = Sequence[np.ndarray]  # for each task, [..., seeds]


class Scale(NamedTuple):
    """The returns that count as 0 and as 1."""

    low: float
    high: float


@dataclass
class Suite:
    """`methods` has each one's groups by task. All of those have the method's label."""

    methods: dict[str, dict[FrozenDict, Group]]
    scales: dict[FrozenDict, Scale]  # of the tasks that have one
    names: dict[FrozenDict, str]  # of all the tasks

    @property
    def complete(self) -> list[str]:
        """The methods that have every task with a scale, from the best IQM to the worst."""
        names = [name for name, own in self.methods.items() if own.keys() >= self.scales.keys()]
        return sorted(names, key=lambda name: -_iqm(self.scores(name))) if self.scales else []

    def scores(self, method: str) -> Scores:
        return [
            (self.methods[method][task].of_counted("final_return") - low) / (high - low)
            for task, (low, high) in self.scales.items()
        ]


def suite_of(played: Sequence[Group], references: Mapping[FrozenDict, Scale]) -> Suite:
    """A method is one choice of the settings that differ within any task."""
    tasks = {own[0].task: own for own in by_task(played)}
    ours = [[group.settings for group in own if not group.is_outside] for own in tasks.values()]
    keys = dict.fromkeys(key for own in ours if own for key in varying_keys(own))
    methods: dict[str, dict[FrozenDict, Group]] = {}
    keys.pop("init_point", None)
    for group in played:
        own = {key: group.settings[key] for key in keys if key in group.settings}
        if own.get("init"):  # each task has its own
            own["init"] = "earlier run"
        name = ", ".join(f"{key}={value}" for key, value in own.items()) or "rc_rl"
        if group.is_outside or group.task in methods.get(name, {}):
            name, own = group.label, {}
        if any(each.is_outside != group.is_outside for each in methods.get(name, {}).values()):
            name += " (from a file)"
        methods.setdefault(name, {})[group.task] = replace(group, label=name, swept=own, run="")
    scales = {task: references.get(task) or _usual_scale(own) for task, own in tasks.items()}
    known = {task: scale for task, scale in scales.items() if scale.high > scale.low}
    return Suite(methods, known, {task: _name(task, tasks) for task in tasks})


def _usual_scale(groups: Sequence[Group]) -> Scale:
    """From random play to the best IQM. It has no width if that is not clearly higher."""
    best, low = max(groups, key=lambda group: group.score), float(groups[0].random_play[0])
    return Scale(low, low if best.near_random else best.score)


def _name(task: FrozenDict, every: Mapping[FrozenDict, Any]) -> str:
    others = [each for each in every if each["env.id"] == task["env.id"]]
    keys = [key for key in task if any(other.get(key) != task[key] for other in others)]
    return ", ".join([task["env.id"], *(f"{key}={task[key]}" for key in keys)])


def read_references(file: Path, ours: Sequence[Group]) -> dict[FrozenDict, Scale]:
    columns = {"task": ("env", "env_id"), "low": ("random", "min"), "high": ("reference", "max")}
    with reading("--references", str(file), 2**20, " "):
        table = read_columns(file, columns, numbers=("low", "high"))
        if "task" not in table:
            raise ValueError("it needs a column task")
        if len(wrong := table[table["high"] <= table["low"]]):
            raise ValueError(f"line {wrong.index[0]}: high must be above low")
        rows = table[list(columns)].itertuples(index=False)
        return {same_task(task, ours).task: Scale(low, high) for task, low, high in rows}


def _iqm(scores: Scores) -> np.ndarray:
    """Of all agents together. Each task has the same weight, however many seeds it has."""
    values = np.concatenate(scores, -1)
    weights = np.concatenate([np.full(own.shape[-1], 1 / own.shape[-1]) for own in scores])
    order, cut = values.argsort(-1), len(weights) // 4 / len(weights)
    ends = (weights[order].cumsum(-1) / len(scores)).clip(cut, 1 - cut)
    shares = np.diff(ends, axis=-1, prepend=cut) / (1 - 2 * cut)
    return (np.take_along_axis(values, order, -1) * shares).sum(-1)


def _means(scores: Scores) -> np.ndarray:
    return np.array([own.mean(-1) for own in scores])


AGGREGATES: dict[str, Callable[[Scores], np.ndarray]] = {
    "IQM": _iqm,
    "Median": lambda scores: np.median(_means(scores), 0),
    "Mean": lambda scores: _means(scores).mean(0),
    "Optimality gap": lambda scores: 1 - _means([own.clip(max=1) for own in scores]).mean(0),
}


def profile(scores: Scores, thresholds: np.ndarray) -> Estimate:
    """Return the share of agents whose score is above each threshold."""

    def shares(drawn: Scores) -> np.ndarray:
        return np.stack([_means([own > each for own in drawn]).mean(0) for each in thresholds], -1)

    return bootstrap(shares, scores)


def bootstrap(statistic: Callable[[Scores], np.ndarray], scores: Scores) -> Estimate:
    """Return it with a 95% interval, by drawing the seeds of each task anew."""
    value, generator = statistic(scores), np.random.default_rng(0)
    if min(map(len, scores)) < 2:
        return Estimate(value, value + np.nan, value + np.nan)
    draws = int(np.clip(WORK / sum(map(len, scores)), LEAST_DRAWS, DRAWS))
    drawn = [generator.choice(own, (draws, len(own))) for own in scores]
    return Estimate(value, *np.percentile(statistic(drawn), [2.5, 97.5], axis=0))
