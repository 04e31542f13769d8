"""What has changed in a share since it was built, on disk. Loading checks it, and runs no code."""

import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rc_rl.config.keys import under
from rc_rl.controllers import Controllers, as_arrays
from rc_rl.envs.base import WRAPPER
from rc_rl.errors import UserError
from rc_rl.files import atomic
from rc_rl.pipeline import Config
from rc_rl.results import format_1, format_2, format_3
from rc_rl.results.batch_folder import BatchFolder
from rc_rl.results.version import FORMAT, check_format

EVALUATIONS = "evaluations."  # how the names of their part of the state begin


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


def _holding(share: slice, saved: list[Saved]) -> Saved | None:
    """Return the last of `saved` that holds the agents of `share`, with formats 1 and 2 as 3."""
    holding = [s for s in saved if s.agents.start <= share.start and share.stop <= s.agents.stop]
    if not holding:
        return None
    state = holding[-1].state
    for older in (format_1, format_2)[holding[-1].format - 1 :]:
        state = older.upgrade_checkpoint(state)
    return holding[-1]._replace(state=state)


def restore(population: Controllers, share: slice, saved: list[Saved]) -> dict[str, Any]:
    """Load the agents of `share`, if any of `saved` holds them. Returns all that it has of them."""
    if not (found := _holding(share, saved)):
        return {}
    agents, stored_format, state = found
    if agents != share:
        places = range(share.start - agents.start, share.stop - agents.start)
        state = _some_agents(state, places, agents.stop - agents.start, population.checkpoint())
    if stored_format < 4:
        state = format_3.upgrade_checkpoint(format_3.upgrade_record(state), population)
    if agents != share:  # the agents that were cut away may have needed more room than these
        for name, own in population.reservoir.checkpoint().items():
            if (key := f"reservoir.{name}") in state:
                state[key] = state[key][tuple(map(slice, own.shape))]
    population.restore(state)
    return state


def load_trained(
    agent: Controllers, place: int, saved: list[Saved]
) -> dict[str, np.ndarray] | None:
    """Give one playing `agent` what it had learned, and return that as a finished batch would."""
    if not (found := _holding(slice(place, place + 1), saved)):
        return None

    def own_row(stored: torch.Tensor) -> torch.Tensor:
        copies = len(stored) // (found.agents.stop - found.agents.start)
        return stored[(place - found.agents.start) * copies][None].clone()

    needed = {tensor.untyped_storage().data_ptr() for tensor in agent.policy().values()}
    for part in "inputs", "reservoir", "learner":
        stored = agent.learner.handed_on() | under(f"{part}.", found.state)  # format 3 had none
        for name, tensor in getattr(agent, part).checkpoint().items():
            if tensor.numel() and tensor.untyped_storage().data_ptr() in needed:
                tensor.copy_(own_row(stored[name]))
    statistics = {n: v for n, v in under("task.", found.state).items() if n.startswith(WRAPPER)}
    return as_arrays(agent.policy() | {name: own_row(v) for name, v in statistics.items()})


def load_best(place: int, saved: list[Saved]) -> dict[str, np.ndarray]:
    """Return the best policy that one agent's evaluations have found so far."""
    found = _holding(slice(place, place + 1), saved)
    assert found
    arrays, own = under(f"{EVALUATIONS}best.", found.state), place - found.agents.start
    return {name: values[own, None].numpy().copy() for name, values in arrays.items()}


def _some_agents(
    state: dict[str, Any], agents: range, total: int, own: dict[str, Any]
) -> dict[str, Any]:
    """Cut each value that has rows for the `total` agents. `own` is a checkpoint of the fewer."""

    def cut(name: str, value: Any) -> Any:
        rows = len(value) // total if getattr(value, "ndim", 1) else 0
        is_shared = not rows or (name in own and len(own[name]) == len(value))
        return value if is_shared else value[agents.start * rows : agents.stop * rows]

    return {name: cut(name, value) for name, value in state.items()}
