"""The steps since the last update, and the advantages that follow from them."""

from typing import NamedTuple

import torch
from torch import Tensor

from rc_rl.agents.base import Experience
from rc_rl.agents.tiles import ALIGNMENT
from rc_rl.state import Stateful

NOTES = 4  # beside a step's choices: its reward, and whether it is played, last, terminated


def padded(features: int, copies: int) -> tuple[int, int]:
    """Their numbers in store, with which each agent's arrays fill whole cache lines."""
    return features + -features % ALIGNMENT, copies + -copies % (ALIGNMENT // 2)


class Samples(NamedTuple):
    """A tile's rollouts. The n samples are ordered by step and then by copy."""

    features: Tensor  # [T, n, P]
    choices: Tensor  # [T, K, n]: what the policy noted of its action
    played: Tensor  # [T, n] bool: false for padding, and for a copy that has finished
    begins: Tensor  # [T, n] bool: the next three tell what its action led to
    reward: Tensor  # [T, n] float64
    terminated: Tensor  # [T, n] bool
    copies: int

    def following(self, values: Tensor) -> Tensor:
        """Each sample's value [T, n] one step later."""
        return values.roll(-self.copies, 1)

    def mean(self, values: Tensor) -> Tensor:
        """[T, 1], over the samples that begin a transition."""
        total = torch.where(self.begins, values, 0).sum(1, True)
        return total / self.begins.sum(1, True).clamp(min=1)

    def discounted_sums(self, errors: Tensor, decay: Tensor) -> Tensor:
        """A_t = δ_t + decay · A_t+1 within each episode, in log₂(steps) passes."""
        sums, keep, shift = errors.clone(), decay * self.begins, self.copies
        while shift < sums.shape[1]:
            sums[:, :-shift] += keep[:, :-shift] * sums[:, shift:]
            keep, shift = keep * keep.roll(-shift, 1), 2 * shift
        return sums


class Rollout(Stateful):
    def __init__(self, agents: int, copies: int, steps: int, features: int, choices: int) -> None:
        super().__init__()
        self.copies, self.steps = copies, steps
        stored_features, stored_copies = padded(features, copies)
        self.features = torch.zeros(agents, steps, stored_copies, stored_features)
        self.notes = torch.zeros(agents, steps, stored_copies, NOTES + choices)
        self.slot = torch.zeros(1, dtype=torch.int64)

    def store(self, seen: Experience, choices: Tensor) -> None:
        now = seen.now
        flags = torch.stack([seen.active, now.last, now.terminated], 1).float()
        notes = torch.cat([now.reward[:, None], flags, choices], 1)
        for table, rows in (self.features, seen.features), (self.notes, notes):
            by_agent = rows.view(len(table), 1, self.copies, -1)
            table[:, :, : self.copies, : rows.shape[1]].index_copy_(1, self.slot, by_agent)
        self.slot.add_(1).remainder_(self.steps)

    def samples(self, agents: Tensor) -> Samples:
        """The update may change the features, since the next rollout overwrites them."""
        copies = self.notes.shape[2]
        notes = self.notes.index_select(0, agents).flatten(1, 2).mT.contiguous()
        played, last, terminated = (notes[:, 1:NOTES] > 0).unbind(1)
        begins = played.roll(-copies, 1) & ~last
        begins[:, -copies:] = False  # what follows the latest step is not yet known
        alone = len(agents) == 1  # as on a CPU, where a copy would cost a third of the update
        features = self.features.narrow(0, agents[0], 1) if alone else self.features[agents]
        return Samples(
            features=features.flatten(1, 2),
            choices=notes[:, NOTES:],
            played=played,
            begins=begins,
            reward=notes[:, 0].roll(-copies, 1).double(),
            terminated=terminated.roll(-copies, 1),
            copies=copies,
        )
