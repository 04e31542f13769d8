"""What the update needs of a policy, in plain torch. Outputs are [T, W, n].

- `gradient` is advantage · ∂ ln π(action) / ∂ outputs.
- `divergence` [T, n] is the KL divergence that a change of the outputs makes, to second order.
- `shrink` [T, 1] is the factor for the weights that keeps the policy random enough.

The first two count an output's change in the kernel's `units`.
"""

import torch
from torch import Tensor

from rc_rl.kernels.natural import LOGIT_COST, MARGIN, MAX_SHRINK
from rc_rl.kernels.natural.samples import Samples


class Softmax:
    """An independent softmax over the logits of each entry of the action."""

    def __init__(self, counts: Tensor) -> None:
        self.counts, self.greatest_entropy = counts.tolist(), counts.double().log().sum()

    def _chances(self, outputs: Tensor) -> Tensor:
        return torch.cat([part.softmax(1) for part in outputs.split(self.counts, 1)], 1)

    def _variance(self, chances: Tensor, values: Tensor) -> Tensor:
        """[T, n]: of the chosen value, summed over the entries."""
        entries = zip(chances.split(self.counts, 1), values.split(self.counts, 1), strict=True)
        centred = torch.cat([own - (p * own).sum(1, True) for p, own in entries], 1)
        return (chances * centred.square()).sum(1)

    def gradient(self, outputs: Tensor, choices: Tensor, advantage: Tensor) -> Tensor:
        chosen = [
            choices[:, entry, None] == torch.arange(count, device=choices.device)[:, None]
            for entry, count in enumerate(self.counts)
        ]
        return advantage[:, None] * (torch.cat(chosen, 1).float() - self._chances(outputs))

    def divergence(self, outputs: Tensor, change: Tensor) -> Tensor:
        fisher = self._variance(self._chances(outputs), change)
        return (fisher + LOGIT_COST * change.square().sum(1)) / 2

    def shrink(self, outputs: Tensor, samples: Samples, least_entropy: Tensor) -> Tensor:
        """One Newton step towards the least entropy: ∂ entropy / ∂ factor = −Var(logit)."""
        chances = self._chances(outputs)
        entropy = samples.mean(-(chances * chances.clamp(min=1e-30).log()).sum(1))
        slope = samples.mean(self._variance(chances, outputs))
        lacking = self.greatest_entropy * least_entropy - entropy
        return 1 - (lacking / (slope + 1e-9)).clamp(0, MAX_SHRINK)


class Gaussian:
    """The outputs are the mean, in the task's units. The choices are the unit noise."""

    def __init__(self, ranges: Tensor) -> None:
        self.middle, self.half_range, self.bounded = ranges[..., None]

    def gradient(self, outputs: Tensor, choices: Tensor, advantage: Tensor) -> Tensor:
        """Far beyond a bound all samples are clipped alike, and no reward would lead back."""
        place = (outputs - self.middle) / self.half_range
        return advantage[:, None] * choices - (place - place.clamp(-MARGIN, MARGIN)) * self.bounded

    def divergence(self, outputs: Tensor, change: Tensor) -> Tensor:
        return change.square().sum(1) / 2

    def shrink(self, outputs: Tensor, samples: Samples, least_entropy: Tensor) -> Tensor:
        return torch.ones_like(least_entropy)
