"""The agents of one hyper-parameter point: the unit of every table and curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rc_rl.agents.inputs import InputSettings
from rc_rl.analysis.statistics import Estimate, iqm_estimate
from rc_rl.results import Point, Results
from rc_rl.results.measures import iqm
from rc_rl.results.table import COMPLETE

BOOKKEEPING = ("device", "backend", "memory_gb", "checkpoint_seconds")
_NOT_OF_THE_TASK = (*InputSettings().values(), "solved_return", "default_max_steps")


@dataclass
class Group:
    """Figures count the agents that played all their episodes, whether or not they diverged.

    Until there is one, returns are those so far of the agents that have begun. An agent that
    failed is never counted, and `others` says how many were left out.
    """

    label: str
    point: Point
    settings: dict[str, Any]  # those that matter to the result, with each file by its contents
    agents: pd.DataFrame  # seed, solved_at, final_return, mean_return, status, played
    returns: np.ndarray  # [B, episodes]
    lengths: np.ndarray

    @cached_property
    def complete(self) -> np.ndarray:
        return np.isin(self.agents["status"].to_numpy(), COMPLETE)

    @cached_property
    def counted(self) -> np.ndarray:
        if self.complete.any():
            return self.complete
        return ((self.agents["status"] == "unfinished") & (self.agents["played"] > 0)).to_numpy()

    def of_counted(self, column: str) -> np.ndarray:
        return self.agents[column].to_numpy()[self.counted]

    @property
    def solved_at(self) -> np.ndarray:
        """Of each agent that has a verdict."""
        return self.agents["solved_at"].to_numpy()[self.complete & self.point.judged]

    @property
    def solved(self) -> int:
        return int(np.count_nonzero(self.solved_at))

    def curves(self, name: str) -> np.ndarray:
        """`returns` or `lengths` of the counted agents, as far as all of them have come."""
        return getattr(self, name)[self.counted, : min(self.of_counted("played"), default=0)]

    def typical(self, column: str) -> float:
        """The IQM alone."""
        return float(iqm(self.of_counted(column))) if self.counted.any() else np.nan

    @cached_property
    def score(self) -> float:
        return self.typical("final_return")

    @cached_property
    def final(self) -> Estimate:
        return iqm_estimate(self.of_counted("final_return"))

    @property
    def others(self) -> list[str]:
        """How many agents have each status that a reader should know of."""
        counts = self.agents["status"].value_counts()
        return [f"{counts[s]} {s}" for s in ("diverged", "failed", "unfinished") if s in counts]

    @property
    def task(self) -> dict[str, Any]:
        """The settings that decide what a return is worth."""
        return {
            key: value
            for key, value in self.settings.items()
            if key.startswith("env.")
            and key[4:] not in _NOT_OF_THE_TASK
            and value not in (None, ())
        }


def groups(results: Results) -> list[Group]:
    columns = ("point", "seed", "solved_at", "final_return", "mean_return", "status", "played")
    table = pd.DataFrame({name: getattr(results, name) for name in columns})
    copies, every = results.run.plan.inputs, []
    for number, agents in table.astype({"status": object}).groupby("point"):
        point, rows = results.points[number], results.rows[number]
        settings = {
            key: copies.get(value, value) if key.endswith("file") else value
            for key, value in point.used.items()
            if key not in BOOKKEEPING
        }
        record = (each[rows, : point.episodes] for each in (results.returns, results.lengths))
        every.append(Group(point.name.replace(",", ", "), point, settings, agents, *record))
    return every


def pooled(parts: Sequence[Group]) -> Group:
    """Groups of one point, with different seeds, as one."""
    first = parts[0]
    return Group(
        f"{first.label} and {len(parts) - 1} more" if len(parts) > 1 else first.label,
        first.point,
        first.settings,
        pd.concat([part.agents for part in parts], ignore_index=True),
        np.concatenate([part.returns for part in parts]),
        np.concatenate([part.lengths for part in parts]),
    )


def ranked(every: Sequence[Group]) -> list[Group]:
    """From the best final return to the worst. Groups that have not played come last."""
    return [every[n] for n in np.argsort([-group.score for group in every], kind="stable")]


def spread(every: Sequence[Group], most: int) -> list[Group]:
    """All the groups that have played; or `most` of them, evenly spaced from best to worst."""
    played = [group for group in every if group.counted.any()]
    if len(played) <= most:
        return played
    best_first = ranked(played)
    return [best_first[n] for n in np.linspace(0, len(played) - 1, most).round().astype(int)]
