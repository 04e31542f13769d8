"""Several loops, in parallel or in series. The learner sees the node states of all of them."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rc_rl.config.keys import leaves, prefixed, under
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import bits, stream_keys
from rc_rl.reservoirs.base import LAST_ACTION, BenchSheet, LearnableMask, Reservoir, Response
from rc_rl.reservoirs.loops_settings import LoopsSettings

USUAL_INPUTS = 8  # a loop in series is driven as hard as by this many


class Loops(Reservoir):
    """Each loop is a reservoir of any kind, with its own seed, made from the agent's."""

    Settings: ClassVar[type[Any]] = LoopsSettings

    @classmethod
    @abstractmethod
    def names_for(
        cls, settings: LoopsSettings, loop: str, names: Sequence[str], nodes_before: int | None
    ) -> Sequence[str]:
        """A loop's input names, from those of the whole and the size of the loop before it."""

    @abstractmethod
    def inputs_for(self, loop: Reservoir, inputs: Tensor, states_before: Tensor | None) -> Tensor:
        """A loop's inputs, from those of the whole and the node states of the loop before it."""

    @classmethod
    @abstractmethod
    def with_learnable_masks(cls, settings: LoopsSettings) -> Sequence[str]:
        """Return the loops that feed nothing but the learner, so that it can judge their masks."""

    @classmethod
    def _wired(
        cls, settings: LoopsSettings, names: Sequence[str]
    ) -> list[tuple[str, Part[Reservoir], Sequence[str]]]:
        """Each loop's name, itself, and its input names."""
        wired, nodes = [], None
        for name, part in settings.named_parts():
            own = cls.names_for(settings, name, names, nodes)
            wired.append((name, part, own))
            nodes = part.component.size(part.settings, own)
        return wired

    @classmethod
    def size(cls, settings: Any, input_names: Sequence[str]) -> int:
        wired = cls._wired(settings, input_names)
        return sum(part.component.size(part.settings, names) for _, part, names in wired)

    @classmethod
    def check(cls, settings: Any, input_names: Sequence[str]) -> None:
        for name, part, names in cls._wired(settings, input_names):
            try:
                part.component.check(part.settings, names)
            except UserError as error:
                raise UserError(_of_loop(name, str(error))) from None

    @classmethod
    def describe(cls, settings: Any) -> str:
        each = (part.component.describe(part.settings) for _, part in settings.named_parts())
        return "; ".join(filter(None, dict.fromkeys(each)))

    @classmethod
    def need_for_a_learned_mask(cls, settings: Any) -> str | None:
        parts = map(dict(settings.named_parts()).__getitem__, cls.with_learnable_masks(settings))
        if all(part.component.need_for_a_learned_mask(part.settings) for part in parts):
            return "a delay loop that feeds no other loop"
        return None

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        wired = cls._wired(settings, [""] * inputs)
        own = [part.component.bytes_per_agent(part.settings, len(n)) for _, part, n in wired]
        return sum(own)

    @classmethod
    def shared_bytes(cls, settings: Any, inputs: int) -> int:
        wired = cls._wired(settings, [""] * inputs)
        return sum(part.component.shared_bytes(part.settings, len(n)) for _, part, n in wired)

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        keys, self.members = stream_keys(seeds, Purpose.LOOPS), nn.ModuleDict()
        for number, (name, part, names) in enumerate(self._wired(settings[0], self.input_names)):
            own_seeds = (bits(keys, number) & (2**62 - 1)).tolist()
            own = [each.named_parts()[number][1].settings for each in settings]
            self.members[name] = part.component(own_seeds, names, configs=own, copies=self.copies)
        self._each: dict[str, Any] = dict(self.members.items())

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        states = inputs.new_empty((self.agents, self.nodes))
        Loops.step_into(self, states, 0, inputs, active, continuing)  # a subclass's calls this
        return states

    def step_into(
        self, features: Tensor, first: int, inputs: Tensor, active: Tensor, continuing: Tensor
    ) -> None:
        before = None
        for loop in self._each.values():
            own = self.inputs_for(loop, inputs, before)
            loop.step_into(features, first, own, active, continuing)
            before, first = features[:, first : first + loop.nodes], first + loop.nodes

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        state.pop(f"{prefix}states", None)  # format 3 kept a copy of the loops' states
        super()._load_from_state_dict(state, prefix, *rest)

    def reset(self) -> None:
        for loop in self._each.values():
            loop.reset()

    def saturated(self, inputs: Tensor, states: Tensor) -> Tensor | None:
        parts, before, flags = (
            states.split([loop.nodes for loop in self._each.values()], 1),
            None,
            [],
        )
        for loop, own in zip(self._each.values(), parts, strict=True):
            flags.append(loop.saturated(self.inputs_for(loop, inputs, before), own))
            before = own
        known = [each for each in flags if each is not None]
        return torch.cat(known, 1) if known else None

    def drifted(self) -> dict[str, Tensor]:
        return dict(leaves({name: loop.drifted() for name, loop in self._each.items()}))

    def hold_drift(self, drifted: Mapping[str, np.ndarray]) -> None:
        for name, loop in self._each.items():
            loop.hold_drift(under(f"{name}.", drifted))

    def failed(self) -> Tensor | None:
        flags = [each for loop in self._each.values() if (each := loop.failed()) is not None]
        return torch.stack(flags, 1).any(1) if flags else None

    def failure_of(self, row: int) -> str | None:
        for name, loop in self._each.items():
            if cause := loop.failure_of(row):
                return _of_loop(name, cause)
        return None

    def policy(self) -> dict[str, Tensor]:
        return dict(leaves({name: loop.policy() for name, loop in self._each.items()}))

    def for_the_player(self) -> dict[str, Any]:
        return {
            "kind": "series" if isinstance(self, SeriesLoops) else "parallel",
            "loops": [loop.for_the_player() for loop in self._each.values()],
            "inputs": [loop.inputs for loop in self._each.values()],
            "usual_inputs": USUAL_INPUTS,
        }

    def learnable_masks(self) -> list[LearnableMask]:
        masks, before = [], slice(0, 0)
        for name, loop in self._each.items():
            own = slice(before.stop, before.stop + loop.nodes)
            if name in self.with_learnable_masks(self._made_from[0][0]):
                masks += [self._joined(each, loop, before, own) for each in loop.learnable_masks()]
            before = own
        return masks

    def _joined(
        self, mask: LearnableMask, loop: Reservoir, before: slice, own: slice
    ) -> LearnableMask:
        """Return one loop's `mask` as part of the whole, in which it has the nodes `own`."""

        def response(agents: slice, inputs: Tensor, states: Tensor, begins: Tensor) -> Response:
            feeding = states[..., before].flatten(0, 2) if before.stop else None
            inputs = self.inputs_for(loop, inputs.flatten(0, 2), feeding).unflatten(0, begins.shape)
            return mask.response(agents, inputs, states[..., own], begins)

        nodes = slice(own.start + mask.nodes.start, own.start + mask.nodes.stop)
        return LearnableMask(mask.rows, nodes, response)

    def bench_sheets(self, inputs: Tensor, states: Tensor) -> dict[str, BenchSheet]:
        sheets: dict[str, BenchSheet] = {}
        parts, before = states.split([loop.nodes for loop in self._each.values()], 1), None
        for (name, loop), own in zip(self._each.items(), parts, strict=True):
            sheets |= prefixed(
                f"{name}.", loop.bench_sheets(self.inputs_for(loop, inputs, before), own)
            )
            before = own
        return sheets


