"""An actor-critic that learns a periodic maze's shortest path. docs/maze.md says why it works."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents.maze import ACTIONS, OBSERVATIONS, MazeAgent, clock_values
from rc_rl.config import Config
from rc_rl.config.schema import clock_slots
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.envs.maze.rules import MAX_STEPS
from rc_rl.state import column

PERIODS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48)
TIMES = MAX_STEPS + 1
CONTEXTS = OBSERVATIONS * (ACTIONS + 1)  # an observation, and the last action or none


def fixed_clocks(count: int) -> np.ndarray:
    """s and θ [2, slots] of Eq. 11: pairs of clocks a quarter turn apart, spread over `PERIODS`."""
    clock, pairs = np.arange(clock_slots(count)), max(math.ceil(count / 2), 1)
    place = (clock // 2 + 0.5) * len(PERIODS) / pairs - 0.5
    return np.stack([2 / np.interp(place, range(len(PERIODS)), PERIODS), clock % 2 * math.pi / 2])


def likeness(count: int, alpha: float, selectivity: float) -> Tensor:
    """K [TIMES, TIMES]: Eq. 1's radial basis, over the clocks. Without them all times are alike."""
    frequency, phase = fixed_clocks(count)[:, :count]
    clocks = clock_values(
        torch.from_numpy(frequency * math.pi * np.arange(TIMES)[:, None] + phase), alpha
    )
    distance = ((clocks[:, None] - clocks) ** 2).sum(2) / max(count, 1)
    return (-selectivity * distance).exp().float()


class ActorCritic(MazeAgent):
    """In context c at time t, the preferences are u = W[c] K[t] and the value P = P₀ + v[c]·K[t].

    With δ of Eq. 6, each earlier step s of the trial, weighted by a decaying trace z, learns

        W[c_s, a_s, s] += η δ z_s,     v[c_s, s] += η_critic δ z_s.

    P₀ is optimistic and the critic slow, so δ is negative until the goal is found. Only the action
    taken is updated, so that pushes down whatever was just tried, however sure the actor was.
    """

    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__(configs, seeds, spec)
        settings, agents = [config.agent for config in configs], len(seeds)
        self.eta_critic, self.trace_decay, self.optimism = (
            column(settings, name)[:, None] for name in ("eta_critic", "trace_decay", "optimism")
        )
        clocks = torch.tensor(np.array([fixed_clocks(each.clocks) for each in settings])).float()
        self.frequency, self.phase = clocks[:, 0].clone(), clocks[:, 1].clone()
        kinds = [(each.clocks, each.alpha, each.selectivity) for each in settings]
        number = {kind: n for n, kind in enumerate(dict.fromkeys(kinds))}
        self.likeness = torch.cat([likeness(*kind) for kind in number]).to(clocks.device)
        self.first_time = TIMES * torch.tensor([number[kind] for kind in kinds])
        self.first_context = CONTEXTS * torch.arange(agents)

        self.actor_weights = torch.zeros(agents, CONTEXTS, ACTIONS, TIMES)
        self.critic_weights = torch.zeros(agents, CONTEXTS, 1, TIMES)
        self.action = torch.zeros(agents, dtype=torch.int64)
        # For each time of this trial: its trace, and the flat index of each weight that it trains.
        self.trace = torch.zeros(agents, TIMES)
        self.critic_places = self.first_context[:, None] * TIMES + torch.arange(TIMES)
        self.actor_places = self.first_context[:, None] * ACTIONS * TIMES + torch.arange(TIMES)

    @classmethod
    def bytes_per_agent(cls, config: Config, spec: TaskSpec) -> int:
        return 4 * TIMES * ((CONTEXTS + 4) * (ACTIONS + 1) + TIMES)

    def step(self, now: TimeStep, episode: Tensor, active: Tensor, draw: Tensor) -> Tensor:
        context, times = self._situation(now)
        error = self.error(
            self._read(self.critic_weights, context, times) + self.optimism, now, active
        )
        for weights, places, rate in (
            (self.actor_weights, self.actor_places, self.eta),
            (self.critic_weights, self.critic_places, self.eta_critic),
        ):
            weights.view(-1).index_add_(0, places.view(-1), (self.trace * (error * rate)).view(-1))

        torch.add(
            self._read(self.critic_weights, context, times), self.optimism, out=self.prediction
        )
        self.action.copy_(
            self._read(self.actor_weights, context, times).add_(draw).argmax(1)
        )  # Eq. 2
        time = now.time[:, None]
        self.trace.mul_(self.trace_decay * now.continuing[:, None]).scatter_(1, time, 1.0)
        self.critic_places.scatter_(1, time, context[:, None] * TIMES + time)
        self.actor_places.scatter_(
            1, time, (context * ACTIONS + self.action)[:, None] * TIMES + time
        )
        return self.action

    def greedy(self, now: TimeStep, active: Tensor) -> Tensor:
        return self.action.copy_(self._read(self.actor_weights, *self._situation(now)).argmax(1))

    def _situation(self, now: TimeStep) -> tuple[Tensor, Tensor]:
        """The context [B], numbered across agents, and K[t] [B, TIMES]."""
        last_action = (self.action + 1) * now.continuing
        context = self.first_context + self.number(now) + last_action * OBSERVATIONS
        return context, self.likeness.index_select(0, self.first_time + now.time)

    def _read(self, weights: Tensor, context: Tensor, times: Tensor) -> Tensor:
        return self.dot(weights.flatten(0, 1).index_select(0, context), times)
