"""What format 2 stored, in today's terms. The names here are frozen, whatever the code becomes."""

from typing import Any

import torch

_SLOTS = 32


def upgrade_checkpoint(old: dict[str, Any]) -> dict[str, Any]:
    """The episode in progress was summed in its own column of the record."""
    state, episode = dict(old), old["record.episode"][:, None]
    for name in "returns", "td_sums", "lengths":
        table = old[f"record.{name}"]
        finished = torch.arange(table.shape[1]) < episode
        in_progress = torch.where(finished, 0, table).sum(1, True, dtype=table.dtype)
        state[f"record.{name}"] = torch.where(finished, table, 0)
        state[f"record.recent_{name}"] = in_progress.expand(-1, _SLOTS)
    return state
