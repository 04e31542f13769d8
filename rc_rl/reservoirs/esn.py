"""A leaky echo state network (Jaeger et al., 2007): the usual baseline for a physical reservoir."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from rc_rl.config import Quantity, per_agent, structural
from rc_rl.kernels.random import Purpose
from rc_rl.reservoirs.base import FLAT, NodeSettings
from rc_rl.reservoirs.discrete import DiscreteReservoir
from rc_rl.reservoirs.masks import random_weights
from rc_rl.state import column, constant


class EchoStateNetwork(DiscreteReservoir):
    """x ← (1 − leak) x + leak · tanh(W x + input_gain · M (s, input_bias)).

    M is uniform on [−1, 1]. W is dense and uniform, and scaled to its spectral radius. A step
    costs O(nodes²) per agent, and finding the radius O(nodes³) per seed.
    """

    class Settings(NodeSettings):
        nodes: int = structural(600, "Nodes N.", within=(1, 4000))
        spectral_radius: float = per_agent(
            0.9,
            "Of the recurrent weights.",
            within=(0, 100),
            search="interval(0, 1.3)",
            quantity=Quantity("Spectral radius", "ρ"),
        )
        leak: float = per_agent(
            1.0,
            "The share of a state that each step renews.",
            within=(1e-6, 1),
            in_evaluation=True,
            search="interval(0.2, 1)",
        )
        input_gain: float = per_agent(
            0.5,
            "Scales the inputs and the bias.",
            within=(0, 100),
            in_evaluation=True,
            search="tag(log, interval(0.05, 3))",
        )
        input_bias: float = per_agent(
            1.0, "A constant input.", within=(-100, 100), in_evaluation=True
        )

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        return 4 * settings.nodes * (settings.nodes + inputs + 4 + 8 * (settings.washout + 1))

    @classmethod
    def shared_bytes(cls, settings: Any, inputs: int) -> int:
        return 4 * settings.nodes * (settings.nodes + inputs + 1)

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        super().build(settings, seeds)
        self.leak = constant(column(settings, "leak")[:, None])
        self.input_gain = constant(column(settings, "input_gain")[:, None])
        self.input_bias = constant(column(settings, "input_bias")[:, None])
        settings, seeds = settings[:: self.copies], seeds[:: self.copies]
        self.mask = constant(random_weights(seeds, self.nodes, self.inputs + 1))
        radii = [_spectral_radius(seed, self.nodes) for seed in seeds]
        factors = column(settings, "spectral_radius") / torch.tensor(radii)
        recurrent = random_weights(seeds, self.nodes, self.nodes, Purpose.INITIAL_WEIGHTS)
        self.recurrent = constant(recurrent.mul_(factors[:, None, None]))

    def update(self, states: Tensor, inputs: Tensor) -> Tensor:
        drive = self.dot(self.mask, torch.cat([inputs, self.input_bias], 1)) * self.input_gain
        return states + self.leak * ((self.dot(self.recurrent, states) + drive).tanh() - states)

    def saturated(self, inputs: Tensor, states: Tensor) -> Tensor:
        squashed = (self.update(states, inputs) - states) / self.leak + states
        return 1 - squashed.square() < FLAT

    def for_the_player(self) -> dict[str, Any]:
        names = "mask", "recurrent", "leak", "input_gain", "input_bias"
        shared = {"kind": "esn", "nodes": self.nodes, "washout": int(self.washout[0])}
        return shared | {name: getattr(self, name)[0] for name in names}

    def policy(self) -> dict[str, Tensor]:
        return {"mask": self.mask, "recurrent": self.recurrent}


@lru_cache(maxsize=4096)
def _spectral_radius(seed: int, nodes: int) -> float:
    """Of a seed's unscaled W. One matrix at a time on the CPU has the same bits in any batch."""
    with torch.device("cpu"):
        weights = random_weights([seed], nodes, nodes, Purpose.INITIAL_WEIGHTS)[0]
    return float(torch.linalg.eigvals(weights.double()).abs().max())
