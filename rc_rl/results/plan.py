"""What a run consists of: its hyper-parameter points, and which agents share a batch."""

import json
import secrets
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from rc_rl.config import Config, assign, flatten
from rc_rl.envs import Criterion
from rc_rl.results.files import FORMAT


@dataclass(frozen=True)
class Point:
    """One choice of every setting but the seed."""

    name: str  # its TensorBoard run
    config: Config
    criterion: Criterion | None


class Block(NamedTuple):
    """The agents of one point that have consecutive seeds."""

    point: int
    seed: int
    size: int


@dataclass
class Plan:
    swept: list[str]
    placement: dict[str, Any] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    batches: list[list[Block]] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)  # a user's file → its copy in the folder
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    def agents(self, batch: int) -> tuple[list[int], list[int]]:
        """The point and the seed of each agent in a batch."""
        blocks = self.batches[batch]
        return (
            [block.point for block in blocks for _ in range(block.size)],
            [block.seed + n for block in blocks for n in range(block.size)],
        )

    def split_points(self) -> set[int]:
        """The points whose agents are in more than one batch."""
        homes = Counter(point for blocks in self.batches for point in {b.point for b in blocks})
        return {point for point, count in homes.items() if count > 1}

    def to_json(self) -> str:
        """Each point is stored as its differences from the first."""
        base = flatten(self.points[0].config)
        points = [
            {
                "name": point.name,
                "settings": {k: v for k, v in flatten(point.config).items() if v != base[k]},
                "criterion": point.criterion and asdict(point.criterion),
            }
            for point in self.points
        ]
        return json.dumps({"format": FORMAT, **vars(self), "settings": base, "points": points})

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Plan":
        base = assign(Config(), stored["settings"])
        points = [
            Point(
                each["name"],
                assign(base, each["settings"]),
                each["criterion"] and Criterion(**each["criterion"]),
            )
            for each in stored["points"]
        ]
        batches = [[Block(*block) for block in blocks] for blocks in stored["batches"]]
        if {block.point for blocks in batches for block in blocks} != set(range(len(points))):
            raise ValueError("its batches and its points do not match")
        return cls(
            stored["swept"], stored["placement"], points, batches, stored["inputs"], stored["id"]
        )
