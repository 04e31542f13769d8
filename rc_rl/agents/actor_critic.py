"""An actor-critic that learns a periodic maze's shortest path. docs/maze.md says why it works."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents.base import Experience, LearnerSettings
from rc_rl.agents.maze import (
    ACTIONS,
    OBSERVATIONS,
    MazeLearner,
    clock_count,
    clock_slots,
    clock_values,
    shared_tables,
)
from rc_rl.config import Quantity, per_agent
from rc_rl.envs import TaskSpec
from rc_rl.envs.maze.rules import MAX_STEPS
from rc_rl.state import column, constant, large_zeros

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


class ActorCritic(MazeLearner):
    """In context c at time t, the preferences are u = W[c] K[t] and the value P = P₀ + v[c]·K[t].

    With δ of Eq. 6, each earlier step s of the trial, weighted by a decaying trace z, learns

        W[c_s, a_s, s] += η δ z_s,     v[c_s, s] += η_critic δ z_s.

    P₀ is optimistic and the critic slow, so δ is negative until the goal is found. Only the action
    taken is updated, so that pushes down whatever was just tried, however sure the actor was.
    """

    class Settings(LearnerSettings):
        clocks: int = clock_count(24)
        alpha: float = per_agent(
            1.0, "The clocks' sharpness α.", within=(0, 1e6), quantity=Quantity("Sharpness", "α")
        )
        gamma: float = per_agent(0.9, "Discount γ.", within=(0, 1))
        eta: float = per_agent(
            3.0,
            "The actor's learning rate η.",
            within=(0, 1e6),
            search="tag(log, interval(0.3, 10))",
            quantity=Quantity("Learning rate", "η"),
        )
        temperature: float = per_agent(
            1.0, "Gibbs temperature T.", within=(1e-6, 1e6), quantity=Quantity("Temperature", "T")
        )
        eta_critic: float = per_agent(
            0.01,
            "The critic's learning rate.",
            within=(0, 1e6),
            search="tag(log, interval(0.003, 0.1))",
            quantity=Quantity("Critic's rate", "η_c"),
        )
        trace_decay: float = per_agent(0.36, "Decay of the trace, per step.", within=(0, 1))
        optimism: float = per_agent(1.5, "The critic's first estimate.", within=(-100, 100))
        selectivity: float = per_agent(
            38.0, "How sharply the clocks tell times apart.", within=(0, 1e6)
        )

    def __init__(
        self, settings: Sequence[Settings], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        agents = len(seeds)
        self.eta_critic, self.trace_decay, self.optimism = (
            constant(column(settings, name)[:, None])
            for name in ("eta_critic", "trace_decay", "optimism")
        )
        clocks = torch.tensor(np.array([fixed_clocks(each.clocks) for each in settings])).float()
        self.frequency, self.phase = constant(clocks[:, 0].clone()), constant(clocks[:, 1].clone())
        kinds = [(each.clocks, each.alpha, each.selectivity) for each in settings]
        self.likeness, self.first_time = shared_tables(kinds, lambda kind: likeness(*kind))
        self.first_context = constant(CONTEXTS * torch.arange(agents))

        self.actor_weights = large_zeros((agents, CONTEXTS, ACTIONS, TIMES), "float32")
        self.critic_weights = large_zeros((agents, CONTEXTS, 1, TIMES), "float32")
        # For each time of this trial: its trace, and the flat index of each weight that it trains.
        self.trace = torch.zeros(agents, TIMES)
        self.critic_places = self.first_context[:, None] * TIMES + torch.arange(TIMES)
        self.actor_places = self.first_context[:, None] * ACTIONS * TIMES + torch.arange(TIMES)

    @classmethod
    def bytes_per_agent(cls, settings: Settings, features: int, spec: TaskSpec) -> int:
        return 4 * TIMES * ((CONTEXTS + 4) * (ACTIONS + 1) + TIMES)

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        context, times = self._situation(seen)
        error = self.error(self._read(self.critic_weights, context, times) + self.optimism, seen)
        for weights, places, rate in (
            (self.actor_weights, self.actor_places, self.eta),
            (self.critic_weights, self.critic_places, self.eta_critic),
        ):
            self.launch("traces", weights.view(-1), places, self.trace, error * rate)

        torch.add(
            self._read(self.critic_weights, context, times), self.optimism, out=self.prediction
        )
        action = self._read(self.actor_weights, context, times).add_(draw).argmax(1)  # Eq. 2
        time = seen.now.time[:, None]
        self.trace.mul_(self.trace_decay * seen.now.continuing[:, None]).scatter_(1, time, 1.0)
        self.critic_places.scatter_(1, time, context[:, None] * TIMES + time)
        self.actor_places.scatter_(1, time, (context * ACTIONS + action)[:, None] * TIMES + time)
        return action

    def greedy(self, seen: Experience) -> Tensor:
        return self._read(self.actor_weights, *self._situation(seen)).argmax(1)

    def _situation(self, seen: Experience) -> tuple[Tensor, Tensor]:
        """The context [B], numbered across agents, and K[t] [B, TIMES]."""
        last_action = (seen.action + 1) * seen.now.continuing
        context = self.first_context + self.view_number(seen) + last_action * OBSERVATIONS
        return context, self.likeness.index_select(0, self.first_time + seen.now.time)

    def _read(self, weights: Tensor, context: Tensor, times: Tensor) -> Tensor:
        return self.dot(weights.flatten(0, 1).index_select(0, context), times)
