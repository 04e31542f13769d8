"""The step loop, for every agent and every task."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rc_rl.agents import LEARNERS
from rc_rl.config import Config
from rc_rl.config.schema import ACTOR_CRITICS, CHUNK, MAZE_ID
from rc_rl.envs import Environment, describe, environment_class
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher
from rc_rl.state import Stateful
from rc_rl.training.record import Record


def bytes_per_agent(config: Config) -> int:
    """One agent's memory, or a UserError if `config` cannot be trained."""
    if config.agent.learner in ACTOR_CRITICS and config.env.id != MAZE_ID:
        raise UserError(
            f"agent.learner={config.agent.learner} learns only the maze. Use experiment=maze, or "
            f"another learner for env.id={config.env.id}."
        )
    agent = LEARNERS[config.agent.learner].bytes_per_agent(config, describe(config.env))
    env = environment_class(config.env).bytes_per_agent(config.env)
    draws = 200 * CHUNK
    return agent + env + Record.bytes_per_agent(config.episodes) + draws


class Population(Stateful):
    """Agents and their tasks, in lockstep by step, each in its own episode.

    With `greedy`, the agents play their best action and do not learn.
    """

    def __init__(
        self,
        configs: Sequence[Config],
        seeds: Sequence[int],
        env: Environment | None = None,
        greedy: bool = False,
    ) -> None:
        super().__init__()
        first, agents = configs[0], len(seeds)
        self.episodes, self.greedy = first.episodes, greedy
        self.env = env or environment_class(first.env)([config.env for config in configs], seeds)
        self.agent = LEARNERS[first.agent.learner](configs, seeds, describe(first.env))
        self.replayable = self.env.on_device and first.backend != "reference"
        self.steps = torch.zeros(1, dtype=torch.int64)
        self.action = torch.zeros(agents, dtype=torch.int64)
        self.record = Record(agents, self.episodes)
        self.use(Launcher(first.backend))

    def step(self, env_draw: Tensor, agent_draw: Tensor) -> None:
        """Shapes are fixed, state changes in place, and the host is never asked."""
        now, record = self.env.step(self.action, env_draw), self.record
        if self.greedy:
            self.action.copy_(self.agent.greedy(now, record.active))
        else:
            self.action.copy_(self.agent.step(now, record.episode, record.active, agent_draw))
        record.enter(now, now.observation, self.agent.td_error)

    def run_chunk(self, step: Callable[[Tensor, Tensor], None]) -> None:
        """`CHUNK` steps, by `self.step` or a recording of it."""
        for draws in zip(self.env.draw(self.steps), self.agent.draw(self.steps), strict=True):
            step(*draws)
        self.steps.add_(CHUNK)

    def between_chunks(self) -> None:
        if not self.greedy:
            self.agent.between_chunks(int(self.steps), self.record.active)

    def restore(self, state: dict[str, Tensor]) -> int:
        """Load a checkpoint. Returns how many episodes in progress must begin again."""
        self.load_state_dict(state, strict=False)
        lost = self.env.restore()
        self.record.restart_episode(lost)
        return int(lost.sum())
