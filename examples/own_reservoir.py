"""A reservoir of one's own: a ring of sine nodes, each fed by its neighbour.

PYTHONPATH=examples rc-rl train -m experiment=cartpole_no_velocity num_seeds=4 \\
    reservoir.kind=own_reservoir:SineRing reservoir.coupling=0,0.9
"""

from collections.abc import Sequence

import torch
from torch import Tensor

import rc_rl
from rc_rl.config import per_agent
from rc_rl.reservoirs import DiscreteReservoir
from rc_rl.reservoirs.masks import random_weights
from rc_rl.state import column, constant


class SineRing(DiscreteReservoir):
    """x_i ← sin(coupling · x_i−1 + drive · M_i·(s, 1))."""

    class Settings(DiscreteReservoir.Settings):  # which has nodes, reset and washout
        coupling: float = per_agent(0.9, "How strongly a node feeds the next.", within=(0, 2))
        drive: float = per_agent(0.6, "Scales the masked input.", within=(0, 10))

    def build(self, settings: Sequence[Settings], seeds: Sequence[int]) -> None:
        super().build(settings, seeds)
        self.coupling = constant(column(settings, "coupling")[:, None])  # [B, 1]
        self.drive = constant(column(settings, "drive")[:, None])
        self.mask = constant(random_weights(seeds, self.nodes, self.inputs + 1))

    def update(self, states: Tensor, inputs: Tensor) -> Tensor:
        with_bias = torch.constant_pad_nd(inputs, (0, 1), 1.0)
        masked = self.dot(self.mask, with_bias)  # unlike `@`, it has the same bits in any batch
        return torch.sin(self.coupling * states.roll(1, 1) + self.drive * masked)


if __name__ == "__main__":
    results = rc_rl.train(
        "cartpole_no_velocity",
        episodes=80,
        reservoir={"kind": SineRing},
        sweep={"reservoir.coupling": [0, 0.9]},
    )
    print(results.to_pandas())
