"""Reservoirs in discrete time: a subclass gives the map, and this class the episodes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from rc_rl.reservoirs.base import NodeSettings, Reservoir
from rc_rl.state import column, constant


class DiscreteReservoir(Reservoir):
    """x ← update(x, inputs), from x = 0, with the `reset` and `washout` of a delay loop.

    A wash-out of n periods costs n more updates at every step, since shapes are fixed.
    """

    Settings: ClassVar[type[Any]] = NodeSettings

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        self.resets = constant(column(settings, "reset", torch.bool))
        self.washout = constant(column(settings, "washout", torch.int64))
        self.states = torch.zeros(self.agents, self.nodes)
        self.after_loading()

    def after_loading(self) -> None:
        self._longest_washout = int(self.washout.max())

    def reset(self) -> None:
        self.states.zero_()

    @abstractmethod
    def update(self, states: Tensor, inputs: Tensor) -> Tensor:
        """The next node states [B, nodes]. It must leave its arguments as they are."""

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        beginning = ~continuing
        self.states.masked_fill_((beginning & self.resets)[:, None], 0)
        for period in range(self._longest_washout):
            washing = (beginning & (self.washout > period))[:, None]
            self.states.copy_(torch.where(washing, self.update(self.states, inputs), self.states))
        return self.states.copy_(self.update(self.states, inputs))
