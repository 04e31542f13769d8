"""A population's Gymnasium environments, as one task.

Their state is not ours to save. Instead each episode has a seed of its own, and a checkpoint
holds the actions of the episode in progress, which `restore` plays again.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rc_rl import global_generators
from rc_rl.config.run import CHUNK
from rc_rl.envs.base import Environment, Interface, TaskSpec, TimeStep
from rc_rl.envs.gym.inspection import Inspection, inspect
from rc_rl.envs.gym.making import GymnasiumSettings, close, make, plain_torch
from rc_rl.envs.gym.spaces import Observations, as_number, their_action
from rc_rl.errors import one_line
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys


class Player:
    """One agent's environment. Episode n has the seed (key, n)."""

    def __init__(self, settings: GymnasiumSettings, key: int, **options: Any) -> None:
        self.key, self.facts = key % 2**64, inspect(settings)
        self.begun, self.seed = 0, self.key % 2**32
        self.actions: list[Any] = []  # of the episode in progress
        self._seed_globals()
        self.env = make(settings, **options)
        self.action_space = self.env.action_space
        self.flatten = Observations(self.env.observation_space).flatten

    def _seed_globals(self) -> None:
        """Agents share those generators, so each step seeds them anew."""
        if self.facts.uses_global_generators:
            global_generators.seed_all(self.seed + 7919 * len(self.actions))

    def begin(self) -> np.ndarray:
        self.seed = int(np.random.SeedSequence([self.key, self.begun]).generate_state(1)[0])
        self.begun, self.actions = self.begun + 1, []
        self._seed_globals()
        return self.flatten(self.env.reset(seed=self.seed)[0])

    def move(self, action: Any) -> tuple[np.ndarray, float, bool, bool]:
        """The observation, the reward, whether the task has ended, and whether the episode has."""
        self.actions.append(action)
        self._seed_globals()
        seen, reward, terminated, truncated, _ = self.env.step(
            their_action(self.action_space, action)
        )
        last = terminated or truncated or len(self.actions) >= self.facts.spec.max_steps
        return self.flatten(seen), as_number(reward), bool(terminated), bool(last)

    def play_again(self, actions: Sequence[Any], observation: np.ndarray) -> bool:
        """Whether the latest episode's seed and `actions` lead back to `observation`."""
        self.begun -= 1
        seen = self.begin()
        for action in actions:
            seen, _, _, last = self.move(action)
            if last:
                return False
        return np.array_equal(np.float32(seen), np.float32(observation), equal_nan=True)


class GymnasiumTask(Environment):
    """An environment that raises gives its agent a reward of NaN, which fails that agent alone."""

    Settings: ClassVar[type[Any]] = GymnasiumSettings
    on_device = False
    maker = "Gymnasium's"

    def __init__(
        self, settings: Sequence[GymnasiumSettings], seeds: Sequence[int], render: bool = False
    ) -> None:
        super().__init__(settings, seeds)
        self.facts: Inspection = inspect(settings[0])
        options = {"render_mode": "rgb_array"} if render else {}
        keys = stream_keys(seeds, Purpose.ENVIRONMENT).tolist()
        # An environment's own tensors must not follow ours to a GPU.
        with torch.device("cpu"), self._users_code():
            self.players = [
                Player(own, key, **options) for own, key in zip(settings, keys, strict=True)
            ]
        self.failures = [""] * len(seeds)
        self.observation = torch.zeros(len(seeds), len(self.facts.spec.names), dtype=torch.float64)
        self._interrupted = [False] * len(seeds)

    @classmethod
    def describe(cls, settings: GymnasiumSettings) -> TaskSpec:
        return inspect(settings).spec

    @classmethod
    def identity(cls, settings: GymnasiumSettings) -> str:
        return inspect(settings).identity

    @classmethod
    def bytes_per_agent(cls, settings: GymnasiumSettings) -> int:
        return 2**17 + 16 * cls.describe(settings).max_steps  # the first is a guess at its objects

    @classmethod
    def for_evaluation(
        cls, settings: Sequence[Any], seeds: Sequence[int], render: bool
    ) -> Environment:
        return cls(settings, seeds, render)

    @classmethod
    def interface(cls, settings: GymnasiumSettings) -> Interface:
        return inspect(settings).interface

    @contextmanager
    def _users_code(self) -> Iterator[None]:
        borrows = self.facts.uses_global_generators
        with (
            plain_torch(self.facts.dtype),
            global_generators.borrowed() if borrows else nullcontext(),
        ):
            yield

    def draw(self, step: Tensor) -> Tensor:
        return step.expand(CHUNK)  # unused: the environments have generators of their own

    def step(self, action: Tensor, active: Tensor, draw: Tensor) -> TimeStep:
        agents = len(self.players)
        seen, reward = np.zeros(self.observation.shape), np.zeros(agents)
        terminated, last = np.zeros(agents, bool), np.ones(agents, bool)
        moves = zip(action.tolist(), active.tolist(), self.last.tolist(), strict=True)
        with self._users_code():
            for b, (own_action, playing, beginning) in enumerate(moves):
                try:
                    if playing and beginning:
                        seen[b], last[b] = self.players[b].begin(), False
                    elif playing:
                        seen[b], reward[b], terminated[b], last[b] = self.players[b].move(
                            own_action
                        )
                except (Exception, SystemExit) as error:
                    self.failures[b], reward[b] = f"its task raised {one_line(error)}", math.nan

        continuing = ~self.last
        self.time.add_(1).mul_(continuing)
        self.last.copy_(torch.from_numpy(last))
        self.observation.copy_(torch.from_numpy(seen))
        return TimeStep(
            observation=self.observation,
            reward=torch.from_numpy(reward).to(action.device, torch.float32),
            time=self.time,
            continuing=continuing,
            terminated=torch.from_numpy(terminated).to(action.device),
            last=self.last,
        )

    def failure_of(self, agent: int) -> str | None:
        return self.failures[agent] or None

    def checkpoint(self) -> dict[str, Any]:
        idle = self.facts.spec.action_space.idle(1)
        taken = [
            torch.tensor(player.actions, dtype=idle.dtype).view(-1, *idle.shape[1:])
            for player in self.players
        ]
        return super().checkpoint() | {
            "begun": torch.tensor([player.begun for player in self.players]),
            "actions": pad_sequence(taken, batch_first=True),
            "failures": self.failures,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        self.failures[:] = saved.get("failures", self.failures)
        begun, seen = saved["begun"].tolist(), self.observation.cpu().numpy()
        progress = zip(self.players, self.time.tolist(), self.last.tolist(), strict=True)
        with self._users_code():
            for b, (player, time, ended) in enumerate(progress):
                player.begun, self._interrupted[b] = begun[b], not ended
                if not ended:
                    with suppress(Exception, SystemExit):  # the new episode will meet it again
                        actions = saved["actions"][b, :time].tolist()
                        self._interrupted[b] = not player.play_again(actions, seen[b])
        self.last.logical_or_(self.interrupted_episodes())

    def interrupted_episodes(self) -> Tensor:
        return torch.tensor(self._interrupted, device=self.last.device)

    def picture(self) -> tuple[np.ndarray, float] | None:
        env = self.players[0].env
        with self._users_code():
            frame = np.asarray(env.render())
        if frame.dtype != np.uint8 or frame.ndim != 3:
            return None
        return frame, env.metadata.get("render_fps") or 30

    def close(self) -> None:
        for player in self.players:
            close(player.env)
