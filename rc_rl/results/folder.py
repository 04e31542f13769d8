"""A run's folder: its plan, copies of its input files, and a subfolder per batch."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from rc_rl.config import Config, assign, declarations, flatten
from rc_rl.errors import UserError
from rc_rl.results.files import atomic, check_format, read_arrays, write_arrays, write_text
from rc_rl.results.plan import Plan

FILE_KEYS = [key for key, declared in declarations(Config).items() if declared.is_file]
OUTPUTS = (
    "run.json",
    "summary.csv",
    "results.npz",
    "config.yaml",
    "provenance.json",
    "rewards.png",
)


@dataclass
class Outcome:
    """What some agents have done so far. Episodes not yet played are NaN, with length 0."""

    returns: np.ndarray  # [B, episodes]
    lengths: np.ndarray  # [B, episodes]
    td_error: np.ndarray  # [B, episodes]: mean |δ|
    speed: np.ndarray  # [B, episodes]: its batch's agent-steps per second at the time
    diverged: np.ndarray  # [B]

    @classmethod
    def blank(cls, agents: int, episodes: int) -> Self:
        def missing() -> np.ndarray:
            return np.full((agents, episodes), np.nan, np.float32)

        lengths = np.zeros((agents, episodes), np.int32)
        return cls(missing(), lengths, missing(), missing(), np.zeros(agents, bool))

    def take(self, rows: Any) -> "Outcome":
        return Outcome(**{name: array[rows] for name, array in vars(self).items()})

    @property
    def played(self) -> np.ndarray:
        return np.count_nonzero(self.lengths, axis=1)


class BatchFolder:
    """`policy.npz` is written last, and marks the batch as finished."""

    def __init__(self, path: Path, owner: str) -> None:
        self.path = path
        self.owner = owner  # the mark by which the batch knows its own files
        self.checkpoint = path / "checkpoint.pt"
        self.outcome = path / "outcome.npz"
        self.policy = path / "policy.npz"
        self.error = path / "error.txt"
        self.provenance = path / "provenance.json"

    @property
    def finished(self) -> bool:
        return self.policy.exists()

    @property
    def failure(self) -> str | None:
        """Why the last attempt failed, in a line."""
        return self.error.read_text("utf-8").partition("\n")[0] if self.error.exists() else None

    def write_outcome(self, outcome: Outcome) -> None:
        write_arrays(self.outcome, vars(outcome) | {"speed": outcome.speed[0], "owner": self.owner})

    def read_outcome(self) -> Outcome:
        arrays = self._read_own(self.outcome)
        return Outcome(
            **arrays | {"speed": np.broadcast_to(arrays["speed"], arrays["returns"].shape)}
        )

    def write_policy(self, policy: dict[str, np.ndarray]) -> None:
        write_arrays(self.policy, {**policy, "owner": self.owner})

    def read_policy(self) -> dict[str, np.ndarray]:
        return self._read_own(self.policy)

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


class RunFolder:
    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        path = Path(folder)
        file = path / "run.json"
        if not path.is_dir():
            raise UserError(f"{path} is not a folder. Give the one that `rc-rl train` printed.")
        if not file.exists():
            inner = next(path.glob("*/run.json"), None)
            hint = f" Did you mean {inner.parent}?" if inner else ""
            raise UserError(f"{path} holds no rc_rl run: it has no run.json.{hint}")
        try:
            stored = json.loads(file.read_bytes())
            check_format(stored.get("format"), file)
            return cls(path, Plan.from_stored(stored))
        except UserError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged ({error}). Restore it from a copy.") from None

    @staticmethod
    def check_unused(path: Path) -> None:
        """Refuse a folder in which training would overwrite something."""
        for name in (*OUTPUTS, "batches", "tensorboard"):
            if (path / name).exists():
                raise UserError(
                    f"{path} already holds a run ({name}). Choose another folder, or continue "
                    f"that run with `rc-rl resume {path}`."
                )

    def save_plan(self) -> None:
        """Write the plan, and copy the files that it names so that the run stands alone."""
        for point in self.plan.points:
            settings = flatten(point.config)
            for file in {settings[key] for key in FILE_KEYS} - {None, *self.plan.inputs}:
                content = Path(file).read_bytes()
                copy = f"inputs/{hashlib.sha256(content).hexdigest()[:12]}{Path(file).suffix}"
                with atomic(self.path / copy) as output:
                    output.write(content)
                self.plan.inputs[file] = copy
        write_text(self.path / "run.json", self.plan.to_json())

    def config(self, point: int) -> Config:
        """A point's config, reading its files from the run's own copies."""
        config = self.plan.points[point].config
        settings = flatten(config) if self.plan.inputs else {}
        files = {key: settings[key] for key in FILE_KEYS if settings.get(key)}
        return assign(config, {k: self.path / self.plan.inputs[file] for k, file in files.items()})

    def batch(self, index: int) -> BatchFolder:
        return BatchFolder(self.path / "batches" / f"{index:04d}", f"{self.plan.id}/{index}")

    def unfinished(self) -> list[int]:
        return [index for index in range(len(self.plan.batches)) if not self.batch(index).finished]
