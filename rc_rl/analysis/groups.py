"""The agents of one hyper-parameter point: the unit of every table and curve."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rc_rl.agents.inputs import InputSettings
from rc_rl.analysis.statistics import Estimate, binned, iqm_estimate
from rc_rl.config.keys import FrozenDict
from rc_rl.results import Point, Results
from rc_rl.results.measures import (
    above_random,
    by_steps,
    carried_on,
    evaluation_steps,
    evaluations_at,
    iqm,
)
from rc_rl.results.table import COLUMNS, COMPLETE

BOOKKEEPING = (
    "device",
    "backend",
    "memory_gb",
    "checkpoint_seconds",
    "retrain_seeds",
    "env.processes",
    "env.factory",
    "env.spaces",
    "evaluate_every",
    "evaluation_episodes",
)
_NOT_OF_THE_TASK = (
    *InputSettings().values(),
    "solved_return",
    "default_max_steps",
    "use_twin",
    "action_origin",
    "action_masks",
)
_COLUMNS = (*COLUMNS, "played", "final_episodes")


@dataclass
class Group:
    """Figures count the agents that spent their whole budget, whether or not they diverged.

    Until there is one, returns are those so far of the agents that have begun. An agent that
    failed is never counted, and `others` says how many were left out.
    """

    label: str
    point: Point
    settings: dict[str, Any]  # those that matter to the result, with each file by its contents
    agents: pd.DataFrame  # with `_COLUMNS`
    returns: np.ndarray  # [B, episodes]
    lengths: np.ndarray
    random_play: np.ndarray  # the mean, deviation and number of its returns; NaN if not known
    judged: bool  # whether its agents have verdicts
    swept: dict[str, Any] = field(default_factory=dict)  # what its label says, if it is of a sweep
    changed: Sequence[str] = ()  # keys of its components that were typed over the preset
    run: str = ""  # what its label says of its folder
    is_best: bool = False  # of a finished search
    trial: int | None = None  # the first of a search that tried it
    evaluations: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 2)))  # [B, n, 2]
    is_outside: bool = False  # its curves are another tool's

    @cached_property
    def complete(self) -> np.ndarray:
        return np.isin(self.agents["status"].to_numpy(), COMPLETE)

    @cached_property
    def counted(self) -> np.ndarray:
        begun = (self.agents["played"] > 0).to_numpy()
        if self.complete.any():
            return self.complete & begun
        return (self.agents["status"] == "unfinished").to_numpy() & begun

    @property
    def has_final_play(self) -> bool:
        """Whether the final returns are of greedy play, and not of training's last episodes."""
        return bool(self.of_counted("played_greedily").all())

    def of_counted(self, column: str) -> np.ndarray:
        return self.agents[column].to_numpy()[self.counted]

    @property
    def solved_at(self) -> np.ndarray:
        """Of each agent that has a verdict, in the unit of its budget."""
        column = "solved_at_step" if self.point.steps else "solved_at"
        return self.agents[column].to_numpy()[self.complete & self.judged]

    @property
    def solved(self) -> int:
        return int(np.count_nonzero(self.solved_at))

    def reach(self, in_steps: bool) -> int:
        """How far all the counted agents have come, in steps or in episodes."""
        if in_steps and self.point.steps and self.complete.any():
            return self.point.steps
        return self._played_by_all(in_steps)

    def _played_by_all(self, in_steps: bool) -> int:
        """An agent that has stopped at its target return does not hold the others back."""
        played = self.lengths[self.counted].sum(1) if in_steps else self.of_counted("played")
        goes_on = self.of_counted("stopped_at_step") == 0
        return int(played.min(where=goes_on, initial=played.max(initial=0)))

    @property
    def is_evaluated(self) -> bool:
        """Whether it has had greedy evaluations in training."""
        return bool(self.evaluations.size and np.isfinite(self.evaluations[self.counted]).any())

    def curves(self, name: str, bins: int, in_steps: bool) -> tuple[np.ndarray, np.ndarray]:
        """Places, and the counted agents' `returns`, `lengths` or `evaluations` there."""
        if name == "evaluations":
            places = evaluation_steps(table := self.evaluations[self.counted])
            return places, evaluations_at(table, places)
        values, lengths = getattr(self, name)[self.counted], self.lengths[self.counted]
        if not in_steps:
            values = carried_on(values, self.of_counted("played"))
            return binned(values[:, : self.reach(in_steps)], bins)
        edges = np.linspace(0, self._played_by_all(in_steps), bins + 1)
        return (edges[:-1] + edges[1:]) / 2, by_steps(values, lengths, edges)

    def typical(self, column: str) -> float:
        """The IQM alone."""
        return float(iqm(self.of_counted(column))) if self.counted.any() else np.nan

    @cached_property
    def score(self) -> float:
        return self.typical("final_return")

    @property
    def objective(self) -> float:
        """What a search goes by."""
        return float(self.agents["mean_return"].mean())

    @cached_property
    def final(self) -> Estimate:
        return iqm_estimate(self.of_counted("final_return"))

    @property
    def near_random(self) -> bool:
        """Whether it has finished, with a score that is not clearly above random play's."""
        if not (self.complete & self.counted).any():
            return False
        episodes = self.of_counted("final_episodes").sum()
        return bool(self.score <= above_random(self.random_play, episodes))

    @property
    def others(self) -> list[str]:
        """How many agents have each status that a reader should know of."""
        counts = self.agents["status"].value_counts()
        notes = [f"{counts[s]} {s}" for s in ("diverged", "failed", "unfinished") if s in counts]
        if stopped := int(np.count_nonzero(self.agents["stopped_at_step"])):
            notes.append(f"{stopped} stopped at the target")
        if idle := int((self.complete & ~self.counted).sum()):
            notes.append(f"{idle} ended no episode")
        return notes

    @property
    def task(self) -> FrozenDict:
        """The settings that decide what a return is worth."""
        return FrozenDict(
            (key, value)
            for key, value in self.settings.items()
            if key.startswith("env.")
            and key[4:] not in _NOT_OF_THE_TASK
            and value not in (None, ())
        )


