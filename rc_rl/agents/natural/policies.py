"""From the actor's outputs to actions: a softmax for choices, a Gaussian for real numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.natural.settings import NaturalSettings, schedule, scheduled
from rc_rl.envs.actions import ActionSpace, Continuous, Discrete, MultiDiscrete
from rc_rl.kernels.random.reference import standard_normal
from rc_rl.state import Stateful, constant


class Policy(Stateful, ABC):
    """Outputs are [rows, W].

    Attributes:
        draws: Uniform numbers for one step of one row.
        choices: The numbers that `sample` notes of each action, for the update.
        counts, ranges: As the kernel `natural` takes them. `ranges[0]` are the first outputs.
        deviation: [B, 1, W]: that kernel's `units`.
    """

    draws: int
    choices: int
    counts: Tensor
    ranges: Tensor
    deviation: Tensor

    @abstractmethod
    def noise(self, draws: Tensor) -> Tensor:
        """[..., W] for `sample`, from uniform [..., draws]."""

    @abstractmethod
    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions, and what to note of them [rows, choices]."""

    @abstractmethod
    def best(self, outputs: Tensor) -> Tensor:
        """The likeliest actions."""

    def anneal(self, agents: Tensor, spent: Tensor) -> None:
        """After some `agents`' update. `spent` [B] is the share of the budget that is used."""


def policy_for(space: ActionSpace, settings: Sequence[NaturalSettings]) -> Policy:
    if isinstance(space, Continuous):
        return Gaussian(space, settings)
    assert isinstance(space, Discrete | MultiDiscrete)
    return Softmax(space, len(settings))


class Softmax(Policy):
    """An independent softmax over the logits of each entry of the action."""

    def __init__(self, space: Discrete | MultiDiscrete, agents: int) -> None:
        super().__init__()
        counts = [space.count] if isinstance(space, Discrete) else list(space.counts)
        self.draws, self.choices, self.most = space.width, len(counts), max(counts)
        self.action_shape = (-1, *space.idle(1).shape[1:])
        self.counts = constant(torch.tensor(counts))
        self.ranges = constant(torch.zeros(3, space.width))
        self.deviation = constant(torch.ones(agents, 1, space.width))
        # The logits go into a table with a row for each entry, filled up with −∞.
        exists = (torch.arange(self.most) < self.counts[:, None]).flatten()
        self.into_table = constant((exists.cumsum(0) - 1) * exists)
        self.absent = constant(torch.where(exists, 0, -math.inf))

    def noise(self, draws: Tensor) -> Tensor:
        """Gumbel's: the argmax of the logits plus this is a draw from their softmax."""
        return draws.log_().neg_().log_().neg_()

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        action = self.best(outputs + noise)
        return action, action.view(len(action), -1)

    def best(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] < len(self.into_table):
            outputs = outputs.index_select(1, self.into_table) + self.absent
        return outputs.view(-1, self.choices, self.most).argmax(2).view(self.action_shape)


class Gaussian(Policy):
    """The outputs are the mean, in the task's units. Actions are clipped to their bounds."""

    def __init__(self, space: Continuous, settings: Sequence[NaturalSettings]) -> None:
        super().__init__()
        self.draws, self.choices = 2 * space.width, space.width
        self.low, self.high = constant(torch.tensor(space.low)), constant(torch.tensor(space.high))
        middle, half_range = space.code()
        bounded = self.high - self.low < 4 * half_range
        self.counts = constant(torch.zeros(0, dtype=torch.int64))
        self.ranges = constant(torch.stack([middle, half_range, bounded]))
        self.shares = schedule(settings, "deviation")
        self.deviation = self.shares[:, :1, None].float() * half_range

    def noise(self, draws: Tensor) -> Tensor:
        return standard_normal(*draws.chunk(2, -1))

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        spread = noise.view(len(self.deviation), -1, self.choices) * self.deviation
        return self.best(outputs + spread.view_as(outputs)), noise.contiguous()

    def best(self, outputs: Tensor) -> Tensor:
        return outputs.nan_to_num().clamp(self.low, self.high)  # a diverged agent plays on

    def anneal(self, agents: Tensor, spent: Tensor) -> None:
        share = scheduled(self.shares, spent)[agents].float()
        self.deviation[agents] = share[:, None, None] * self.ranges[1]
