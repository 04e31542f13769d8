"""Figures that show why agents learn or stall, taken now and then during training."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.controllers import Controllers
from rc_rl.results.batch_folder import DIAGNOSTICS
from rc_rl.state import Stateful
from rc_rl.training.record import Record

MARKS_PER_DOUBLING = 32  # of the number of updates, so that a long run has not many more


class Diagnostics(Stateful):
    """It keeps a table [B, `DIAGNOSTICS`] on the host for each mark. NaN is no value."""

    def __init__(self) -> None:
        super().__init__()
        self._marks: list[np.ndarray] = []

    def after_an_update(self, number: int, agents: Controllers, record: Record) -> None:
        if number % (1 << max((number // MARKS_PER_DOUBLING).bit_length() - 1, 0)):
            return
        active = record.by_agent(record.in_budget)

        def mean(values: Tensor) -> Tensor:
            return record.by_agent(values).where(active, 0).sum(1) / active.sum(1)

        found = {
            "step": record.by_agent(record.steps).sum(1),
            "episode": record.by_agent(record.episode).sum(1),
            **agents.learner.diagnostics(),
        }
        if (inputs := agents.inputs.latest(agents.action)) is not None:
            observed = inputs[:, : len(agents.inputs.policy()["scale"][0])]
            found["input_rms"] = mean(observed.square().mean(1)).sqrt()
            found["input_max"] = record.by_agent(observed.abs().amax(1)).where(active, 0).amax(1)
            states = agents.feature_rows[:, : agents.reservoir.nodes]
            if (saturated := agents.reservoir.saturated(inputs, states)) is not None:
                found["saturated"] = mean(saturated.float().mean(1))
        unknown = torch.full_like(found["step"], torch.nan, dtype=torch.float32)
        table = torch.stack([found.get(name, unknown).float() for name in DIAGNOSTICS], 1)
        self._marks.append(table.where(active.any(1, True), torch.nan).cpu().numpy())

    def table(self, agents: int) -> np.ndarray:
        """Return [B, marks, `DIAGNOSTICS`]."""
        marks = np.array(self._marks, np.float32).reshape(-1, agents, len(DIAGNOSTICS))
        return marks.swapaxes(0, 1).copy()

    def checkpoint(self) -> dict[str, Any]:
        return {"table": torch.from_numpy(self.table(len(self._marks[0])))} if self._marks else {}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._marks[:] = saved["table"].numpy().swapaxes(0, 1).copy() if "table" in saved else []
