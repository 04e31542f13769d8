"""From the actor's outputs to actions: a softmax for choices, a Gaussian for real numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.natural.rollout import Samples
from rc_rl.agents.natural.settings import NaturalSettings, schedule, scheduled
from rc_rl.agents.tiles import Tile
from rc_rl.envs.actions import ActionSpace, Continuous, Discrete, MultiDiscrete
from rc_rl.kernels.random.reference import standard_normal
from rc_rl.state import Stateful, constant

LOGIT_COST = 0.01  # of a logit's squared change, in the KL: it is bounded even where π is certain
MAX_SHRINK = 0.1  # of the logits, in one update
MARGIN = 1.6  # in half ranges from the middle: a mean beyond this is pulled back


class Policy(Stateful, ABC):
    """While playing, outputs are [rows, W]. In an update they are [T, W, n].

    Attributes:
        draws: Uniform numbers for one step of one row.
        choices: The numbers that `sample` notes of each action, for `gradient`.
        first_outputs: [W], before any learning.
    """

    draws: int
    choices: int
    first_outputs: Tensor

    @abstractmethod
    def noise(self, draws: Tensor) -> Tensor:
        """[..., W] for `sample`, from uniform [..., draws]."""

    @abstractmethod
    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions, and what to note of them [rows, choices]."""

    @abstractmethod
    def best(self, outputs: Tensor) -> Tensor:
        """The likeliest actions."""

    @abstractmethod
    def unit(self, agents: Tile) -> Tensor | float:
        """[T, W, 1]: the change of an output that the next two methods count as 1."""

    @abstractmethod
    def gradient(self, outputs: Tensor, choices: Tensor, advantage: Tensor) -> Tensor:
        """[T, W, n]: advantage · ∂ ln π(action) / ∂ outputs."""

    @abstractmethod
    def divergence(self, outputs: Tensor, change: Tensor) -> Tensor:
        """[T, n]: the KL divergence that `change` makes, to second order."""

    @abstractmethod
    def anneal(self, agents: Tile, outputs: Tensor, samples: Samples, spent: Tensor) -> Tensor:
        """Set how random the policy is from now on. Returns a factor [T] for its weights."""


def policy_for(space: ActionSpace, settings: Sequence[NaturalSettings]) -> Policy:
    if isinstance(space, Continuous):
        return Gaussian(space, settings)
    assert isinstance(space, Discrete | MultiDiscrete)
    return Softmax(space, settings)


