"""The state of a batch of equations, and the constants with which the kernel steps it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.kernels.equation import cubic_weights
from rc_rl.reservoirs.equation.settings import Equation
from rc_rl.reservoirs.equation.tracing import STEP, traced
from rc_rl.state import Stateful, constant


def lags_of(equation: Equation, steps: int) -> np.ndarray:
    """Return each delay in samples. One that is whole but for rounding becomes whole."""
    lags = np.array(traced(equation).delays) / equation.theta * 2 * steps
    return np.where(np.abs(lags - lags.round()) < 1e-9 * lags, lags.round(), lags)


def ring_of(equation: Equation, steps: int) -> int:
    return math.ceil(lags_of(equation, steps).max()) + 2


class Solver(Stateful):
    """`rc_rl/kernels/equation/reference.py` describes its tensors. Each row has its own `steps`."""

    def __init__(
        self, equations: Sequence[Equation], steps: Sequence[int], keys: Tensor | None
    ) -> None:
        """With no `keys`, there is no noise."""
        super().__init__()
        rows = list(zip(equations, steps, strict=True))
        every, self.program = list(map(traced, equations)), traced(equations[0]).program
        values = [
            list((own.parameters | {STEP: e.theta / n}).values())
            for own, (e, n) in zip(every, rows, strict=True)
        ]
        lags_by_row = {row: lags_of(*row) for row in set(rows)}
        lags = np.array([lags_by_row[row] for row in rows])
        self.numbers = constant(torch.tensor(values, dtype=torch.float64))
        self.start = constant(torch.tensor([own.start for own in every], dtype=torch.float64))
        self.steps = constant(torch.tensor(steps))
        self.lags = constant(torch.tensor(np.ceil(lags).astype(np.int64)))
        self.weights = constant(torch.tensor(np.stack(cubic_weights(np.ceil(lags) - lags), 2)))
        self.rings = constant(self.lags.amax(1) + 2)
        self.keys = constant(torch.zeros_like(self.steps) if keys is None else keys)
        self.is_noisy = constant(torch.tensor([own.is_noisy and keys is not None for own in every]))

        self.elapsed, self.newest = torch.zeros_like(self.steps), torch.zeros_like(self.steps)
        self.state = torch.zeros_like(self.start)
        self.history = self.state.new_zeros(len(rows), every[0].delayed, int(self.rings.max()))
        self.restart()

    def restart(self) -> None:
        self.state.copy_(self.start)
        self.newest.zero_()
        self.history[:, :, 0] = self.start[:, : self.history.shape[1]]

    def play(
        self,
        levels: Tensor,
        periods: Tensor,
        restarts: Tensor,
        numbers: Tensor,
        states: Tensor,
        first: int,
    ) -> None:
        """Write the node states into `states`, from the column `first` on."""
        self.launch(
            "equation",
            levels=levels,
            periods=periods,
            restarts=restarts,
            parameters=numbers,
            start=self.start,
            steps=self.steps,
            lags=self.lags,
            weights=self.weights,
            rings=self.rings,
            keys=self.keys,
            is_noisy=self.is_noisy,
            elapsed=self.elapsed,
            newest=self.newest,
            state=self.state,
            history=self.history,
            states=states,
            first_column=first,
            program=self.program,
        )
