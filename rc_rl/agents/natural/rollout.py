"""The steps since the last update."""

from typing import NamedTuple

import torch
from torch import Tensor

from rc_rl.agents.base import Experience
from rc_rl.agents.tiles import ALIGNMENT, Tile
from rc_rl.kernels.rollout import NOTES
from rc_rl.state import Stateful, large_zeros


def padded(features: int, copies: int) -> tuple[int, int]:
    """Their numbers in store, with which each agent's arrays fill whole cache lines."""
    return features + -features % ALIGNMENT, copies + -copies % (ALIGNMENT // 2)


class Samples(NamedTuple):
    """A tile's rollouts. The n samples are ordered by step and then by copy."""

    features: Tensor  # [T, n, P]
    choices: Tensor  # [T, K, n]: what the policy noted of its action
    played: Tensor  # [T, n] bool: false for padding, and for a copy that has finished
    begins: Tensor  # [T, n] bool: the next two tell what its action led to
    reward: Tensor  # [T, n] float64
    terminated: Tensor  # [T, n] bool
    shares: Tensor  # [T, n] float64: equal where it `begins`, and adding up to 1
    copies: int

    def following(self, values: Tensor) -> Tensor:
        """Each sample's value [T, n] one step later."""
        return values.roll(-self.copies, 1)

    def mean(self, values: Tensor) -> Tensor:
        """[T, 1] float64, over the samples that begin a transition."""
        return (self.shares * values).sum(1, True)


class Rollout(Stateful):
    def __init__(self, agents: int, copies: int, steps: int, features: int, choices: int) -> None:
        super().__init__()
        self.steps = steps
        stored_features, stored_copies = padded(features, copies)
        self.features = large_zeros((agents, steps, stored_copies, stored_features), "float32")
        self.notes = torch.zeros(agents, steps, stored_copies, NOTES + choices)
        self.slot = torch.zeros(1, dtype=torch.int64)

    def store(self, seen: Experience, choices: Tensor) -> None:
        self.launch(
            "rollout",
            features=self.features,
            notes=self.notes,
            slot=self.slot,
            x=seen.features,
            reward=seen.now.reward,
            active=seen.active,
            last=seen.now.last,
            terminated=seen.now.terminated,
            choices=choices,
        )

    def samples(self, agents: Tile) -> Samples:
        """The update may change the features, since the next rollout overwrites them."""
        copies = self.notes.shape[2]
        notes = self.notes[agents].flatten(1, 2).mT.contiguous()
        reward, played_on, _, terminated = notes[:, :NOTES].roll(-copies, 2).unbind(1)
        begins = played_on > notes[:, 2]
        begins[:, -copies:] = False  # what follows the latest step is not yet known
        return Samples(
            features=self.features[agents].flatten(1, 2),
            choices=notes[:, NOTES:],
            played=notes[:, 1].bool(),
            begins=begins,
            reward=torch.where(begins, reward, 0).double(),
            terminated=terminated.bool(),
            shares=begins.double() / begins.sum(1, True).clamp(min=1),
            copies=copies,
        )
