"""What has changed in a batch since it was built, on disk. Loading checks it, and runs no code."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from rc_rl.errors import UserError
from rc_rl.files import atomic
from rc_rl.results import format_1, format_2
from rc_rl.results.version import FORMAT, check_format


def save(path: Path, owner: str, state: dict[str, Any]) -> None:
    with atomic(path) as file:
        torch.save({"format": FORMAT, "owner": owner, "state": dict(state)}, file)


def load(path: Path, owner: str) -> dict[str, Any]:
    """The state on the CPU, whichever device saved it. It is mapped, and not read into memory."""
    remedy = "Restore it, or delete it to train this batch from its start."
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (zipfile.BadZipFile, EOFError, OSError):
        raise UserError(f"{path} is truncated or damaged. {remedy}") from None
    except (pickle.UnpicklingError, RuntimeError):
        stored = None
    check_format(stored.get("format") if isinstance(stored, dict) else None, path)
    if stored.get("owner") != owner:
        raise UserError(f"{path} belongs to another run or batch. {remedy}")
    state = stored["state"]
    for older in (format_1, format_2)[stored["format"] - 1 :]:
        state = older.upgrade_checkpoint(state)
    return state
