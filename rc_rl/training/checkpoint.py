"""What has changed in a share since it was built, on disk. Loading checks it, and runs no code."""

import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rc_rl.errors import UserError
from rc_rl.files import atomic
from rc_rl.pipeline import Config
from rc_rl.results import format_1, format_2, format_3
from rc_rl.results.batch_folder import BatchFolder
from rc_rl.results.version import FORMAT, check_format
from rc_rl.training.population import Population


class Saved(NamedTuple):
    agents: slice  # their places in the batch
    format: int
    state: dict[str, Any]  # on the CPU, whichever device saved it; mapped, and not read into memory

    def can_be_split(self, config: Config) -> bool:
        """Format 1 also held a batch's constants. A user's class may mix its agents' state."""
        is_plain = config.task.component.state_is_per_agent and not config.has_own_components
        return is_plain and self.format > 1


def save(path: Path, owner: str, agents: int, state: dict[str, Any]) -> None:
    with atomic(path) as file:
        torch.save({"format": FORMAT, "owner": owner, "agents": agents, "state": dict(state)}, file)


def load_all(folder: BatchFolder, agents: int) -> list[Saved]:
    """Return the checkpoints of a batch of so many `agents`, in the order of their places."""
    found = []
    for first, path in folder.checkpoints().items():
        stored = _load(path, folder.owner)
        places = slice(first, first + stored.get("agents", agents))
        found.append(Saved(places, stored["format"], stored["state"]))
    return found


def _load(path: Path, owner: str) -> dict[str, Any]:
    remedy = "Restore it, or delete it to train its agents from their start."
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
    return stored


def restore(population: Population, share: slice, saved: list[Saved]) -> None:
    """Load the last of `saved` that holds the agents of `share`, if any does."""
    holding = [s for s in saved if s.agents.start <= share.start and share.stop <= s.agents.stop]
    if not holding:
        return
    agents, stored_format, state = holding[-1]
    for older in (format_1, format_2)[stored_format - 1 :]:
        state = older.upgrade_checkpoint(state)
    if agents != share:
        places = range(share.start - agents.start, share.stop - agents.start)
        state = _some_agents(state, places, agents.stop - agents.start, population.checkpoint())
    if stored_format < 4:
        state = format_3.upgrade_checkpoint(state, population)
    if agents != share:  # the agents that were cut away may have needed more room than these
        for name, own in population.reservoir.checkpoint().items():
            if (key := f"reservoir.{name}") in state:
                state[key] = state[key][tuple(map(slice, own.shape))]
    population.restore(state)


def _some_agents(
    state: dict[str, Any], agents: range, total: int, own: dict[str, Any]
) -> dict[str, Any]:
    """Cut each value that has rows for the `total` agents. `own` is a checkpoint of the fewer."""

    def cut(name: str, value: Any) -> Any:
        rows = len(value) // total if getattr(value, "ndim", 1) else 0
        is_shared = not rows or (name in own and len(own[name]) == len(value))
        return value if is_shared else value[agents.start * rows : agents.stop * rows]

    return {name: cut(name, value) for name, value in state.items()}
