"""Q-learning with experience replay, Section 2.2 of Kanno & Uchida."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.base import Experience
from rc_rl.agents.readout import ReadoutLearner, ReadoutSettings
from rc_rl.config import Quantity, per_agent, structural
from rc_rl.envs import TaskSpec
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.state import column, constant


class QLearning(ReadoutLearner):
    """After every step, apply Eq. 6 to `batch_size` remembered transitions, one after another:

        w_a ← w_a + α / |x|² · (r + γ max_a′ w_a′·x′ − w_a·x) x

    When every remembered step has paid the same and none has ended an episode, the rule's fixed
    point is one Q for all actions, so it can only erase the policy. `pause_at_full_marks` stops
    the updates then, until the memory holds something else.
    """

    class Settings(ReadoutSettings):
        alpha: float = per_agent(
            0.02,
            "Step size α.",
            within=(0, 1e6),
            search="tag(log, interval(0.001, 0.3))",
            quantity=Quantity("Step size", "α"),
        )
        normalized: bool = per_agent(True, "Divide α by |x|², as in Eq. 6.")
        batch_size: int = structural(
            64, "Transitions replayed, in turn, at every step.", within=(1, 65_536)
        )
        pause_at_full_marks: bool = per_agent(
            False, "Stop updating while every remembered step paid the same, with no end."
        )

    def __init__(
        self, settings: Sequence[Settings], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.batch_size = settings[0].batch_size
        self.alpha = constant(column(settings, "alpha"))
        self.normalized = constant(column(settings, "normalized", torch.bool))
        self.replay_keys = constant(stream_keys(seeds, Purpose.REPLAY))
        self.may_pause = constant(column(settings, "pause_at_full_marks", torch.bool))
        self.paused = torch.zeros(len(seeds), dtype=torch.bool)

    def learn(self, seen: Experience) -> None:
        self.launch(
            "replay",
            features=self.memory.features,
            transitions=self.memory.transitions,
            oldest=self.memory.oldest,
            total=self.memory.total,
            active=seen.active,
            continuing=seen.now.continuing,
            paused=self.paused,
            alpha=self.alpha,
            normalized=self.normalized,
            keys=self.replay_keys,
            weights=self.weights,
            td_error=self.td_error,
            allowed=self.memory.allowed,
            batch_size=self.batch_size,
        )

    def between_chunks(self, steps: int, active: Tensor, spent: Tensor) -> None:
        if self.may_pause.any():
            self.paused.copy_(self.may_pause & self.memory.at_full_marks())
