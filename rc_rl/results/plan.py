"""What a run consists of: its hyper-parameter points, and which agents share a batch."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from rc_rl.config import RunSettings
from rc_rl.config.keys import FrozenDict, freeze
from rc_rl.envs import Criterion
from rc_rl.pipeline import Config
from rc_rl.reservoirs.base import LAST_ACTION
from rc_rl.results import format_1
from rc_rl.results.version import FORMAT


def are_numbered(names: Sequence[str]) -> bool:
    """Say whether observations go only by their places, as those of a plain array do."""
    return all(re.fullmatch(r"obs(_\d+)?", name) for name in names)


class Spaces(NamedTuple):
    """What an agent's weights were trained to take and to give."""

    observations: tuple[str, ...]  # by name and in its order, with the hidden ones
    actions: str

    @classmethod
    def of(cls, config: Config) -> Self:
        names = config.values.get("env.order") or config.spec.names
        return cls(tuple(names), repr(config.spec.action_space))

    def difference_from(self, before: "Spaces") -> str:
        if self.actions != before.actions:
            return f"its actions were {before.actions[:120]}, and are {self.actions[:120]}"
        lost = [name for name in before.observations if name not in self.observations]
        new = [name for name in self.observations if name not in before.observations]
        parts = [f"lacks {', '.join(lost[:4])}"] * bool(lost)
        parts += [f"has gained {', '.join(new[:4])}"] * bool(new)
        return f"its observation {' and '.join(parts) or 'is in another order'}"


@dataclass(frozen=True)
class Point:
    """One choice of every setting but the seed, as plain data: reading it imports nothing."""

    name: str  # its TensorBoard run
    settings: FrozenDict  # by dotted key
    unused: tuple[str, ...]  # those of its keys that have no effect
    criterion: Criterion | None
    task: str  # what its env.id stood for; see `Environment.identity`
    spaces: Spaces | None = None  # formats 1 to 3 did not store them

    @property
    def steps(self) -> int | None:
        """Each agent's budget, if that is in steps."""
        return self.settings.get("steps")

    @property
    def budget(self) -> int:
        """In steps or in episodes."""
        return int(self.steps or self.settings["episodes"])

    def input_names(self, count: int) -> list[str]:
        """Name its `count` inputs. Formats 1 to 3 did not store the observations' names."""
        if not self.spaces:
            return [f"input_{index}" for index in range(count)]
        hidden = self.settings.get("env.hide", ())
        shown = [name for name in self.spaces.observations if name not in hidden]
        return shown + [f"{LAST_ACTION}{index}" for index in range(count - len(shown))]

    def names_code(self, section: str = "") -> bool:
        """Say whether building these settings would import a module of the user's."""
        own = {k: v for k, v in self.used.items() if k.startswith(section) and "." in k}
        own = {key: value for key, value in own.items() if not key.endswith(("file", "spaces"))}
        return any(":" in str(value).removeprefix("rc_rl.envs:") for value in own.values())

    @property
    def used(self) -> dict[str, Any]:
        """The settings that have an effect, less the seeds."""
        left_out = ("seed", "num_seeds", *self.unused)
        return {key: value for key, value in self.settings.items() if key not in left_out}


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
    changed: list[str] = field(default_factory=list)  # the keys typed over the preset
    search: dict[str, Any] = field(default_factory=dict)  # how to go on with it; and its `best`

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
        base, own = as_differences([point.settings for point in self.points])
        spaces = {each: n for n, each in enumerate(dict.fromkeys(p.spaces for p in self.points))}
        points = [
            {
                "name": point.name,
                **differences,
                "unused": point.unused,
                "criterion": point.criterion and asdict(point.criterion),
                "task": point.task,
                "spaces": spaces[point.spaces],
            }
            for point, differences in zip(self.points, own, strict=True)
        ]
        parts = {"settings": base, "points": points, "spaces": list(spaces)}
        return json.dumps({"format": FORMAT, **vars(self), **parts})

    @classmethod
    def from_stored(cls, stored: dict[str, Any], folder: Path) -> "Plan":
        if stored["format"] == 1:
            stored = format_1.upgrade_plan(stored, folder)
        every = from_differences(stored["settings"], stored["points"])
        RunSettings.read(every[0])
        spaces = [each and Spaces(*freeze(each)) for each in stored.get("spaces", [None])]
        points = [
            Point(
                each["name"],
                settings,
                tuple(each["unused"]),
                each["criterion"] and Criterion(**each["criterion"]),
                each["task"],
                spaces[each.get("spaces", 0)],
            )
            for each, settings in zip(stored["points"], every, strict=True)
        ]
        batches = [[Block(*block) for block in blocks] for blocks in stored["batches"]]
        if {block.point for blocks in batches for block in blocks} != set(range(len(points))):
            raise ValueError("its batches and its points do not match")
        rest = stored["inputs"], stored["id"], stored.get("changed", []), stored.get("search", {})
        return cls(stored["swept"], stored["placement"], points, batches, *rest)


def as_differences(every: Sequence[FrozenDict]) -> tuple[FrozenDict, list[dict[str, Any]]]:
    """The first settings, and what each has that differs from them, and what it lacks."""
    base = every[0]
    return base, [
        {
            "settings": {k: v for k, v in each.items() if k not in base or v != base[k]},
            "absent": [key for key in base if key not in each],
        }
        for each in every
    ]


def from_differences(base: dict[str, Any], own: Sequence[dict[str, Any]]) -> list[FrozenDict]:
    base = freeze(base)
    return [
        FrozenDict(
            {key: value for key, value in base.items() if key not in each["absent"]}
            | freeze(each["settings"])
        )
        for each in own
    ]
