"""What each agent of a population has done so far, episode by episode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.config import RunSettings
from rc_rl.envs import TimeStep
from rc_rl.kernels.record import SLOTS
from rc_rl.state import Stateful, constant

NO_LIMIT = 2**62
USUAL_LENGTH = 10  # under a budget of steps, memory is planned for episodes this short
HISTORY = {"returns": np.float64, "td_sums": np.float32, "lengths": np.int32}


class Record(Stateful):
    """Each row, one copy of an agent's task, keeps its latest episodes on the device.

    `rc_rl/kernels/record/reference.py` describes those buffers. After each chunk, `collect` moves
    the finished episodes into the agents' history on the host. An agent's budget is split evenly
    among its rows.

    Attributes:
        history: Each of `HISTORY`, as [B, room]. The first `played` [B] episodes are filled.
    """

    ROW_BYTES = 16 * SLOTS

    def __init__(self, agents: int, copies: int, run: RunSettings) -> None:
        super().__init__()
        rows, self.copies = agents * copies, copies
        self.in_steps, self.limit = run.steps is not None, run.steps or run.episodes
        budget = torch.full((rows, 2), NO_LIMIT)
        shares = (self.limit + copies - 1 - torch.arange(copies)) // copies
        budget[:, int(self.in_steps)] = shares.repeat(agents)
        self.budget = constant(budget)
        self.recent_returns = torch.zeros(rows, SLOTS, dtype=torch.float64)
        self.recent_td_sums = torch.zeros(rows, SLOTS)
        self.recent_lengths = torch.zeros(rows, SLOTS, dtype=torch.int32)
        self.largest_reward = torch.zeros(rows)
        self.steps = torch.zeros(rows, dtype=torch.int64)
        self.episode = torch.zeros(rows, dtype=torch.int64)
        self.fault = torch.zeros(rows, dtype=torch.int64)
        self.active = budget.amin(1) > 0

        room = 0 if self.in_steps else self.limit
        self.history = {name: np.zeros((agents, room), kind) for name, kind in HISTORY.items()}
        self.played = np.zeros(agents, np.int64)
        self._collected = np.zeros(rows, np.int64)

    @staticmethod
    def planned_episodes(run: RunSettings) -> int:
        return run.steps // USUAL_LENGTH if run.steps else run.episodes

    @classmethod
    def history_bytes(cls, run: RunSettings) -> int:
        """Return the size of an agent's history, with the copies for its curves and outcome."""
        return (16 + 40) * cls.planned_episodes(run)

    def enter(self, now: TimeStep, inputs: Tensor, td_error: Tensor) -> None:
        self.launch(
            "record",
            inputs=inputs,
            reward=now.reward,
            td_error=td_error,
            time=now.time,
            last=now.last,
            budget=self.budget,
            returns=self.recent_returns,
            td_sums=self.recent_td_sums,
            lengths=self.recent_lengths,
            largest_reward=self.largest_reward,
            steps=self.steps,
            episode=self.episode,
            fault=self.fault,
            active=self.active,
        )

    def by_agent(self, values: Tensor) -> Tensor:
        """A value of each row, as [B, copies]."""
        return values.view(-1, self.copies)

    def spent(self) -> Tensor:
        """[B] float64: the share of its budget that each agent has used."""
        used = self.steps if self.in_steps else self.episode
        return self.by_agent(used).sum(1).double() / self.limit

    def collect(self) -> None:
        """Episodes that ended in the same chunk go in the order of their rows."""
        # An agent fails with any of its rows.
        self.by_agent(self.active).logical_and_(self.by_agent(self.fault == 0).all(1, True))
        new = self.episode.cpu().numpy() - self._collected
        rows = np.repeat(np.arange(len(new)), new)
        slots = (self._collected[rows] + _places_in_runs(new)) % SLOTS
        each = new.reshape(-1, self.copies).sum(1)
        agents = rows // self.copies
        columns = self.played[agents] + _places_in_runs(each)
        np.add(self._collected, new, out=self._collected)
        np.add(self.played, each, out=self.played)

        where = torch.from_numpy(rows * SLOTS + slots).to(self.episode.device)
        for name, known in self.history.items():
            if known.shape[1] < self.played.max():
                self.history[name] = np.pad(known, ((0, 0), (0, self.played.max())))
            recent = getattr(self, f"recent_{name}")
            self.history[name][agents, columns] = recent.take(where).cpu().numpy()

    def episodes(self, name: str) -> np.ndarray:
        """One of `HISTORY` as [B, episodes], with 0 for those not played."""
        return self.history[name][:, : self.played.max() if self.in_steps else self.limit]

    def checkpoint(self) -> dict[str, Any]:
        return super().checkpoint() | {
            name: torch.from_numpy(self.episodes(name).copy()) for name in HISTORY
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        self.history.update({name: saved[name].numpy().copy() for name in HISTORY})
        self._collected[:] = self.episode.cpu().numpy()
        self.played[:] = self._collected.reshape(-1, self.copies).sum(1)


def _places_in_runs(sizes: np.ndarray) -> np.ndarray:
    """0, 1, … up to each of `sizes` in turn."""
    return np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
