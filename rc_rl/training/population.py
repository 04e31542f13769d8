"""The step loop, for every task, reservoir and learner."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rc_rl.agents import Experience
from rc_rl.config.keys import prefixed, under
from rc_rl.config.run import CHUNK
from rc_rl.envs import Environment
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher
from rc_rl.kernels.record import BAD_INPUT
from rc_rl.pipeline import Config
from rc_rl.state import Stateful
from rc_rl.training.record import Record


def bytes_per_agent(config: Config) -> int:
    return config.bytes_per_agent() + Record.bytes_per_agent(config.run.episodes)


class Population(Stateful):
    """Agents and their tasks, in lockstep by step, each in its own episode.

    `task` replaces the configs' own. Unless `learning`, the agents play their best actions.
    """

    def __init__(
        self,
        configs: Sequence[Config],
        seeds: Sequence[int],
        task: Environment | None = None,
        learning: bool = True,
    ) -> None:
        super().__init__()
        first = configs[0]
        self.episodes, self.learning = first.run.episodes, learning
        self.action_space = first.spec.action_space
        self.input_names, self.features = first.input_names, first.features
        self.task = task or first.task.component([c.task.settings for c in configs], seeds)
        self.inputs = first.inputs.component(
            [c.inputs.settings for c in configs], seeds, [c.spec for c in configs]
        )
        self.reservoir = first.reservoir.component(
            seeds, first.input_names, configs=[c.reservoir.settings for c in configs]
        )
        self.learner = first.learner.component(
            [c.learner.settings for c in configs], seeds, first.features, first.spec
        )
        self.record = Record(len(seeds), self.episodes)
        self.replayable = self.task.on_device and first.run.backend != "reference"
        self.steps = torch.zeros(1, dtype=torch.int64)
        self.action = self.action_space.idle(len(seeds))
        self.use_launcher(Launcher(first.run.backend))

    def step(
        self, task_draw: Tensor, input_draw: Tensor, learner_draw: Tensor
    ) -> tuple[Tensor, Experience]:
        """Shapes are fixed, state changes in place, and the host is never asked.

        Returns the reservoir's inputs and what the learner saw, for whoever watches.
        """
        active = self.record.active
        now = self.task.step(self.action, active, task_draw)
        inputs = self.inputs.step(now, self.action, input_draw)
        states = self.reservoir.step(inputs, active, now.continuing)
        seen = Experience(self._features(states), self.action, now, self.record.episode, active)
        if self.learning:
            self.action.copy_(self.learner.step(seen, learner_draw))
        else:
            self.action.copy_(self.learner.greedy(seen))
        self.record.enter(now, inputs, self.learner.td_error)
        return inputs, seen

    def _features(self, states: Tensor) -> Tensor:
        """The node states as the kernels need them, with the learner's constant if it has one."""
        shape = (len(self.action), self.reservoir.nodes)
        if states.shape != shape:
            raise UserError(
                f"{type(self.reservoir).__name__}.step gives the shape {tuple(states.shape)}; it "
                f"needs {shape}: a row for each agent, and a column for each node."
            )
        if self.features > self.reservoir.nodes:
            states = torch.constant_pad_nd(states, (0, 1), 1.0)
        return states.float().contiguous()

    def next_draws(self) -> list[Tensor]:
        """The arguments of the next `CHUNK` calls of `step`, each stacked as [CHUNK, ...]."""
        draws = [part.draw(self.steps) for part in (self.task, self.inputs, self.learner)]
        self.steps.add_(CHUNK)
        return draws

    def run_chunk(self) -> None:
        for draws in zip(*self.next_draws(), strict=True):
            self.step(*draws)

    def between_chunks(self) -> None:
        if self.learning:
            self.learner.between_chunks(int(self.steps), self.record.active)

    def policy(self) -> dict[str, Tensor]:
        """Views of the buffers, each [B, ...], that fix the trained behaviour."""
        policy = self.learner.policy()
        for title, part in ("inputs", self.inputs), ("reservoir", self.reservoir):
            own = part.policy().items()
            policy = policy | {f"{title}.{k}" if k in policy else k: v for k, v in own}
        return policy

    def failures(self) -> list[str]:
        """Why each agent has failed, or an empty text."""
        causes = [""] * len(self.action)
        for b in self.record.fault.nonzero().flatten().tolist():
            fault, episode = int(self.record.fault[b]), int(self.record.episode[b]) + 1
            what = "the reward"
            if fault >= BAD_INPUT:
                what = f"the observation {self.input_names[fault - BAD_INPUT]}"
            cause = self.task.failure_of(b) or f"{what} was not finite"
            causes[b] = f"{cause} in episode {episode}"
        return causes

    def _components(self) -> dict[str, Stateful]:
        names = ("task", "inputs", "reservoir", "learner", "record")
        return {f"{name}.": getattr(self, name) for name in names}

    def checkpoint(self) -> dict[str, Any]:
        state: dict[str, Any] = {"steps": self.steps, "action": self.action}
        for prefix, component in self._components().items():
            state |= prefixed(prefix, component.checkpoint())
        return state

    def restore(self, saved: Mapping[str, Any]) -> None:
        for prefix, component in self._components().items():
            component.restore(under(prefix, saved))
        self.steps.copy_(saved["steps"])
        self.action.copy_(saved["action"])
        self.record.restart_episode(self.task.interrupted_episodes())
