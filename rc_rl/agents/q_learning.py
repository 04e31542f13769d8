"""Q-learning with experience replay, Section 2.2 of Kanno & Uchida."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.readout import ReadoutAgent
from rc_rl.config import Config
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.state import column


class QLearning(ReadoutAgent):
    """After every step, apply Eq. 6 to `batch_size` remembered transitions, one after another.

    `rc_rl/kernels/replay/reference.py` spells the rule out.

    When every remembered step has paid the same and none has ended an episode, the rule's fixed
    point is one Q for all actions, so it can only erase the policy. `pause_at_full_marks` stops
    the updates then, until the memory holds something else.
    """

    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__(configs, seeds, spec)
        settings = [config.agent for config in configs]
        self.batch_size = settings[0].batch_size
        self.alpha = column(settings, "alpha")
        self.normalized = column(settings, "normalized", torch.bool)
        self.replay_keys = stream_keys(seeds, Purpose.REPLAY)
        self.may_pause = column(settings, "pause_at_full_marks", torch.bool)
        self.paused = torch.zeros(len(seeds), dtype=torch.bool)

    def between_chunks(self, steps: int, active: Tensor) -> None:
        if self.may_pause.any():
            self.paused.copy_(self.may_pause & self.memory.at_full_marks())

    def learn(self, now: TimeStep, active: Tensor) -> None:
        self.launch(
            "replay",
            self.memory.features,
            self.memory.transitions,
            self.memory.oldest,
            self.memory.total,
            active,
            now.continuing,
            self.paused,
            self.alpha,
            self.normalized,
            self.replay_keys,
            self.weights,
            self.td_error,
            self.batch_size,
        )
