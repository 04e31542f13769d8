"""A stack of the latest inputs: the baseline with a perfect memory and no nonlinearity."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rc_rl.config import per_agent
from rc_rl.errors import UserError
from rc_rl.reservoirs.base import NodeSettings
from rc_rl.reservoirs.discrete import DiscreteReservoir
from rc_rl.state import column, constant


class FrameStack(DiscreteReservoir):
    """x = gain · (s_t, fade · s_t−1, fade² · s_t−2, …), cut to `nodes` numbers."""

    class Settings(NodeSettings):
        frames: int | None = per_agent(
            None,
            "Inputs to keep; the other nodes stay 0. null is as many as fit.",
            within=(1, 100_000),
        )
        frame_gain: float = per_agent(
            1.0, "Scales the inputs.", within=(0, 100), search="tag(log, interval(0.3, 30))"
        )
        fade: float = per_agent(
            1.0, "Scales a frame each time it ages.", within=(0, 1), search="interval(0.3, 1)"
        )

    needs_constant = True

    @classmethod
    def check(cls, settings: Any, input_names: Sequence[str]) -> None:
        needed = len(input_names) * (settings.frames or 1)
        if needed > settings.nodes:
            raise UserError(
                f"reservoir.nodes={settings.nodes} cannot hold {settings.frames or 1} frames of "
                f"{len(input_names)} inputs. Raise it to {needed}, or lower reservoir.frames."
            )

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        return 4 * settings.nodes * (2 + 3 * (settings.washout + 1))

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        super().build(settings, seeds)
        age = torch.arange(self.nodes) // self.inputs
        frames = torch.tensor([each.frames or self.nodes for each in settings])[:, None]
        gain, fade = (column(settings, name)[:, None] for name in ("frame_gain", "fade"))
        self.factors = constant(torch.where(age == 0, gain, fade) * (age < frames))

    def update(self, states: Tensor, inputs: Tensor) -> Tensor:
        return torch.cat([inputs, states], 1)[:, : self.nodes] * self.factors

    def for_the_player(self) -> dict[str, Any]:
        shared = {"kind": "frame_stack", "nodes": self.nodes, "washout": int(self.washout[0])}
        return shared | {"factors": self.factors[0]}
