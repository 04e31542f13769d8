"""The agents of one hyper-parameter point: the unit of every table and curve."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from rc_rl.analysis.statistics import Estimate, iqm_estimate, median_text, solved_text
from rc_rl.results import Point, Results
from rc_rl.results.measures import iqm


@dataclass
class Group:
    label: str
    point: Point
    returns: np.ndarray  # [B, episodes]
    lengths: np.ndarray
    seeds: np.ndarray  # [B]
    solved_at: np.ndarray
    final_return: np.ndarray
    mean_return: np.ndarray
    status: np.ndarray

    @cached_property
    def started(self) -> np.ndarray:
        return self.lengths[:, 0] > 0

    @property
    def solved(self) -> int:
        return int(np.count_nonzero(self.solved_at))

    def curves(self, name: str) -> np.ndarray:
        """`returns` or `lengths` of the agents that have started, as far as all have come."""
        played = np.count_nonzero(self.lengths[self.started], axis=1)
        return getattr(self, name)[self.started, : played.min() if len(played) else 0]

    @cached_property
    def score(self) -> float:
        """The IQM of the final returns."""
        return self.typical(self.final_return)

    def typical(self, values: np.ndarray) -> float:
        return float(iqm(values[self.started])) if self.started.any() else np.nan

    @cached_property
    def final(self) -> Estimate:
        return iqm_estimate(self.final_return[self.started])

    def cells(self) -> list[str]:
        """Its row under `HEADINGS`."""
        criterion = self.point.criterion
        counts = {
            name: np.sum(self.status == name) for name in ("diverged", "failed", "unfinished")
        }
        notes = [f"{count} {name}" for name, count in counts.items() if count]
        if criterion and self.point.config.episodes < criterion.window:
            notes.append(f"solving takes {criterion.window} episodes")
        return [
            self.label,
            solved_text(self.solved_at) if criterion else "no criterion",
            median_text(self.solved_at),
            self.final.text(1 if abs(self.score) > 10 else 2),
            ", ".join(notes),
        ]


HEADINGS = ["point", "solved [95%]", "median solved_at", "final return, IQM [95%]", ""]


def groups(results: Results) -> list[Group]:
    return [
        Group(
            point.name.replace(",", ", "),
            point,
            results.returns[rows, : point.config.episodes],
            results.lengths[rows, : point.config.episodes],
            results.seed[rows],
            results.solved_at[rows],
            results.final_return[rows],
            results.mean_return[rows],
            results.status[rows],
        )
        for point, rows in zip(results.points, results.rows, strict=True)
    ]


def pooled(parts: Sequence[Group]) -> Group:
    """Groups of one point, with different seeds, as one."""
    arrays = [np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Group)[2:]]
    more = f" and {len(parts) - 1} more" if len(parts) > 1 else ""
    return Group(parts[0].label + more, parts[0].point, *arrays)


def ranked(every: Sequence[Group]) -> list[int]:
    """Indices from the best final return to the worst."""
    return np.argsort([-group.score for group in every], kind="stable").tolist()


def spread(every: Sequence[Group], most: int) -> list[Group]:
    """At most `most` groups, evenly spaced in rank from the best to the worst, in their order."""
    places = np.linspace(0, len(every) - 1, min(most, len(every))).round().astype(int)
    return [every[index] for index in sorted(np.array(ranked(every))[places])]
