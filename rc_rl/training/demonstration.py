"""A student's first steps, which the teacher plays alone.

No action then waits for the reservoir. So the steps are kept, and a bench gets them in one call.
"""

from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from rc_rl.agents import Experience
from rc_rl.config.run import CHUNK
from rc_rl.controllers import Controllers
from rc_rl.envs import TimeStep
from rc_rl.pipeline import Config
from rc_rl.state import Stateful


class Demonstration(Stateful):
    """Each table is [rows, steps, …]. `taken` counts the steps, and passes them once it is over."""

    def __init__(self, config: Config, idle: Tensor) -> None:
        super().__init__()
        self.length, spec = demonstration_steps(config), config.spec
        shape = len(idle), self.length
        self.taken = torch.full((1,), int(not self.length))
        self.observation = torch.zeros(*shape, len(spec.names), dtype=spec.dtype)
        self.reward, self.time = torch.zeros(shape), torch.zeros(shape, dtype=torch.int64)
        self.terminated, self.last, self.active = (
            torch.zeros(shape, dtype=torch.bool) for _ in range(3)
        )
        self.allowed = torch.ones(*shape, spec.action_space.width, dtype=torch.bool)
        self.inputs = torch.zeros(*shape, len(config.input_names))
        self.advice = idle[:, None].repeat_interleave(self.length, 1)
        self.action = self.advice.clone()
        self._has_masks = spec.has_masks

    @property
    def is_over(self) -> bool:
        return int(self.taken) > self.length

    def add(self, seen: Experience, action: Tensor) -> None:
        now = seen.now._asdict() | {"reward": seen.now.earned}
        step = {
            name: now[name]
            for name in ("observation", "reward", "time", "terminated", "last", "allowed")
        }
        step |= {
            "active": seen.active,
            "inputs": seen.inputs,
            "advice": seen.advice,
            "action": action,
        }
        for name, values in step.items():
            if values is not None:
                getattr(self, name)[:, int(self.taken)] = values
        self.taken += 1

    def show_if_complete(self, students: Controllers, have_finished: bool) -> None:
        """Play it through the `students`' reservoirs, and let them learn from it."""
        if self.is_over or not (have_finished or int(self.taken) == self.length):
            return
        tables = {
            name: each.transpose(0, 1).contiguous()
            for name, each in self.named_buffers()
            if each.dim() > 1
        }
        times, active = tables["time"], tables["active"]
        allowed = tables["allowed"] if self._has_masks else None
        ends = tables["terminated"], tables["last"]
        now = TimeStep(
            tables["observation"], tables["reward"], times, times > 0, *ends, None, allowed
        )
        states = students.reservoir.play_episodes(tables["inputs"], active, now.continuing)
        students.note_steps(now, tables["action"])
        learn_from(students, now, states, tables["advice"], active)
        self.taken.fill_(self.length + 1)


def demonstration_steps(config: Config) -> int:
    learner: Any = config.learner.component
    return learner.demonstration_steps(config.learner.settings, config.planned_steps)


def demonstration_bytes(config: Config) -> int:
    """Return what one agent's takes, while it is shown."""
    numbers = 4 * len(config.spec.names) + 2 * len(config.input_names) + 2 * config.nodes
    return (
        config.copies
        * demonstration_steps(config)
        * (4 * numbers + 40 * config.spec.action_space.width)
    )


def learn_from(
    students: Controllers, now: TimeStep, states: Tensor, advice: Tensor, counted: Tensor
) -> None:
    """Give them steps that have already been played. Each tensor is [T, rows, …]."""
    learner, features = students.learner, students.feature_rows
    draw = learner.draw(now.time.new_zeros(1))[0]  # their actions are not played
    for t in range(len(states)):
        features[:, : states.shape[2]] = states[t]
        then = now.each(itemgetter(t))
        learner.step(
            Experience(features, advice[t], then, then.time, counted[t], advice=advice[t]), draw
        )
        if (t + 1) % CHUNK == 0 or t + 1 == len(states):
            unspent = features.new_zeros(students.agents, dtype=torch.float64)
            learner.between_chunks(t + 1, unspent == 0, unspent)
