"""A task's actions: one choice, several choices, or real numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rc_rl.errors import UserError

UNBOUNDED = 1e30  # environments write "no bound" as inf, or as the largest float
FINEST_RANGE = 2**-15  # of its distance from 0, which leaves 256 values in float32


class ActionSpace(ABC):
    """`counts` has the number of choices in each entry of an action. Real actions have none."""

    counts: Sequence[int]

    @abstractmethod
    def idle(self, agents: int) -> Tensor:
        """A valid action for each agent, with the shape and type of all actions."""

    @abstractmethod
    def holds(self, action: Tensor) -> bool:
        """Whether every agent's action is one that the task can take."""

    def allowed_at_random(self, draws: Tensor, allowed: Tensor) -> Tensor:
        """Return uniformly random choices among the `allowed` [B, width]."""
        entries = ((1 + draws) * allowed).split(list(self.counts), 1)
        return torch.stack([entry.argmax(1) for entry in entries], 1).view_as(self.idle(len(draws)))

    def check_precision(self) -> None:  # noqa: B027
        """Raise a UserError if float32 cannot tell its actions apart."""

    @abstractmethod
    def at_random(self, draws: Tensor) -> Tensor:
        """Uniformly random actions, from uniform `draws` [B, width]."""

    @abstractmethod
    def code(self) -> Tensor:
        """The constants [K, width] that `encode` needs on the device."""

    @abstractmethod
    def encode(self, action: Tensor, code: Tensor) -> Tensor:
        """Actions as inputs [B, width], centred and within ±1."""

    @property
    @abstractmethod
    def width(self) -> int: ...


@dataclass(frozen=True)
class MultiDiscrete(ActionSpace):
    """An action is int64 [B, K], with entry k from 0 to counts[k] − 1."""

    counts: Sequence[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "counts", tuple(self.counts))

    def idle(self, agents: int) -> Tensor:
        return torch.zeros(agents, len(self.counts), dtype=torch.int64)

    def holds(self, action: Tensor) -> bool:
        return bool(((action >= 0) & (action < action.new_tensor(self.counts))).all())

    def at_random(self, draws: Tensor) -> Tensor:
        return (draws[:, : len(self.counts)] * torch.tensor(self.counts)).long()

    def code(self) -> Tensor:
        """For each one-hot input: its entry of the action, its value, and its mean."""
        inputs = [(k, value, 1 / n) for k, n in enumerate(self.counts) for value in range(n)]
        return torch.tensor(inputs).T.contiguous()

    def encode(self, action: Tensor, code: Tensor) -> Tensor:
        entry, value, mean = code
        return (action.view(len(action), -1).index_select(1, entry.long()) == value).float() - mean

    @property
    def width(self) -> int:
        return sum(self.counts)


@dataclass(frozen=True)
class Discrete(ActionSpace):
    """An action is int64 [B], from 0 to count − 1."""

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "counts", (self.count,))

    def idle(self, agents: int) -> Tensor:
        return torch.zeros(agents, dtype=torch.int64)

    def holds(self, action: Tensor) -> bool:
        return bool(((action >= 0) & (action < self.count)).all())

    def at_random(self, draws: Tensor) -> Tensor:
        return (draws[:, 0] * self.count).long()

    def code(self) -> Tensor:
        return torch.arange(self.count)[None]

    def encode(self, action: Tensor, code: Tensor) -> Tensor:
        return (action[:, None] == code).float() - 1 / self.count

    @property
    def width(self) -> int:
        return self.count


@dataclass(frozen=True)
class Continuous(ActionSpace):
    """An action is float32 [B, K]. Entry k is meant to lie from low[k] to high[k]."""

    low: Sequence[float]
    high: Sequence[float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", tuple(map(float, self.low)))
        object.__setattr__(self, "high", tuple(map(float, self.high)))
        object.__setattr__(self, "counts", ())

    def idle(self, agents: int) -> Tensor:
        return torch.zeros(agents, self.width).clamp(*torch.tensor([self.low, self.high]))

    def holds(self, action: Tensor) -> bool:
        return True  # beyond the bounds, a task clips it or takes it as it is

    def check_precision(self) -> None:
        for low, high in zip(self.low, self.high, strict=True):
            if 0 < high - low < FINEST_RANGE * abs(low) < math.inf:
                raise UserError(
                    f"Actions are float32, which cannot resolve {low!r} to {high!r}. Let the task "
                    "take its actions as distances from the middle of that range."
                )

    def at_random(self, draws: Tensor) -> Tensor:
        middle, half = self.code()
        return (middle + half * (2 * draws - 1)).clamp(*torch.tensor([self.low, self.high]))

    def code(self) -> Tensor:
        """The middle and the half-width of each entry. One with no width is taken to span 2."""
        low, high = torch.tensor([self.low, self.high])
        bounded = (torch.maximum(low.abs(), high.abs()) < UNBOUNDED) & (high > low)
        middle = torch.where(
            bounded, (low + high) / 2, torch.zeros_like(low).clamp(low + 1, high - 1)
        )
        return torch.stack([middle, torch.where(bounded, (high - low) / 2, 1)])

    def encode(self, action: Tensor, code: Tensor) -> Tensor:
        middle, half = code
        return ((action - middle) / half).clamp(-1, 1)

    @property
    def width(self) -> int:
        return len(self.low)
