"""What each agent of a population has done so far, episode by episode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.envs import TimeStep
from rc_rl.kernels.record import SLOTS
from rc_rl.state import Stateful, constant

NO_LIMIT = 2**62
MEASURES = {"returns": np.float64, "td_sums": np.float32, "lengths": np.int32}


class Record(Stateful):
    """Each row, one copy of an agent's task, keeps its latest episodes on the device.

    `rc_rl/kernels/record/reference.py` describes those buffers. After each chunk, `collect` moves
    the finished episodes into the agents' history on the host. An agent's budget is split evenly
    among its rows.

    If each row dropped the episode that its budget cuts short, the long ones would be dropped most.
    So those are played out, and `episodes` then goes by the order in which they began.

    Args:
        limits: Each agent's budget, in steps or in episodes.
        plays_out: If false, several copies stop at their budget, as a bench's dear steps should.
    """

    ROW_BYTES = 16 * SLOTS
    EPISODE_BYTES = 72  # in the history, and in the copies for its curves and outcome

    def __init__(
        self, limits: Sequence[int], in_steps: bool, copies: int, plays_out: bool = True
    ) -> None:
        super().__init__()
        agents, rows = len(limits), len(limits) * copies
        self.limits, self.in_steps, self.copies = np.array(limits), in_steps, copies
        budget = torch.full((rows, 3), NO_LIMIT)
        shares = (torch.tensor(limits)[:, None] + copies - 1 - torch.arange(copies)) // copies
        budget[:, int(in_steps)] = shares.flatten()
        if copies == 1:  # only its first episode can pass the budget and still count
            budget[:, 2] = 1
        elif not plays_out:
            budget[:, 2] = 0
        self.budget = constant(budget)
        self.recent_returns = torch.zeros(rows, SLOTS, dtype=torch.float64)
        self.recent_td_sums = torch.zeros(rows, SLOTS)
        self.recent_lengths = torch.zeros(rows, SLOTS, dtype=torch.int32)
        self.largest_reward = torch.zeros(rows)
        self.steps = torch.zeros(rows, dtype=torch.int64)
        self.episode = torch.zeros(rows, dtype=torch.int64)
        self.fault = torch.zeros(rows, dtype=torch.int64)
        self.active = budget[:, :2].amin(1) > 0
        self.in_budget = self.active.clone()

        # An episode's turn is (its row's earlier steps) · copies + the number of its copy.
        kinds, room = MEASURES | {"turns": np.int64}, 0 if in_steps else max(limits)
        self._history = {name: np.zeros((agents, room), kind) for name, kind in kinds.items()}
        self._next_turns = np.arange(rows) % copies
        self._collected = np.zeros(rows, np.int64)
        self.played = np.zeros(agents, np.int64)

    def enter(self, now: TimeStep, inputs: Tensor, td_error: Tensor) -> None:
        self.launch(
            "record",
            inputs=inputs,
            reward=now.earned,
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
            in_budget=self.in_budget,
        )

    def by_agent(self, values: Tensor) -> Tensor:
        """Return a value of each row as [B, copies]."""
        return values.view(-1, self.copies)

    def used(self) -> Tensor:
        """Return [B]: how much of its budget each agent has used."""
        used = torch.minimum(self.steps, self.budget[:, 1]) if self.in_steps else self.episode
        return self.by_agent(used).sum(1)

    def steps_taken(self) -> np.ndarray:
        """Return [B]: each agent's steps, less those that only played its last episodes out."""
        steps = self.used() if self.in_steps else self.by_agent(self.steps).sum(1)
        return steps.cpu().numpy()

    def is_sound(self) -> np.ndarray:
        """Return [B] bool: which agents have not failed."""
        return self.by_agent(self.fault == 0).all(1).cpu().numpy()

    def end_budget(self, agents: np.ndarray) -> None:
        """Leave these `agents` [B] no further steps, as if their budget had ended here."""
        rows = torch.from_numpy(agents.repeat(self.copies)).to(self.budget.device)
        self.budget[:, 1].masked_fill_(rows, 1)  # `spent` divides by it
        self.in_budget.logical_and_(~rows)

    def spent(self) -> Tensor:
        """Return [B] in float64: the share of its budget that each agent has used."""
        return self.used().double() / self.by_agent(self.budget[:, int(self.in_steps)]).sum(1)

    def collect(self) -> None:
        sound = self.by_agent(self.fault == 0).all(1, True)  # an agent fails with any of its rows
        for flags in self.active, self.in_budget:
            self.by_agent(flags).logical_and_(sound)
        new = self.episode.cpu().numpy() - self._collected
        rows, places = np.repeat(np.arange(len(new)), new), _places_in_runs(new)
        where = torch.from_numpy(rows * SLOTS + (self._collected[rows] + places) % SLOTS)
        where = where.to(self.episode.device)
        found = {n: getattr(self, f"recent_{n}").take(where).cpu().numpy() for n in MEASURES}
        spans = found["lengths"].astype(np.int64) * self.copies
        starts = spans.cumsum() - spans
        found["turns"] = self._next_turns[rows] + starts - starts[np.arange(len(rows)) - places]
        np.add.at(self._next_turns, rows, spans)

        each, agents = new.reshape(-1, self.copies).sum(1), rows // self.copies
        columns = self.played[agents] + _places_in_runs(each)
        np.add(self._collected, new, out=self._collected)
        np.add(self.played, each, out=self.played)
        for name, known in self._history.items():
            if known.shape[1] < self.played.max():
                self._history[name] = np.pad(known, ((0, 0), (0, self.played.max())))
            self._history[name][agents, columns] = found[name]

    def episodes(self, least: int = 1) -> dict[str, np.ndarray]:
        """Return each of `MEASURES` as [B, episodes], in the order in which the episodes began.

        The list stops before the first that is still being played, and is filled up with 0. Laid
        end to end they fit a budget of steps, though the first `least` count in any case. The mean
        of such a list is unbiased, whatever the lengths (Pathak, 1976).
        """
        width = self.played.max() if self.in_steps else self.limits.max()
        is_played = np.arange(width) < self.played[:, None]
        turns = np.where(is_played, self._history["turns"][:, :width], NO_LIMIT)
        order = turns.argsort(1, kind="stable")
        ordered = {name: np.take_along_axis(self._history[name], order, 1) for name in MEASURES}
        was_cut = (self.budget[:, 2] == 0) & (self.steps >= self.budget[:, 1])
        waiting = np.where((self.active | was_cut).cpu().numpy(), self._next_turns, NO_LIMIT)
        kept = np.take_along_axis(turns, order, 1) < waiting.reshape(-1, self.copies, 1).min(1)
        if self.in_steps:
            fits = ordered["lengths"].cumsum(1) <= self.limits[:, None]
            kept &= fits | (np.arange(width) < least)
            width = kept.sum(1).max()
        return {name: np.where(kept, values, 0)[:, :width] for name, values in ordered.items()}

    def checkpoint(self) -> dict[str, Any]:
        arrays = {name: known[:, : self.played.max()] for name, known in self._history.items()}
        arrays["next_turns"] = self._next_turns
        return super().checkpoint() | {n: torch.from_numpy(a.copy()) for n, a in arrays.items()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        for name, known in self._history.items():
            lacking = max(known.shape[1] - saved[name].shape[1], 0)
            self._history[name] = np.pad(saved[name].numpy(), ((0, 0), (0, lacking)))
        self._next_turns[:] = saved["next_turns"].numpy()
        self._collected[:] = self.episode.cpu().numpy()
        self.played[:] = self._collected.reshape(-1, self.copies).sum(1)


def _places_in_runs(sizes: np.ndarray) -> np.ndarray:
    """Return 0, 1, … up to each of `sizes` in turn."""
    return np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