def _of_loop(name: str, message: str) -> str:
    return message.replace("reservoir.", f"reservoir.{name}.")


class ParallelLoops(Loops):
    """Every loop gets the inputs."""

    @classmethod
    def names_for(
        cls, settings: LoopsSettings, loop: str, names: Sequence[str], nodes_before: int | None
    ) -> Sequence[str]:
        if loop not in settings.without_last_action:
            return names
        return list(takewhile(lambda name: name != f"{LAST_ACTION}0", names))

    def inputs_for(self, loop: Reservoir, inputs: Tensor, states_before: Tensor | None) -> Tensor:
        return inputs[:, : loop.inputs].contiguous()

    @classmethod
    def with_learnable_masks(cls, settings: LoopsSettings) -> Sequence[str]:
        return settings.loops

    def seconds_per_step(self) -> float:
        return max(loop.seconds_per_step() for loop in self._each.values())


class SeriesLoops(Loops):
    """The first loop gets the inputs, and each other the N states of the one before, × √(8/N)."""

    @classmethod
    def names_for(
        cls, settings: LoopsSettings, loop: str, names: Sequence[str], nodes_before: int | None
    ) -> Sequence[str]:
        return names if nodes_before is None else [f"node_{node}" for node in range(nodes_before)]

    def inputs_for(self, loop: Reservoir, inputs: Tensor, states_before: Tensor | None) -> Tensor:
        if states_before is None:
            return inputs
        return states_before * math.sqrt(USUAL_INPUTS / states_before.shape[1])

    @classmethod
    def with_learnable_masks(cls, settings: LoopsSettings) -> Sequence[str]:
        return settings.loops[-1:]

    def seconds_per_step(self) -> float:
        return sum(loop.seconds_per_step() for loop in self._each.values())
