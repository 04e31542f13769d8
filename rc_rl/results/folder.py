"""A run's folder: its plan, copies of its input files, and a subfolder per batch."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from rc_rl.errors import UserError
from rc_rl.files import atomic, write_text
from rc_rl.pipeline import Config
from rc_rl.results import format_3
from rc_rl.results.batch_folder import BatchFolder
from rc_rl.results.plan import Plan, Spaces, as_differences, from_differences
from rc_rl.results.version import check_format

OUTPUTS = (
    "results.npz",
    "summary.csv",
    "config.yaml",
    "provenance.json",
    "rewards.png",
    "batches",
    "tensorboard",
    "recordings",
)
INVOCATION_KEYS = (
    "device",
    "backend",
    "checkpoint_seconds",
    "env.processes",
)  # `resume` may change these


class RunFolder:
    """`path` is absolute, so that it outlives a change of directory. `name` is for messages."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.name, self.plan = path.absolute(), str(path), plan

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        path = Path(folder)
        file = path / "run.json"
        if not path.is_dir():
            raise UserError(f"{path} is not a folder. Give the one that `rc-rl train` printed.")
        if not file.exists():
            _refuse_remains(path)
            inner = next(path.glob("*/run.json"), None)
            hint = f" Did you mean {inner.parent}?" if inner else ""
            raise UserError(f"{path} holds no rc_rl run: it has no run.json.{hint}")
        try:
            stored = json.loads(file.read_bytes())
            check_format(stored.get("format"), file)
            return cls(path, Plan.from_stored(stored, path))
        except UserError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged ({error}). Restore it from a copy.") from None

    def check_unused(self) -> None:
        """Refuse a folder in which training would overwrite something."""
        if (self.path / "run.json").exists():
            raise UserError(
                f"{self.name} already holds a run. Choose another folder, or continue that run "
                f"with `{self.resume_command}`."
            )
        _refuse_remains(Path(self.name))

    def save_plan(self, files: Iterable[str]) -> None:
        """Write the plan, and copy the `files` that it names, so that the run stands alone."""
        for file in set(files) - set(self.plan.inputs):
            copy = f"inputs/{digest(Path(file))}/{Path(file).name}"
            with atomic(self.path / copy) as output:
                output.write(Path(file).read_bytes())
            self.plan.inputs[file] = copy
        write_text(self.path / "run.json", self.plan.to_json())

    def settings(self, point: int) -> dict[str, Any]:
        """Return a point's settings as this release reads them, with the run's copies of files."""
        own = self.plan.points[point]
        files = {key: each for key, each in own.settings.items() if each in self.plan.inputs}
        copies = {key: self._copy_of(file) for key, file in files.items()}
        settings = own.settings | {key: str(copy) for key, copy in copies.items()}
        return settings if own.spaces else format_3.upgrade_settings(settings)

    def config(self, point: int, changes: Mapping[str, Any] | None = None) -> Config:
        """Return a point's config, for its task as that is now. This imports what it names."""
        own = self.plan.points[point]
        config = Config.read(self.settings(point)).changed(changes or {})
        if own.task and own.task != (now := config.task.component.identity(config.task.settings)):
            raise UserError(
                f"env.id={own.settings['env.id']} was the class {own.task} in this run, and is "
                f"{now} here. Register the run's task first, and continue from that program."
            )
        if not own.spaces or (spaces := Spaces.of(config)) == own.spaces:
            return config
        has_moved = sorted(config.spec.names) == sorted(own.spaces.observations)
        if has_moved and spaces.actions == own.spaces.actions and "env.order" in config.values:
            return config.changed({"env.order": own.spaces.observations})
        raise UserError(
            f"env.id={own.settings['env.id']} has changed since this run: "
            f"{spaces.difference_from(own.spaces)}. Put back the task that it was trained on."
        )

    def _copy_of(self, file: str) -> Path:
        copy = self.path / self.plan.inputs[file]
        if not copy.exists() or digest(copy) not in self.plan.inputs[file]:
            raise UserError(
                f"The run's copy of {file}, in {self.name}/inputs, is missing or was edited. Put "
                "back the file that the run began with."
            )
        return copy

    @property
    def resume_command(self) -> str:
        return shlex.join(["rc-rl", "resume", self.name])

    def _settings_of(self, index: int) -> list[Any]:
        return [self.plan.points[block.point].settings for block in self.plan.batches[index]]

    def note_settings(self, index: int) -> None:
        """Keep with a batch what it is trained with, for `check_settings`."""
        base, own = as_differences(self._settings_of(index))
        noted = {"settings": base, "differences": own, "blocks": self.plan.batches[index]}
        write_text(self.batch(index).settings, json.dumps(noted))

    def check_settings(self, index: int) -> None:
        """Refuse a run.json that no longer says what a batch was trained with."""
        file = self.batch(index).settings
        if not file.exists():
            return
        try:
            noted = json.loads(file.read_bytes())
            trained = from_differences(noted["settings"], noted["differences"])
            same_agents = noted["blocks"] == list(map(list, self.plan.batches[index]))
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{file} is damaged. Restore it, or delete it.") from None
        remedy = "Undo the edit, and train a new run for other settings."
        if not same_agents:
            raise UserError(f"{self.name}/run.json was edited: it gives other seeds. {remedy}")
        for was, now in zip(trained, self._settings_of(index), strict=True):
            for key in was.keys() | now.keys() if was != now else ():
                if was.get(key) != now.get(key) and key not in INVOCATION_KEYS:
                    raise UserError(
                        f"{self.name}/run.json was edited: it gives {key}={now.get(key)}, but "
                        f"batch {index + 1} was trained with {was.get(key)}. {remedy}"
                    )

    def batch(self, index: int) -> BatchFolder:
        return BatchFolder(self.path / "batches" / f"{index:04d}", f"{self.plan.id}/{index}")

    @property
    def retrained(self) -> Path:
        """The run in which a search's best point meets fresh seeds."""
        return self.path / "best"

    def recordings(self, occasion: str) -> Path:
        """Where a bench's traffic goes."""
        return self.path / "recordings" / occasion

    def unfinished(self) -> list[int]:
        return [index for index in range(len(self.plan.batches)) if not self.batch(index).finished]


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:12]


def _refuse_remains(path: Path) -> None:
    """For a folder with no run.json."""
    if found := next((name for name in OUTPUTS if (path / name).exists()), None):
        raise UserError(
            f"{path} has {found} but no run.json, so it can be neither opened as a run nor trained "
            "into. Restore run.json from a copy, or train into another folder."
        )
