"""A batch's whole state on disk. Loading checks every byte, and runs no code."""

import pickle
import zipfile
from pathlib import Path

import torch
from torch import Tensor

from rc_rl.errors import UserError
from rc_rl.results.files import FORMAT, atomic, check_format


def save(path: Path, owner: str, state: dict[str, Tensor]) -> None:
    with atomic(path) as file:
        torch.save({"format": FORMAT, "owner": owner, "state": dict(state)}, file)


def load(path: Path, owner: str) -> dict[str, Tensor]:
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
    return _upgraded(stored["state"])


def _upgraded(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """0.1.0 kept the record in the population, with a spare last column."""
    if "returns" in state:
        for old, new in ("returns", "returns"), ("td_errors", "td_sums"), ("lengths", "lengths"):
            state[f"record.{new}"] = state.pop(old)[:, :-1]
        state["record.episode"], state["record.steps"] = state["episode"], state["agent_steps"]
        state["record.active"] = state["episode"] < state["record.returns"].shape[1]
    return state
