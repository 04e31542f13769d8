"""From the actor's outputs to actions: a softmax for choices, a Gaussian for real numbers."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from rc_rl.agents.natural.samples import Samples
from rc_rl.envs.actions import ActionSpace, Continuous, Discrete, MultiDiscrete
from rc_rl.kernels.random.reference import standard_normal
from rc_rl.state import Stateful, constant

LOGIT_COST = 0.01  # of a logit's squared change, in the KL: it is bounded even where π is certain
MAX_SHRINK = 0.1  # of the logits, in one update
MARGIN = 1.6  # in half ranges from the middle: a mean beyond this is pulled back


class Policy(Stateful, ABC):
    """In a step the W outputs are [rows, W]. In an update they are [B, W, n], in float32.

    Attributes:
        draws: Uniform numbers for one step of one row.
        no_choices: [1, K]: what `sample` notes of an action, with its type.
        first_outputs: [W]: those of an untrained actor.
        is_unbounded: [W] bool: real actions with no range to take a scale from.
    """

    draws: int
    no_choices: Tensor
    first_outputs: Tensor
    is_unbounded: Tensor

    @abstractmethod
    def units(self, deviation: Tensor) -> Tensor:
        """Return [B, 1, W]: the units of each output's change, for a setting [B, 1, 1]."""

    @abstractmethod
    def noise(self, draws: Tensor) -> Tensor:
        """Turn uniform numbers [..., draws] into the noise [..., W] for `sample`."""

    @abstractmethod
    def sample(self, outputs: Tensor, noise: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        """Return random actions, and the same before any clipping [rows, K]."""

    @abstractmethod
    def best(self, outputs: Tensor) -> Tensor:
        """Return the likeliest actions."""

    @abstractmethod
    def score(self, samples: Samples, outputs: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        """Return ln π(action) [B, 1, n] up to a constant, and its slopes [B, W, n] in `units`."""

    def excess(self, outputs: Tensor) -> Tensor | float:
        """Return how far each output lies beyond what any reward could lead it back from."""
        return 0

    @abstractmethod
    def divergence(self, samples: Samples, outputs: Tensor, change: Tensor) -> Tensor:
        """Return [B, 1, 1]: the KL divergence that a `change` in `units` makes, to second order."""

    @abstractmethod
    def keep_random(
        self, samples: Samples, before: Tensor, after: Tensor, units: Tensor, entropy: Tensor
    ) -> tuple[Tensor | float, dict[str, Tensor]]:
        """Finish a step of the outputs, which should leave a choice at least this `entropy`.

        Returns the factor by which to shrink the weights, and diagnostics [B, 1, 1] of the step.
        """


def policy_for(space: ActionSpace) -> Policy:
    if isinstance(space, Continuous):
        return Gaussian(space)
    assert isinstance(space, Discrete | MultiDiscrete)
    return Softmax(space)


class Softmax(Policy):
    """An independent softmax over the logits of each entry of the action."""

    def __init__(self, space: Discrete | MultiDiscrete) -> None:
        super().__init__()
        self.counts = [space.count] if isinstance(space, Discrete) else list(space.counts)
        self.draws, self.most = space.width, max(self.counts)
        self.action_shape = (-1, *space.idle(1).shape[1:])
        self.no_choices = constant(torch.zeros(1, len(self.counts), dtype=torch.int64))
        self.first_outputs = constant(torch.zeros(space.width))
        self.is_unbounded = constant(torch.zeros(space.width, dtype=torch.bool))
        self.entry_of = constant(
            torch.tensor([k for k, n in enumerate(self.counts) for _ in range(n)])
        )
        self.choice_of = constant(torch.tensor([[c] for n in self.counts for c in range(n)]))
        # The logits go into a table with a row for each entry, filled up with −∞.
        exists = (torch.arange(self.most) < torch.tensor(self.counts)[:, None]).flatten()
        self.into_table = constant((exists.cumsum(0) - 1) * exists)
        self.absent = constant(torch.where(exists, 0, -math.inf))

    def units(self, deviation: Tensor) -> Tensor:
        return torch.ones_like(deviation * self.first_outputs, dtype=torch.float32)

    def noise(self, draws: Tensor) -> Tensor:
        """Return Gumbel's noise. The argmax of logits plus this is a draw from their softmax."""
        return draws.log_().neg_().log_().neg_()

    def sample(self, outputs: Tensor, noise: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        action = self.best(outputs + noise)
        return action, action.view(len(action), -1)

    def best(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] < len(self.into_table):
            outputs = outputs.index_select(1, self.into_table) + self.absent
        return outputs.view(-1, len(self.counts), self.most).argmax(2).view(self.action_shape)

    def score(self, samples: Samples, outputs: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        chosen = (samples.choices.index_select(1, self.entry_of) == self.choice_of).float()
        chances = self._chances(samples, outputs)
        return samples.total(chosen * chances.clamp(min=1e-30).log()), chosen - chances

    def divergence(self, samples: Samples, outputs: Tensor, change: Tensor) -> Tensor:
        fisher = self._variances(samples, self._chances(samples, outputs), change)
        return samples.mean_total(fisher + LOGIT_COST * change.square()) / 2

    def keep_random(
        self, samples: Samples, before: Tensor, after: Tensor, units: Tensor, entropy: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Take one Newton step: ∂ entropy / ∂ factor = −Var(logit)."""
        chances, most = self._chances(samples, after), self._most(samples)
        found = -samples.mean_total(chances * chances.clamp(min=1e-30).log()) / most
        slope = samples.mean_total(self._variances(samples, chances, after)) / most
        factor = 1 - ((entropy - found) / (slope + 1e-9)).clamp(0, MAX_SHRINK)
        old = self._chances(samples, before).clamp(min=1e-30)
        new = self._chances(samples, factor.float() * after).clamp(min=1e-30)
        return factor, {"entropy": found, "kl": samples.mean_total(old * (old / new).log())}

    def _most(self, samples: Samples) -> Tensor | float:
        """Return the entropy of a uniform choice among the allowed actions."""
        if samples.allowed is None:
            return max(sum(map(math.log, self.counts)), 1e-9)
        options = [samples.total(entry) for entry in samples.allowed.float().split(self.counts, 1)]
        return samples.mean_total(torch.cat(options, 1).log()).clamp(min=1e-9)

    def _chances(self, samples: Samples, outputs: Tensor) -> Tensor:
        logits = outputs if samples.allowed is None else outputs.where(samples.allowed, -math.inf)
        return torch.cat([entry.softmax(1) for entry in logits.split(self.counts, 1)], 1)

    def _variances(self, samples: Samples, chances: Tensor, values: Tensor) -> Tensor:
        """Return each choice's part of the variance of the chosen value."""
        means = [samples.total(entry) for entry in (chances * values).split(self.counts, 1)]
        return chances * (values - torch.cat(means, 1).index_select(1, self.entry_of)).square()


class Gaussian(Policy):
    """The outputs are the mean, in the task's units. Actions are clipped to their bounds."""

    def __init__(self, space: Continuous) -> None:
        super().__init__()
        self.draws, self.no_choices = 2 * space.width, constant(torch.zeros(1, space.width))
        self.low, self.high = constant(torch.tensor(space.low)), constant(torch.tensor(space.high))
        self.first_outputs, self.half_range = map(constant, space.code())
        self.is_unbounded = constant(self.high - self.low >= 4 * self.half_range)

    def units(self, deviation: Tensor) -> Tensor:
        return deviation.float() * self.half_range

    def noise(self, draws: Tensor) -> Tensor:
        return standard_normal(*draws.chunk(2, -1))

    def sample(self, outputs: Tensor, noise: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        spread = noise.view(len(units), -1, units.shape[2]) * units
        unclipped = outputs + spread.view_as(outputs)
        return self.best(unclipped), unclipped

    def best(self, outputs: Tensor) -> Tensor:
        return outputs.nan_to_num().clamp(self.low, self.high)  # a diverged agent plays on

    def score(self, samples: Samples, outputs: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        noise = ((samples.choices - outputs) / units.mT).where(samples.played, 0)
        return samples.total(noise.square() / -2 - units.mT.log()), noise

    def excess(self, outputs: Tensor) -> Tensor:
        """Far beyond a bound, all samples are clipped alike."""
        place = (outputs - self.first_outputs[:, None]) / self.half_range[:, None]
        return (place - place.clamp(-MARGIN, MARGIN)) * ~self.is_unbounded[:, None]

    def divergence(self, samples: Samples, outputs: Tensor, change: Tensor) -> Tensor:
        return samples.mean_total(change.square()) / 2

    def keep_random(
        self, samples: Samples, before: Tensor, after: Tensor, units: Tensor, entropy: Tensor
    ) -> tuple[float, dict[str, Tensor]]:
        """Its deviation is set directly, so nothing shrinks."""
        return 1, {
            "kl": self.divergence(samples, before, (after - before) / units.mT),
            "deviation": (units / self.half_range).cumsum(2)[..., -1:] / units.shape[2],
        }
