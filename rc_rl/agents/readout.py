"""What both Q-learners share: Q = W x, a replay memory and the ε-greedy choice."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents.base import OVERSHOOT, Experience, Learner, LearnerSettings, horizon
from rc_rl.agents.memory import ReplayMemory
from rc_rl.config import Quantity, per_agent, structural
from rc_rl.envs import TaskSpec
from rc_rl.errors import UserError
from rc_rl.state import column, constant

MAX_ACTIONS = 256


class ReadoutSettings(LearnerSettings):
    gamma: float = per_agent(
        0.995, "Discount γ.", within=(0, 1), quantity=Quantity("Discount", "γ")
    )
    memory_size: int = structural(
        2000,
        "Steps that the replay memory spans.",
        within=(2, 16_000_000),
        quantity=Quantity("Replay memory", unit="steps"),
    )
    memory_dtype: str = structural(
        "float16", "Storage of node states.", choices=("float16", "float32")
    )
    epsilon_start: float = per_agent(
        1.0, "ε in the first episode.", within=(0, 1), quantity=Quantity("First exploration", "ε_0")
    )
    epsilon_final: float = per_agent(
        0.01, "The limit of ε.", within=(0, 1), quantity=Quantity("Final exploration", "ε_final")
    )
    epsilon_rate: float = per_agent(
        0.1, "ε approaches its limit as exp(−rate · episode).", within=(0, 100)
    )


class ReadoutLearner(Learner):
    Settings: ClassVar[type[Any]] = ReadoutSettings
    draws_per_step = 2

    def __init__(
        self, settings: Sequence[Any], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.gamma = constant(column(settings, "gamma"))
        first = settings[0]
        sizes = len(seeds), first.memory_size, features
        masks = spec.action_space.width if spec.has_masks else 0
        self.memory = ReplayMemory(*sizes, first.memory_dtype, masks)
        self.weights = torch.zeros(len(seeds), spec.action_space.width, features)
        final = column(settings, "epsilon_final")
        span, rate = column(settings, "epsilon_start") - final, column(settings, "epsilon_rate")
        self.epsilon_schedule = constant(torch.stack([final, span, rate], 1))

    @classmethod
    def check(cls, settings: Any, spec: TaskSpec) -> None:
        super().check(settings, spec)
        if (actions := spec.action_space.width) > MAX_ACTIONS:
            raise UserError(
                f"agent.learner={settings.learner} takes at most {MAX_ACTIONS} actions, and this "
                f"task has {actions:,}. Reduce them in env.wrappers."
            )

    @classmethod
    def bytes_per_agent(cls, settings: Any, features: int, spec: TaskSpec) -> int:
        memory = ReplayMemory.bytes_per_agent(settings.memory_size, features, settings.memory_dtype)
        memory += spec.has_masks * settings.memory_size * spec.action_space.width
        return memory + 4 * (spec.action_space.width + 3) * features

    @classmethod
    def for_playing(cls, settings: Any) -> Any:
        return replace(settings, memory_size=2)

    @classmethod
    def schedules(cls, settings: Any, episodes: np.ndarray) -> dict[str, np.ndarray]:
        final, start = settings.epsilon_final, settings.epsilon_start
        return {"epsilon": final + (start - final) * np.exp(-settings.epsilon_rate * episodes)}

    @classmethod
    def left_off(cls, settings: Any, episodes: float) -> dict[str, Any]:
        return {"epsilon_start": float(cls.schedules(settings, np.array(episodes))["epsilon"])}

    @abstractmethod
    def learn(self, seen: Experience) -> None:
        """Called at every step, once the memory holds `seen`."""

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        self.memory.store(seen, self.gamma)
        self.learn(seen)
        values = seen.masked(self.outputs(seen.features))
        action = self._choose(values, seen, self.epsilon_schedule, draw[:, :2].contiguous())
        if (allowed := seen.now.allowed) is None:
            return action
        # A random action that is forbidden is drawn again, as a tie among the allowed ones.
        never = torch.zeros_like(self.epsilon_schedule)
        again = self._choose(allowed.float(), seen, never, draw[:, 1:].contiguous())
        return action.where(allowed.gather(1, action[:, None])[:, 0], again)

    def draw(self, step: Tensor) -> Tensor:
        return self.chunk_draws(self.keys, step, self.draws_per_step + self.memory.has_masks)

    def _choose(self, values: Tensor, seen: Experience, schedule: Tensor, draws: Tensor) -> Tensor:
        action = torch.empty_like(seen.action)
        self.launch("explore", values, seen.episode, schedule, draws, action)
        return action

    def greedy(self, seen: Experience) -> Tensor:
        return seen.masked(self.outputs(seen.features)).argmax(1)

    def exploring(self, seen: Experience, generator: torch.Generator) -> Tensor:
        draws = torch.rand(len(seen.features), 1 + self.weights.shape[1], generator=generator)
        random = seen.masked(draws[:, 1:]).argmax(1)
        return random.where(draws[:, 0] < self.epsilon_schedule[:, 0], self.greedy(seen))

    def outputs(self, features: Tensor) -> Tensor:
        return self.dot(self.weights, features)  # Eq. 3

    def policy(self) -> dict[str, Tensor]:
        return {"weights": self.weights}

    def diverged(self, largest_reward: Tensor) -> Tensor:
        """Also if the latest state's value is far beyond what the rewards allow."""
        value = self.outputs(self.memory.newest()).amax(1)
        allowed = OVERSHOOT * largest_reward * horizon(self.gamma)
        return super().diverged(largest_reward) | ~(value.abs() <= allowed)
