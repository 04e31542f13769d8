"""One batch's subfolder, and the record of its agents."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from rc_rl.errors import UserError
from rc_rl.files import read_arrays, write_arrays, write_text

DIAGNOSTICS = (
    *("step", "episode", "kl", "entropy", "deviation", "explained_variance", "foresight"),
    *("agreement", "input_rms", "input_max", "saturated"),
)


@dataclass
class Outcome:
    """What some agents have done so far. Episodes not yet played are NaN, with length 0."""

    returns: np.ndarray  # [B, episodes]
    lengths: np.ndarray  # [B, episodes]
    td_error: np.ndarray  # [B, episodes]: mean |δ|
    speed: np.ndarray  # [B, episodes]: its batch's agent-steps per second at the time
    diverged: np.ndarray  # [B]
    failure: np.ndarray  # [B] objects: why its task failed it, or an empty text
    random_play: np.ndarray  # [B, 3]: the mean, deviation and number of random play's returns
    final_play: np.ndarray  # [B, 3]: the same of the trained agent's greedy play, if it had any
    diagnostics: np.ndarray  # [B, marks, `DIAGNOSTICS`]
    evaluations: np.ndarray  # [B, evaluations, 2]: the step and the greedy return of each
    best_play: np.ndarray  # [B, 3]: as `final_play`, of the policy that had the best of those
    stopped_at: np.ndarray  # [B]: the step at which it reached its target return, or 0

    @classmethod
    def blank(cls, agents: int, episodes: int, marks: int = 0, evaluations: int = 0) -> Self:
        def missing() -> np.ndarray:
            return np.full((agents, episodes), np.nan, np.float32)

        return cls(
            returns=missing(),
            lengths=np.zeros((agents, episodes), np.int32),
            td_error=missing(),
            speed=missing(),
            diverged=np.zeros(agents, bool),
            failure=np.full(agents, "", object),
            random_play=np.full((agents, 3), np.nan),
            final_play=np.full((agents, 3), np.nan),
            diagnostics=np.full((agents, marks, len(DIAGNOSTICS)), np.nan, np.float32),
            evaluations=np.full((agents, evaluations, 2), np.nan),
            best_play=np.full((agents, 3), np.nan),
            stopped_at=np.zeros(agents, np.int64),
        )

    @classmethod
    def with_room_for(cls, agents: int, parts: Sequence["Outcome"], episodes: int = 0) -> Self:
        episodes = max([episodes, *(part.returns.shape[1] for part in parts)])
        marks = max([0, *(part.diagnostics.shape[1] for part in parts)])
        evaluations = max([0, *(part.evaluations.shape[1] for part in parts)])
        return cls.blank(agents, episodes, marks, evaluations)

    def take(self, rows: Any) -> "Outcome":
        return Outcome(**{name: array[rows] for name, array in vars(self).items()})

    def put(self, rows: Any, part: "Outcome") -> None:
        """Write `part` into these `rows`. It may have fewer episodes."""
        for name, array in vars(part).items():
            getattr(self, name)[(rows, *map(slice, array.shape[1:]))] = array

    @property
    def played(self) -> np.ndarray:
        return np.count_nonzero(self.lengths, axis=1)

    @property
    def failed(self) -> np.ndarray:
        return self.failure != ""


class BatchFolder:
    """`policy.npz` is written last, and marks the batch as finished."""

    def __init__(self, path: Path, owner: str) -> None:
        self.path = path
        self.owner = owner  # the mark by which the batch knows its own files
        self.outcome = path / "outcome.npz"
        self.policy = path / "policy.npz"
        self.best = path / "best.npz"
        self.episode = path / "episode.npz"
        self.start = path / "start.npz"
        self.error = path / "error.txt"
        self.provenance = path / "provenance.json"
        self.settings = path / "settings.json"

    def checkpoint(self, first: int) -> Path:
        """Return the file of the share whose first agent has this place in the batch."""
        return self.path / (f"checkpoint-{first}.pt" if first else "checkpoint.pt")

    def checkpoints(self) -> dict[int, Path]:
        """Return those that exist, in order, by the place of their first agents."""
        names = [re.fullmatch(r"checkpoint(?:-(\d+))?", f.stem) for f in self.path.glob("*.pt")]
        firsts = sorted(int(name[1] or 0) for name in names if name)
        return {first: self.checkpoint(first) for first in firsts}

    def delete_checkpoints(self) -> None:
        for file in self.checkpoints().values():
            file.unlink()

    @property
    def finished(self) -> bool:
        return self.policy.exists()

    @property
    def failure(self) -> str | None:
        """Why the last attempt failed, in a line."""
        return self.error.read_text("utf-8").partition("\n")[0] if self.error.exists() else None

    def write_outcome(self, outcome: Outcome) -> None:
        changed = {"speed": outcome.speed[0], "failure": outcome.failure.astype(str)}
        write_arrays(self.outcome, vars(outcome) | changed | {"owner": self.owner})

    def read_outcome(self) -> Outcome:
        arrays = self._read_own(self.outcome)
        arrays["speed"] = np.broadcast_to(arrays["speed"], arrays["returns"].shape)
        blank = Outcome.blank(len(arrays["returns"]), 0)  # for what older formats did not store
        arrays["failure"] = arrays.get("failure", blank.failure).astype(object)
        return Outcome(**vars(blank) | arrays)

    def write_policy(self, policy: dict[str, np.ndarray], best: bool = False) -> None:
        write_arrays(self.best if best else self.policy, {**policy, "owner": self.owner})

    def read_policy(self, best: bool = False) -> dict[str, np.ndarray]:
        return self._read_own(self.best if best else self.policy)

    def write_episode(self, arrays: dict[str, np.ndarray]) -> None:
        write_arrays(self.episode, {**arrays, "owner": self.owner})

    def read_episode(self) -> dict[str, np.ndarray]:
        """Return the first agent's inputs and node states in its final play, if it had one."""
        return self._read_own(self.episode) if self.episode.exists() else {}

    def write_start(self, weights: dict[str, np.ndarray]) -> None:
        write_arrays(self.start, {**weights, "owner": self.owner})

    def read_start(self, required: bool) -> dict[str, np.ndarray]:
        """Return what the agents begin with, under `init`."""
        if required and not self.start.exists():
            raise UserError(f"{self.start} is missing. Restore it, or train anew with init.")
        return self._read_own(self.start) if self.start.exists() else {}

    def _read_own(self, path: Path) -> dict[str, np.ndarray]:
        arrays = read_arrays(path)
        if str(arrays.pop("owner", "")) != self.owner:
            raise UserError(f"{path} belongs to another run or batch. Put back this one's.")
        return arrays

    def environments(self) -> list[dict[str, str]]:
        """Each machine and set of versions that has worked on this batch."""
        if not self.provenance.exists():
            return []
        try:
            return [dict(each) for each in json.loads(self.provenance.read_bytes())]
        except (ValueError, TypeError):
            raise UserError(f"{self.provenance} is damaged. Restore it, or delete it.") from None

    def note_environment(self, environment: dict[str, str]) -> None:
        if environment not in (known := self.environments()):
            write_text(self.provenance, json.dumps([*known, environment]))