def groups(results: Results) -> list[Group]:
    table = pd.DataFrame({name: getattr(results, name) for name in ("point", *_COLUMNS)})
    table["played_greedily"] = results.outcome.final_play[:, 2] > 0
    digests = {file: re.split(r"[/.]", copy)[1] for file, copy in results.run.plan.inputs.items()}
    every = []
    changed = [key for key in results.run.plan.changed if "." in key or key in ("init", "learning")]
    for number, agents in table.astype({"status": object}).groupby("point"):
        point, rows = results.points[number], results.rows[number]
        settings = {
            key: digests.get(value, value) if key.endswith("file") else value
            for key, value in point.used.items()
            if key not in BOOKKEEPING and (key != "init_point" or key in results.swept)
        }
        returns, lengths = (
            each[rows, : point.budget] for each in (results.returns, results.lengths)
        )
        plays = results.outcome.random_play[rows]
        known = plays[np.isnan(plays[:, 0]).argmin()]  # a batch that has not begun has none
        swept = {key: point.settings[key] for key in results.swept if key in point.settings}
        label = point.name.replace(",", ", ")
        facts = returns, lengths, known, bool(results.judged[number]), swept, changed
        every.append(Group(label, point, settings, agents, *facts))
        every[-1].evaluations = results.outcome.evaluations[rows]
        every[-1].is_best = results.run.plan.search.get("best") == number
        every[-1].trial = results.run.plan.search.get("trials", {}).get(str(number))
    return every


def pooled(parts: Sequence[Group]) -> Group:
    """Groups of one point, with different seeds, as one."""
    first = parts[0]
    return replace(
        first,
        label=f"{first.label} and {len(parts) - 1} more" if len(parts) > 1 else first.label,
        judged=all(part.judged for part in parts),
        agents=pd.concat([part.agents for part in parts], ignore_index=True),
        returns=_stacked([part.returns for part in parts], np.nan),
        lengths=_stacked([part.lengths for part in parts], 0),
        evaluations=_stacked([part.evaluations for part in parts], np.nan),
    )


def _stacked(tables: Sequence[np.ndarray], filling: float) -> np.ndarray:
    width = max(table.shape[1] for table in tables)
    lacking = ([(0, 0), (0, width - t.shape[1]), (0, 0)][: t.ndim] for t in tables)
    pairs = zip(tables, lacking, strict=True)
    return np.concatenate([np.pad(table, more, constant_values=filling) for table, more in pairs])


def by_task(every: Sequence[Group]) -> list[list[Group]]:
    """Return the groups of each task, whose returns can be set against each other."""
    tasks: dict[object, list[Group]] = {}
    for group in every:
        tasks.setdefault(group.task, []).append(group)
    return list(tasks.values())


def by_environment(every: Sequence[Group]) -> list[list[Group]]:
    """Return the groups of each `env.id`, whose returns can share an axis."""
    names = dict.fromkeys(group.settings["env.id"] for group in every)
    return [[group for group in every if group.settings["env.id"] == name] for name in names]


def ranked(every: Sequence[Group]) -> list[Group]:
    """From the best final return to the worst. Groups that have not played come last."""
    return [every[n] for n in np.argsort([-group.score for group in every], kind="stable")]
