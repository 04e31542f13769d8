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

    Those apply to each tensor that has a row for every reservoir and is not `constant`. It is at
    rest as `build` leaves it. A wash-out of n periods costs n more updates at every step, since
    shapes are fixed.
    """

    Settings: ClassVar[type[Any]] = NodeSettings

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        paths = [path for path in self.changing_paths() if path != "states"]
        model = self
        if paths and self.agents == 1:  # whose rows look like those of a shared tensor
            configs, seeds = self._made_from
            model = type(self)([*seeds, *seeds], self.input_names, configs=[*configs, *configs])
        own = [path for path in paths if model.get_buffer(path).shape[:1] == (model.agents,)]
        self._at_rest = {path: self.get_buffer(path).clone() for path in own}

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        super()._apply(fn, recurse)
        self._at_rest.update({p: rest.to(self.get_buffer(p)) for p, rest in self._at_rest.items()})
        return self

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        self.resets = constant(column(settings, "reset", torch.bool))
        self.washout = constant(column(settings, "washout", torch.int64))
        self.states = torch.zeros(self.agents, self.nodes)
        self.after_loading()

    def after_loading(self) -> None:
        self._longest_washout = int(self.washout.max())

    def reset(self) -> None:
        self.states.zero_()
        for path, rest in self._at_rest.items():
            self.get_buffer(path).copy_(rest)

    @abstractmethod
    def update(self, states: Tensor, inputs: Tensor) -> Tensor:
        """Return the next node states [B, nodes]. It must leave its arguments as they are."""

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        beginning, others = ~continuing, list(map(self.get_buffer, self._at_rest))
        resting = beginning & self.resets
        self.states.masked_fill_(resting[:, None], 0)
        _take_rows(others, resting, list(self._at_rest.values()))
        for period in range(self._longest_washout):
            washing, before = beginning & (self.washout > period), [t.clone() for t in others]
            _take_rows([self.states], washing, [self.update(self.states, inputs)])
            _take_rows(others, ~washing, before)
        return self.states.copy_(self.update(self.states, inputs))


def _take_rows(tensors: Sequence[Tensor], rows: Tensor, sources: Sequence[Tensor]) -> None:
    for tensor, source in zip(tensors, sources, strict=True):
        tensor.copy_(torch.where(rows.view(-1, *[1] * (tensor.dim() - 1)), source, tensor))
