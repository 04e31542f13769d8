"""Several loops, in parallel or in series. The learner sees the node states of all of them."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from rc_rl.config import structural
from rc_rl.config.fields import Declaration
from rc_rl.config.keys import FrozenDict, prefixed, under
from rc_rl.config.settings import Part, declared_by
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import bits, stream_keys
from rc_rl.reservoirs.base import BenchSheet, Reservoir, ReservoirSettings
from rc_rl.reservoirs.kinds import reservoir_part

MAX_LOOPS = 16
USUAL_INPUTS = 8  # a loop in series is driven as hard as by this many


class LoopsSettings(ReservoirSettings):
    """`reservoir.NAME.kappa` is one loop's, and `reservoir.kappa` that of each loop with none."""

    loops: tuple[str, ...] = structural(
        ("first", "second"), "Their names. Set each as reservoir.NAME.kappa, or .kind, and so on."
    )
    _parts: tuple[Part[Reservoir], ...] = ()
    _shared: FrozenDict = FrozenDict()  # the common values that some loop takes

    @classmethod
    def read(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        own = super().read(values, prefix)
        names = own.loops
        if not 1 <= len(set(names)) == len(names) <= MAX_LOOPS or not all(
            name.isidentifier() and not hasattr(nn.ModuleDict, name) for name in names
        ):
            raise UserError(
                f"{prefix}loops=[{','.join(names)}] must be 1 to {MAX_LOOPS} different names, such "
                "as [slow,fast]."
            )
        common = {
            key: value
            for key, value in under(prefix, values).items()
            if "." not in key and key not in declared_by(cls)
        }
        parts: list[Part[Reservoir]] = []
        shared: dict[str, Any] = {}
        for name in names:
            inner = f"{prefix}{name}."
            parts.append(reservoir_part(prefixed(inner, common) | dict(values), inner))
            taken = parts[-1].settings.values()
            shared |= {
                key: taken[key] for key in common if key in taken and inner + key not in values
            }
        return replace(own, _parts=tuple(parts), _shared=FrozenDict(shared))

    def named_parts(self) -> list[tuple[str, Part[Reservoir]]]:
        return list(zip(self.loops, self._parts, strict=True))

    def _of_each_loop(self, method: str) -> dict[str, Any]:
        return {
            f"{name}.{key}": value
            for name, part in self.named_parts()
            for key, value in getattr(part.settings, method)().items()
        }

    def values(self) -> dict[str, Any]:
        return super().values() | self._shared | self._of_each_loop("values")

    def declarations(self) -> dict[str, Declaration]:
        inner = self._of_each_loop("declarations")
        shared = {
            key: replace(declared, search="")
            for path, declared in inner.items()
            if (key := path.partition(".")[2]) in self._shared
        }
        return declared_by(type(self)) | shared | inner

    def structure(self) -> tuple[object, ...]:
        inner = [(part.component, part.settings.structure()) for part in self._parts]
        return (*super().structure(), *inner)

    def unmet_needs(self) -> dict[str, str]:
        return self._of_each_loop("unmet_needs")


class Loops(Reservoir):
    """Each loop is a reservoir of any kind, with its own seed, made from the agent's."""

    Settings: ClassVar[type[Any]] = LoopsSettings

    @classmethod
    @abstractmethod
    def next_names(cls, names: Sequence[str], nodes: int) -> Sequence[str]:
        """The next loop's input names, after a loop with these inputs and this many nodes."""

    @abstractmethod
    def next_inputs(self, inputs: Tensor, states: Tensor) -> Tensor:
        """The next loop's inputs, after a loop with these inputs and node states."""

    @classmethod
    def _wired(
        cls, settings: LoopsSettings, names: Sequence[str]
    ) -> list[tuple[str, Part[Reservoir], Sequence[str]]]:
        """Each loop's name, itself, and its input names."""
        wired = []
        for name, part in settings.named_parts():
            wired.append((name, part, names))
            names = cls.next_names(names, part.component.size(part.settings, len(names)))
        return wired

    @classmethod
    def size(cls, settings: Any, inputs: int) -> int:
        wired = cls._wired(settings, [""] * inputs)
        return sum(part.component.size(part.settings, len(names)) for _, part, names in wired)

    @classmethod
    def check(cls, settings: Any, input_names: Sequence[str]) -> None:
        for name, part, names in cls._wired(settings, input_names):
            try:
                part.component.check(part.settings, names)
            except UserError as error:
                raise UserError(str(error).replace("reservoir.", f"reservoir.{name}.")) from None

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        wired = cls._wired(settings, [""] * inputs)
        own = [part.component.bytes_per_agent(part.settings, len(n)) for _, part, n in wired]
        return sum(own) + 12 * cls.size(settings, inputs)

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        keys, self.members = stream_keys(seeds, Purpose.LOOPS), nn.ModuleDict()
        for number, (name, part, names) in enumerate(self._wired(settings[0], self.input_names)):
            own_seeds = (bits(keys, number) & (2**62 - 1)).tolist()
            own = [each.named_parts()[number][1].settings for each in settings]
            self.members[name] = part.component(own_seeds, names, configs=own)
        self._each: dict[str, Any] = dict(self.members.items())
        self.states = torch.zeros(self.agents, self.nodes)

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        states: list[Tensor] = []
        for loop in self._each.values():
            if states:
                inputs = self.next_inputs(inputs, states[-1])
            states.append(loop.step(inputs, active, continuing))
        return torch.cat(states, 1, out=self.states)

    def policy(self) -> dict[str, Tensor]:
        return {
            f"{name}.{key}": value
            for name, loop in self._each.items()
            for key, value in loop.policy().items()
        }

    def bench_sheets(self, inputs: Tensor) -> dict[str, BenchSheet]:
        sheets: dict[str, BenchSheet] = {}
        states = self.states.split([loop.nodes for loop in self._each.values()], 1)
        for (name, loop), own in zip(self._each.items(), states, strict=True):
            sheets |= prefixed(f"{name}.", loop.bench_sheets(inputs))
            inputs = self.next_inputs(inputs, own)
        return sheets


class ParallelLoops(Loops):
    """Every loop gets the inputs."""

    @classmethod
    def next_names(cls, names: Sequence[str], nodes: int) -> Sequence[str]:
        return names

    def next_inputs(self, inputs: Tensor, states: Tensor) -> Tensor:
        return inputs


class SeriesLoops(Loops):
    """The first loop gets the inputs, and each other the N states of the one before, × √(8/N)."""

    @classmethod
    def next_names(cls, names: Sequence[str], nodes: int) -> Sequence[str]:
        return [f"node_{node}" for node in range(nodes)]

    def next_inputs(self, inputs: Tensor, states: Tensor) -> Tensor:
        return states * math.sqrt(USUAL_INPUTS / states.shape[1])
