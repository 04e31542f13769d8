"""Learning curves from another tool, read from a CSV file, as groups beside our own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from rc_rl.analysis.groups import Group, by_environment, by_task
from rc_rl.analysis.named_columns import read_columns
from rc_rl.config.keys import FrozenDict
from rc_rl.reservoirs.number_files import reading
from rc_rl.results import Point
from rc_rl.results.measures import RECENT_SHARE, by_steps

MAX_BYTES = 2**28
COLUMNS = {
    "method": ("algorithm", "algo", "tool"),
    "task": ("env", "env_id", "environment"),
    "seed": ("run",),
    "step": ("steps", "timestep", "timesteps", "global_step"),
    "return": ("returns", "reward", "mean_return", "mean_reward", "episodic_return", "value"),
}


@dataclass
class OutsideGroup(Group):
    """One method on one task. Its `points` are each seed's steps and returns, as [n, 2]."""

    points: Sequence[np.ndarray] = field(default_factory=list)
    is_outside: bool = True

    def curves(self, name: str, bins: int, in_steps: bool) -> tuple[np.ndarray, np.ndarray]:
        """A few points are joined by lines, and many are averaged as our own episodes are."""
        first, last = max(own[0, 0] for own in self.points), min(own[-1, 0] for own in self.points)
        places = np.unique(np.concatenate([own[:, 0] for own in self.points]).clip(first, last))
        if min(map(len, self.points)) <= bins:
            places = places if len(places) <= bins else np.linspace(first, last, bins)
            return places, np.array([np.interp(places, *own.T) for own in self.points])
        edges = np.linspace(0, last, bins + 1)
        lengths = [np.diff(own[None, :, 0], prepend=0) for own in self.points]
        means = [
            by_steps(own[None, :, 1], n, edges) for own, n in zip(self.points, lengths, strict=True)
        ]
        return (edges[:-1] + edges[1:]) / 2, np.concatenate(means)


def outside_groups(file: Path, ours: Sequence[Group]) -> list[Group]:
    with reading("--curves", str(file), MAX_BYTES, " "):
        table = read_columns(file, COLUMNS, numbers=("step", "return"))
        if len(early := table[table["step"] < 0]):
            raise ValueError(f"line {early.index[0]}: a step cannot be negative")
        if "task" not in table and len(by_environment(ours)) > 1:
            raise ValueError("the runs have several tasks, so it needs a column task")
        defaults = {"method": file.stem, "task": ours[0].settings["env.id"], "seed": ""}
        for name, default in defaults.items():
            table[name] = (
                _spelt_alike(table[name].replace("", default)) if name in table else default
            )
        if len(
            twice := table[table.duplicated(["method", "task", "step"]) & (table["seed"] == "")]
        ):
            raise ValueError(f"line {twice.index[0]} repeats a step; add a column seed")
        return [
            _group(method, rows, same_task(task, ours))
            for (method, task), rows in table.groupby(["method", "task"], sort=False)
        ]


def _spelt_alike(names: pd.Series) -> pd.Series:
    """Give names that differ only in letter case, or in Unicode's form, their first spelling."""
    return names.groupby(names.str.normalize("NFKC").str.casefold()).transform("first")


def same_task(name: str, ours: Sequence[Group]) -> Group:
    """Return a group of the task that a file names, with or without its module or namespace."""

    def plain(text: str) -> str:
        return re.split("[:/]", text)[-1].lower()

    tasks = [own[0] for own in by_task(ours)]
    if len(found := [each for each in tasks if plain(each.settings["env.id"]) == plain(name)]) > 1:
        raise ValueError(f"the runs have several forms of {name}; report one at a time")
    if not found:
        names = ", ".join(dict.fromkeys(each.settings["env.id"] for each in tasks))
        raise ValueError(f"no run has the task {name!r}; they have {names[:300]}")
    return found[0]


def _group(method: str, rows: pd.DataFrame, model: Group) -> Group:
    """A seed's final return is its mean over the last twentieth of its steps."""
    curves = rows.groupby(["seed", "step"])["return"].mean().reset_index("step").groupby("seed")
    points = [own.to_numpy() for _, own in curves]
    finals = [own[own[:, 0] >= own[-1, 0] * (1 - 1 / RECENT_SHARE), 1].mean() for own in points]
    agents = pd.DataFrame(
        {
            "seed": list(curves.groups),
            "final_return": finals,
            "played": list(map(len, points)),
            "status": "finished",
            "played_greedily": False,
            "solved_at_step": 0,
            "stopped_at_step": 0,
            "final_episodes": 100,
        }
    )
    steps = max(int(min(own[-1, 0] for own in points)), 1)
    settings = FrozenDict(model.task | {"steps": steps, "experiment": method})
    point, nothing = Point(method, settings, (), None, ""), np.empty((len(points), 0))
    return OutsideGroup(
        method, point, settings, agents, nothing, nothing, model.random_play, False, points=points
    )
