"""What a tile's rollouts hold besides their features, in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.rollout import LAST, NOTES, PLAYED, REWARD, TERMINATED


class Samples:
    """The n samples are ordered by step and then by copy. All but `choices` are [T, n].

    Attributes:
        choices: [T, K, n]: what the policy noted of its action.
        played: False for padding, and for a copy that has finished.
        begins: Whether `reward` and `terminated` tell what its action led to.
    """

    def __init__(self, notes: Tensor) -> None:
        self.copies, notes = notes.shape[2], notes.flatten(1, 2).mT.contiguous()
        self.played, last, terminated = (notes[:, each] > 0 for each in (PLAYED, LAST, TERMINATED))
        self.begins = self.following(self.played) & ~last
        self.begins[:, -self.copies :] = False  # what follows the latest step is not yet known
        self.reward = self.following(notes[:, REWARD]).double()
        self.terminated, self.choices = self.following(terminated), notes[:, NOTES:]

    def following(self, values: Tensor) -> Tensor:
        """Each sample's value one step later."""
        return values.roll(-self.copies, 1)

    def mean(self, values: Tensor) -> Tensor:
        """[T, 1] float64, over the samples that begin a transition."""
        total = torch.where(self.begins, values.double(), 0).sum(1, True)
        return total / self.begins.sum(1, True).clamp(min=1)

    def discounted_sums(self, errors: Tensor, decay: Tensor) -> Tensor:
        """A_t = δ_t + decay · A_t+1 within each episode, in log₂(steps) passes."""
        sums, keep, shift = errors.clone(), decay * self.begins, self.copies
        while shift < sums.shape[1]:
            sums[:, :-shift] += keep[:, :-shift] * sums[:, shift:]
            keep, shift = keep * keep.roll(-shift, 1), 2 * shift
        return sums
