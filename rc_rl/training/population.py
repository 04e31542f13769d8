"""The step loop, for every agent and every task."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rc_rl.agents import LEARNERS
from rc_rl.config import Config
from rc_rl.config.schema import ACTOR_CRITICS, CHUNK, MAZE_ID
from rc_rl.envs import Environment, describe, environment_class
from rc_rl.errors import UserError
from rc_rl.state import Stateful


def bytes_per_agent(config: Config) -> int:
    """One agent's memory, or a UserError if `config` cannot be trained."""
    if config.agent.learner in ACTOR_CRITICS and config.env.id != MAZE_ID:
        raise UserError(
            f"agent.learner={config.agent.learner} learns only the maze. Use experiment=maze, or "
            f"another learner for env.id={config.env.id}."
        )
    agent = LEARNERS[config.agent.learner].bytes_per_agent(config, describe(config.env))
    env = environment_class(config.env).bytes_per_agent(config.env)
    record, draws = 16 * config.episodes, 200 * CHUNK
    return agent + env + 2 * record + draws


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
        self.episode = torch.zeros(agents, dtype=torch.int64)  # episodes finished
        # A spare last column takes whatever the finished agents go on to do.
        self.returns = torch.zeros(agents, self.episodes + 1)
        self.td_errors = torch.zeros(agents, self.episodes + 1)
        self.lengths = torch.zeros(agents, self.episodes + 1, dtype=torch.int64)
        self.row_start = torch.arange(agents) * (self.episodes + 1)
        self.agent_steps = torch.zeros(agents, dtype=torch.int64)

    def step(self, env_draw: Tensor, agent_draw: Tensor) -> None:
        """Shapes are fixed, state changes in place, and the host is never asked."""
        now = self.env.step(self.action, env_draw)
        active = self.episode < self.episodes
        if self.greedy:
            self.action.copy_(self.agent.greedy(now, active))
        else:
            self.action.copy_(self.agent.step(now, self.episode, active, agent_draw))
        slot = self.row_start + self.episode
        self.returns.view(-1).index_add_(0, slot, now.reward)
        self.td_errors.view(-1).index_add_(0, slot, self.agent.td_error)
        self.lengths.view(-1).index_copy_(0, slot, now.time)
        self.agent_steps.add_(now.continuing & active)
        self.episode.add_(now.last & active)

    def run_chunk(self, step: Callable[[Tensor, Tensor], None]) -> None:
        """`CHUNK` steps, by `self.step` or a recording of it."""
        for draws in zip(self.env.draw(self.steps), self.agent.draw(self.steps), strict=True):
            step(*draws)
        self.steps.add_(CHUNK)

    def between_chunks(self) -> None:
        if not self.greedy:
            self.agent.between_chunks(int(self.steps), self.episode < self.episodes)

    def restore(self, state: dict[str, Tensor]) -> int:
        """Load a checkpoint. Returns how many episodes in progress must begin again."""
        self.load_state_dict(state)
        (lost,) = torch.where(self.env.restore())
        self.returns[lost, self.episode[lost]] = self.td_errors[lost, self.episode[lost]] = 0
        return len(lost)
