"""What both reservoir learners share: Q = W x, a replay memory and the ε-greedy choice."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents.base import Agent
from rc_rl.agents.features import Features
from rc_rl.agents.memory import ReplayMemory
from rc_rl.config import Config
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.state import column


class ReadoutAgent(Agent):
    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__(configs, seeds, spec)
        settings = [config.agent for config in configs]
        self.features = Features(configs, seeds, spec)
        self.memory = ReplayMemory(configs, self.features.size)
        self.weights = torch.zeros(len(seeds), spec.actions, self.features.size)
        self.action = torch.zeros(len(seeds), dtype=torch.int64)
        final = column(settings, "epsilon_final")
        span, rate = column(settings, "epsilon_start") - final, column(settings, "epsilon_rate")
        self.epsilon_schedule = torch.stack([final, span, rate], 1)

    @classmethod
    def bytes_per_agent(cls, config: Config, spec: TaskSpec) -> int:
        size = Features.count(config, spec)
        memory = ReplayMemory.bytes_per_agent(config.agent, size)
        return memory + Features.bytes_per_agent(config, spec) + 4 * spec.actions * size

    @classmethod
    def schedules(cls, config: Config, episodes: np.ndarray) -> dict[str, np.ndarray]:
        final, start = config.agent.epsilon_final, config.agent.epsilon_start
        return {"epsilon": final + (start - final) * np.exp(-config.agent.epsilon_rate * episodes)}

    @abstractmethod
    def learn(self, now: TimeStep, active: Tensor) -> None:
        """Called at every step, once the memory holds `now`."""

    def draw(self, step: Tensor) -> Tensor:
        return self.chunk_draws(self.keys, step, 2)

    def step(self, now: TimeStep, episode: Tensor, active: Tensor, draw: Tensor) -> Tensor:
        x = self.features.step(now, active)
        self.memory.store(x, self.action, now, active)
        self.learn(now, active)
        values = self.dot(self.weights, x)  # Eq. 3
        self.launch("explore", values, episode, self.epsilon_schedule, draw, self.action)
        return self.action

    def greedy(self, now: TimeStep, active: Tensor) -> Tensor:
        return self.q_values(now, active).argmax(1)

    def q_values(self, now: TimeStep, active: Tensor) -> Tensor:
        """Feed `now` to the reservoir, and read out Eq. 3: [B, actions]."""
        return self.dot(self.weights, self.features.step(now, active))

    def policy(self) -> dict[str, Tensor]:
        return {"weights": self.weights, **self.features.policy()}
