"""The step loop, for every agent and every task."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents import LEARNERS
from rc_rl.config import Config
from rc_rl.config.schema import ACTOR_CRITICS, MAZE_ID
from rc_rl.envs import Environment, describe, environment_class
from rc_rl.errors import UserError
from rc_rl.state import Stateful

CHUNK = 50  # steps between looks from the host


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
        self.steps = torch.zeros((), dtype=torch.int64)
        self.action = torch.zeros(agents, dtype=torch.int64)
        self.episode = torch.zeros(agents, dtype=torch.int64)  # episodes finished
        # A spare last column takes whatever the finished agents go on to do.
        self.returns = torch.zeros(agents, self.episodes + 1)
        self.td_errors = torch.zeros(agents, self.episodes + 1)
        self.lengths = torch.zeros(agents, self.episodes + 1, dtype=torch.int64)
        self.row_start = torch.arange(agents) * (self.episodes + 1)
        self.agent_steps = torch.zeros(agents, dtype=torch.int64)

    def run_chunk(self) -> None:
        """`CHUNK` steps. Shapes are fixed, state changes in place, and the host is never asked."""
        env, agent, episode, action = self.env, self.agent, self.episode, self.action
        returns, lengths, td_errors = (
            t.view(-1) for t in (self.returns, self.lengths, self.td_errors)
        )
        steps = self.steps + torch.arange(CHUNK, device=action.device)
        real = []
        for env_draw, agent_draw in zip(env.draw(steps), agent.draw(steps), strict=True):
            now = env.step(action, env_draw)
            active = episode < self.episodes
            if self.greedy:
                action = agent.greedy(now, active)
            else:
                action = agent.step(now, episode, active, agent_draw)
            slot = self.row_start + episode
            returns.index_add_(0, slot, now.reward)
            td_errors.index_add_(0, slot, agent.td_error)
            lengths.index_copy_(0, slot, now.time)
            episode.add_(now.last & active)
            real += [active, now.continuing]
        self.agent_steps.add_(torch.stack(real).view(CHUNK, 2, -1).all(1).sum(0))
        self.action.copy_(action)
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
