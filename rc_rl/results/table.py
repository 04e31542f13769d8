"""A run's results in memory: a row per agent, ordered by point and then seed."""

import os
from functools import cached_property
from typing import Any

import numpy as np

from rc_rl.config import flatten
from rc_rl.errors import UserError
from rc_rl.results.folder import Outcome, RunFolder
from rc_rl.results.measures import recent_mean, solved_at


class Results:
    """What `rc_rl.load` and `rc_rl.train` return. Every array has a row per agent.

    `results["reservoir.kappa"]` gives any setting as such an array.

    Attributes:
        seed, point, batch: [B]. `point` indexes `points`.
        returns, lengths: [B, episodes]. Episodes not played are NaN and 0.
        solved_at: [B], counted from 1; 0 if the agent did not solve the task.
        final_return, mean_return: [B], over the last 50 episodes and over all.
        status: [B]: solved, unsolved, diverged, failed (its batch did) or unfinished.
    """

    def __init__(self, run: RunFolder) -> None:
        self.run, self.folder = run, run.path
        self.points, self.swept = run.plan.points, run.plan.swept
        members = [run.plan.agents(batch) for batch in range(len(run.plan.batches))]
        point, seed = (np.concatenate(parts) for parts in zip(*members, strict=True))
        sizes = [len(seeds) for _, seeds in members]
        order = np.lexsort((seed, point))
        self.point, self.seed = point[order], seed[order]
        self.batch = np.repeat(np.arange(len(sizes)), sizes)[order]
        self._place = np.concatenate([np.arange(size) for size in sizes])[order]

        self.outcome = Outcome.blank(len(seed), max(p.config.episodes for p in self.points))
        self.status = np.full(len(seed), "unfinished")
        for index, places in enumerate(np.split(order.argsort(), np.cumsum(sizes)[:-1])):
            self._read_batch(index, places)
        self.returns, self.lengths = self.outcome.returns, self.outcome.lengths
        self.played = self.outcome.played
        self.final_return = recent_mean(self.returns, self.played)
        self.mean_return = recent_mean(self.returns, self.played, self.returns.shape[1])

        self.solved_at = np.zeros(len(seed), int)
        for rows, each in zip(self.rows, self.points, strict=True):
            own = rows, slice(each.config.episodes)
            self.solved_at[rows] = solved_at(self.returns[own], self.lengths[own], each.criterion)
        self.solved_at[self.outcome.diverged] = 0
        self.status[(self.status == "unsolved") & (self.solved_at > 0)] = "solved"
        self.status[self.outcome.diverged] = "diverged"

    def _read_batch(self, index: int, rows: np.ndarray) -> None:
        batch = self.run.batch(index)
        if batch.finished or batch.error.exists():
            self.status[rows] = "unsolved" if batch.finished else "failed"
        if batch.finished or batch.outcome.exists():
            for name, part in vars(batch.read_outcome()).items():
                whole = getattr(self.outcome, name)
                whole[(rows, *map(slice, part.shape[1:]))] = part

    @cached_property
    def rows(self) -> list[slice]:
        """The rows of each point."""
        edges = np.searchsorted(self.point, np.arange(len(self.points) + 1)).tolist()
        return [slice(edges[n], edges[n + 1]) for n in range(len(self.points))]

    @property
    def finished(self) -> bool:
        return not self.run.unfinished()

    def setting(self, key: str) -> list[Any]:
        """A setting's value at each point."""
        return [flatten(point.config)[key] for point in self.points]

    def __getitem__(self, key: str) -> np.ndarray:
        if key == "seed":
            return self.seed
        values = np.bincount(self.point).tolist() if key == "num_seeds" else self.setting(key)
        plain = all(isinstance(value, int | float | str) for value in values)
        return (np.array(values) if plain else np.fromiter(values, object))[self.point]

    def __len__(self) -> int:
        return len(self.seed)

    def __repr__(self) -> str:
        return (
            f"<Results of {len(self)} agents, {(self.solved_at > 0).sum()} solved, {self.folder}>"
        )

    def best_row(self, among: np.ndarray | None = None) -> int:
        """The finished agent with the highest final return, of all or of the mask `among` [B].

        A tie goes to the quicker learner.
        """
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        healthy = np.isin(self.status[rows], ["solved", "unsolved"])
        return int(rows[np.lexsort((self.mean_return[rows], self.final_return[rows], healthy))[-1]])

    def policy(self, rows: int | np.ndarray) -> dict[str, np.ndarray]:
        """The trained arrays of one row, or stacked for several rows of one batch."""
        index, *others = np.unique(self.batch[rows]).tolist()
        if others:
            raise UserError(
                "Those rows are in different batches. Ask for each `results.batch` apart."
            )
        if not (batch := self.run.batch(index)).finished:
            raise UserError(
                f"That agent has not finished training. Run `rc-rl resume {self.folder}`."
            )
        return {name: array[self._place[rows]] for name, array in batch.read_policy().items()}


def load(folder: str | os.PathLike[str]) -> Results:
    """Read a run or a sweep, finished or not. No code in the folder is run."""
    return Results(RunFolder.open(folder))