class Softmax(Policy):
    """An independent softmax over the logits of each entry of the action."""

    def __init__(
        self, space: Discrete | MultiDiscrete, settings: Sequence[NaturalSettings]
    ) -> None:
        super().__init__()
        counts = [space.count] if isinstance(space, Discrete) else list(space.counts)
        self.draws, self.choices, self.most = space.width, len(counts), max(counts)
        self.action_shape = (-1, *space.idle(1).shape[1:])
        self.greatest_entropy = sum(map(math.log, counts))
        self.first_outputs = constant(torch.zeros(space.width))
        self.entropy = schedule(settings, "entropy")
        exists = (torch.arange(self.most) < torch.tensor(counts)[:, None]).flatten()
        self.into_table = constant((exists.cumsum(0) - 1) * exists)
        self.absent = constant(~exists)
        self.from_table = constant(exists.nonzero()[:, 0])

    def noise(self, draws: Tensor) -> Tensor:
        """Gumbel's: the argmax of the logits plus this is a draw from their softmax."""
        return draws.log_().neg_().log_().neg_()

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        action = self.best(outputs + noise)
        return action, action.view(len(action), -1)

    def best(self, outputs: Tensor) -> Tensor:
        return self._table(outputs, -math.inf).argmax(2).view(self.action_shape)

    def _table(self, values: Tensor, filling: float = 0) -> Tensor:
        """[T, W, …] → [T, entries, most, …]: a row for each entry, filled up where it is short."""
        if values.shape[1] < len(self.into_table):
            absent = self.absent.view(-1, *[1] * (values.dim() - 2))
            values = values.index_select(1, self.into_table).masked_fill_(absent, filling)
        return values.unflatten(1, (self.choices, self.most))

    def _chances(self, outputs: Tensor) -> Tensor:
        return self._table(outputs, -math.inf).softmax(2)

    def _variance(self, chances: Tensor, values: Tensor) -> Tensor:
        """[T, n]: of the chosen value, summed over the entries."""
        table = self._table(values)
        return (chances * (table - (chances * table).sum(2, True)).square()).sum((1, 2))

    def unit(self, agents: Tile) -> float:
        return 1.0

    def gradient(self, outputs: Tensor, choices: Tensor, advantage: Tensor) -> Tensor:
        chosen = choices[:, :, None] == torch.arange(self.most, device=choices.device)[:, None]
        score = (chosen.float() - self._chances(outputs)).flatten(1, 2)
        return advantage[:, None] * score.index_select(1, self.from_table)

    def divergence(self, outputs: Tensor, change: Tensor) -> Tensor:
        fisher = self._variance(self._chances(outputs), change)
        return (fisher + LOGIT_COST * change.square().sum(1)) / 2

    def anneal(self, agents: Tile, outputs: Tensor, samples: Samples, spent: Tensor) -> Tensor:
        """One Newton step towards the least entropy: ∂ entropy / ∂ factor = −Var(logit)."""
        chances = self._chances(outputs)
        entropy = samples.mean(-(chances * chances.clamp(min=1e-30).log()).sum((1, 2)))[:, 0]
        slope = samples.mean(self._variance(chances, outputs))[:, 0]
        lacking = self.greatest_entropy * scheduled(self.entropy[agents], spent) - entropy
        return 1 - (lacking / (slope + 1e-9)).clamp(0, MAX_SHRINK)


class Gaussian(Policy):
    """The outputs are the mean, in the task's units. Actions are clipped to their bounds."""

    def __init__(self, space: Continuous, settings: Sequence[NaturalSettings]) -> None:
        super().__init__()
        self.draws, self.choices = 2 * space.width, space.width
        self.first_outputs, self.half_range = (constant(each.clone()) for each in space.code())
        self.low, self.high = constant(torch.tensor(space.low)), constant(torch.tensor(space.high))
        self.bounded = constant(self.high - self.low < 4 * self.half_range)
        self.shares = schedule(settings, "deviation")
        self.deviation = self.shares[:, :1, None].float() * self.half_range  # [B, 1, W]

    def noise(self, draws: Tensor) -> Tensor:
        return standard_normal(*draws.chunk(2, -1))

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        spread = noise.view(len(self.deviation), -1, self.choices) * self.deviation
        return self.best(outputs + spread.view_as(outputs)), noise

    def best(self, outputs: Tensor) -> Tensor:
        return outputs.nan_to_num().clamp(self.low, self.high)  # a diverged agent plays on

    def unit(self, agents: Tile) -> Tensor:
        return self.deviation[agents].mT

    def gradient(self, outputs: Tensor, choices: Tensor, advantage: Tensor) -> Tensor:
        """Far beyond a bound all samples are clipped alike, and no reward would lead back."""
        place = (outputs - self.first_outputs[:, None]) / self.half_range[:, None]
        excess = (place - place.clamp(-MARGIN, MARGIN)) * self.bounded[:, None]
        return advantage[:, None] * choices - excess

    def divergence(self, outputs: Tensor, change: Tensor) -> Tensor:
        return change.square().sum(1) / 2

    def anneal(self, agents: Tile, outputs: Tensor, samples: Samples, spent: Tensor) -> Tensor:
        share = scheduled(self.shares[agents], spent).float()
        self.deviation[agents] = share[:, None, None] * self.half_range
        return torch.ones_like(spent)
