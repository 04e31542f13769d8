"""Any Gymnasium environment with discrete actions, through the vector API.

Its state is not ours to save. Instead each episode has a seed of its own, and a checkpoint
holds the actions of the episode in progress, which `restore` plays again.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.config.schema import CHUNK
from rc_rl.envs import spaces
from rc_rl.envs.base import Environment, TaskSpec, TimeStep
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys


class SeededEpisodes(gymnasium.Wrapper):
    """Flat observations, actions from 0, and for episode n the seed (key, n)."""

    def __init__(self, config: EnvConfig, key: int, render_mode: str | None = None) -> None:
        super().__init__(gymnasium.wrappers.FlattenObservation(spaces.make(config, render_mode)))
        assert isinstance(self.env.action_space, gymnasium.spaces.Discrete)
        self.first_action = int(self.env.action_space.start)
        self.key, self.begun = key % 2**64, 0
        self.must_reset = True  # when the vector environment has not itself seen an episode end

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        own_seed = np.random.SeedSequence([self.key, self.begun]).generate_state(1)[0]
        self.begun, self.must_reset = self.begun + 1, False
        return self.env.reset(seed=int(own_seed))[0], {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self.must_reset:
            return self.reset()[0], 0.0, False, False, {}
        observation, reward, terminated, truncated, _ = self.env.step(
            self.first_action + int(action)
        )
        return observation, reward, terminated, truncated, {}


class GymnasiumTask(Environment):
    on_device = False

    def __init__(
        self,
        configs: Sequence[EnvConfig],
        seeds: Sequence[int],
        render_mode: str | None = None,
    ) -> None:
        super().__init__(configs, seeds)
        keys = stream_keys(seeds, Purpose.ENVIRONMENT).tolist()
        makers = [
            partial(SeededEpisodes, *each, render_mode) for each in zip(configs, keys, strict=True)
        ]
        with torch.device("cpu"):  # an environment's own tensors must not follow ours to a GPU
            self.vector = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.NEXT_STEP)
        limit = self.vector.envs[0].get_wrapper_attr("_max_episode_steps")
        self.begun = torch.zeros(len(seeds), dtype=torch.int64)
        self.actions = torch.zeros(len(seeds), limit + 1, dtype=torch.uint8)
        self.observation = torch.zeros(self.vector.observation_space.shape or ())

    @classmethod
    def describe(cls, config: EnvConfig) -> TaskSpec:
        return spaces.inspect(config.id, config.max_steps)

    @classmethod
    def bytes_per_agent(cls, config: EnvConfig) -> int:
        return 2**17 + cls.describe(config).max_steps  # a guess at the environment's own objects

    def draw(self, step: Tensor) -> Tensor:
        return step.expand(CHUNK)  # unused: the environments have generators of their own

    def step(self, action: Tensor, draw: Tensor) -> TimeStep:
        *arrays, _ = self.vector.step(action.cpu().numpy())
        observation, reward, terminated, truncated = (
            torch.as_tensor(array, device=action.device) for array in arrays
        )
        self.actions.scatter_(1, self.time[:, None], action[:, None].to(torch.uint8))
        continuing = ~self.last
        self.begun.add_(self.last)
        self.time.add_(1).mul_(continuing)
        self.last.copy_(terminated | truncated)
        self.observation.copy_(observation)
        return TimeStep(
            self.observation, reward.float(), self.time, continuing, terminated, self.last
        )

    def restore(self) -> Tensor:
        lost = torch.zeros_like(self.last)
        for b, env in enumerate(self.vector.envs):
            assert isinstance(env, SeededEpisodes)
            lost[b] = not self.last[b] and not self._play_again(b, env)
            env.begun, env.must_reset = int(self.begun[b]), bool(self.last[b] | lost[b])
        self.last.logical_or_(lost)
        return lost

    def _play_again(self, b: int, env: SeededEpisodes) -> bool:
        """Whether the episode's seed and actions lead back to the saved observation."""
        env.begun = int(self.begun[b]) - 1
        observation, _ = env.reset()
        for action in self.actions[b, : int(self.time[b])].tolist():
            observation, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                return False
        return np.array_equal(observation.astype(np.float32), self.observation[b].cpu().numpy())

    def close(self) -> None:
        self.vector.close()
