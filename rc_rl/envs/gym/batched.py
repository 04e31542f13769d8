"""A population's Gymnasium environments, as one task."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rc_rl.config.run import CHUNK
from rc_rl.envs.base import WRAPPER, Environment, Interface, TaskSpec, TimeStep
from rc_rl.envs.gym.fork_trial import why_not_in_a_fork
from rc_rl.envs.gym.inspection import Inspection, inspect
from rc_rl.envs.gym.making import GymnasiumSettings, make, missing_code
from rc_rl.envs.gym.players import Moves, Players, UsersCode
from rc_rl.envs.gym.wrapper_statistics import write_statistics
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.kernels.taped import as_one_operation
from rc_rl.processes import Worker, even_shares

LEAST_SECONDS = 1e-4  # of work in each step for a process, which takes tens of microseconds to ask


class HostTask(Environment):
    """Gymnasium's environments, which run in Python. A subclass holds them, and moves them."""

    Settings: ClassVar[type[Any]] = GymnasiumSettings
    on_device = False
    maker = "Gymnasium's"

    def __init__(
        self, settings: Sequence[GymnasiumSettings], seeds: Sequence[int], render: bool = False
    ) -> None:
        super().__init__(settings, seeds)
        self.facts: Inspection = inspect(settings[0])
        self._settings, self._users_code = list(settings), UsersCode(self.facts.rules)
        self._keys = stream_keys(seeds, Purpose.ENVIRONMENT).tolist()
        self._options = {"render_mode": "rgb_array"} if render else {}
        self.failures = [""] * len(seeds)
        self.observation = torch.zeros(len(seeds), len(self.facts.spec.names), dtype=torch.float64)
        self._interrupted = [False] * len(seeds)

    @abstractmethod
    def _moves(self, action: Tensor, active: Tensor) -> list[tuple[int, Moves]]:
        """Take a step. Returns the outcome in parts, each with the number of its first row."""

    @abstractmethod
    def _first_environment(self) -> gymnasium.Env: ...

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
    def with_pictures(cls, settings: Sequence[Any], seeds: Sequence[int]) -> Environment:
        return cls(settings, seeds, render=True)

    @classmethod
    def interface(cls, settings: GymnasiumSettings) -> Interface:
        return inspect(settings).interface

    @classmethod
    def make_one(cls, settings: GymnasiumSettings, trained: Mapping[str, np.ndarray]) -> Any:
        own = {name: trained[name][0] for name in trained if name.startswith(WRAPPER)}
        write_statistics(env := make(settings), own, frozen=True)
        return env

    @classmethod
    def why_unplayable(cls, settings: GymnasiumSettings) -> str | None:
        return missing_code(settings)

    @classmethod
    def why_not_in_a_fork(cls, settings: GymnasiumSettings) -> str | None:
        return why_not_in_a_fork(settings, inspect(settings))

    def draw(self, step: Tensor) -> Tensor:
        return step.expand(CHUNK)  # unused: the environments have generators of their own

    def step(self, action: Tensor, active: Tensor, draw: Tensor) -> TimeStep:
        continuing = ~self.last
        self.time.add_(1).mul_(continuing)
        reward = torch.empty_like(self.last, dtype=torch.float32)
        terminated = torch.empty_like(self.last)
        unscaled = torch.empty_like(reward) if self.facts.scales_rewards else None
        width, allowed = self.facts.spec.action_space.width, None
        if self.facts.spec.has_masks:
            allowed = terminated.new_empty((len(reward), width))
        as_one_operation(self._move)(action, active, reward, terminated, unscaled, allowed)
        ends = continuing, terminated, self.last
        return TimeStep(self.observation, reward, self.time, *ends, unscaled, allowed)

    def _move(
        self,
        action: Tensor,
        active: Tensor,
        reward: Tensor,
        terminated: Tensor,
        *optional: Tensor | None,
    ) -> None:
        outputs = self.observation, reward, terminated, self.last, *optional
        for first, part in self._moves(action, active):
            for field, tensor in enumerate(outputs):
                if tensor is not None:
                    tensor[first : first + len(part.seen)] = torch.from_numpy(part[field])
            for row, cause in part.failures.items():
                self.failures[first + row] = cause

    def failure_of(self, agent: int) -> str | None:
        return self.failures[agent] or None

    def checkpoint(self) -> dict[str, Any]:
        return super().checkpoint() | {"failures": self.failures}

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        self.failures[:] = saved.get("failures", self.failures)

    def interrupted_episodes(self) -> Tensor:
        return torch.tensor(self._interrupted, device=self.last.device)

    def picture(self) -> tuple[np.ndarray, float] | None:
        env = self._first_environment()
        with self._users_code(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*render_mode")  # some tasks take it, and drop it
            frame = np.asarray(env.render())
        if frame.dtype != np.uint8 or frame.ndim != 3:
            return None
        return frame, env.metadata.get("render_fps") or 30


class GymnasiumTask(HostTask):
    """An environment for each row. One that raises gives a reward of NaN, which fails its agent."""

    def __init__(
        self, settings: Sequence[GymnasiumSettings], seeds: Sequence[int], render: bool = False
    ) -> None:
        super().__init__(settings, seeds, render)
        # Those of the first rows. Any others are in the `_remote` processes.
        self.players = Players(settings, self.facts.rules, self._keys, **self._options)
        self._remote: list[tuple[Worker, slice]] = []

    def use_cores(self, cores: int) -> None:
        rows = len(self._keys)
        is_stated = self._settings[0].processes is not None
        worth_it = rows if is_stated else rows * self.facts.step_seconds / LEAST_SECONDS
        own, *others = even_shares(rows, max(min(cores, rows, int(worth_it)), 1))
        self.players.close(own.stop)
        for share in others:
            build = partial(Players, self._settings[share], self.players.rules, self._keys[share])
            self._remote.append((Worker(build), share))

    def _of_each_share(self, method: str, *columns: Any) -> list[Any]:
        """The results of a method of `Players`, in the order of the rows."""
        for remote, share in self._remote:
            remote.ask(method, *(column[share] for column in columns))
        own = getattr(self.players, method)(*(c[: len(self.players.each)] for c in columns))
        return [own, *(remote.answer() for remote, _ in self._remote)]

    def _moves(self, action: Tensor, active: Tensor) -> list[tuple[int, Moves]]:
        parts = self._of_each_share("step", action.tolist(), active.tolist(), self.last.tolist())
        return list(zip([0, *(share.start for _, share in self._remote)], parts, strict=True))

    def statistics(self, copies: int) -> dict[str, np.ndarray]:
        rows = list(chain(*self._of_each_share("statistics", self.last.tolist())))[::copies]
        return {name: np.stack([row[name] for row in rows]) for name in self.facts.rules.statistics}

    def load_statistics(self, trained: Mapping[str, Any], frozen: bool) -> None:
        shapes, rows = self.facts.rules.statistics, len(self._keys)
        known = {name: np.asarray(trained[name]) for name in shapes.keys() & trained.keys()}
        known = {name: each for name, each in known.items() if each.shape[1:] == shapes[name]}
        values = [
            {n: each[b * len(each) // rows] for n, each in known.items()} for b in range(rows)
        ]
        self._of_each_share("load_statistics", values, [frozen] * rows)

    def checkpoint(self) -> dict[str, Any]:
        idle = self.facts.spec.action_space.idle(1)
        begun, actions = zip(*chain(*self._of_each_share("progress")), strict=True)
        taken = [torch.tensor(own, dtype=idle.dtype).view(-1, *idle.shape[1:]) for own in actions]
        return super().checkpoint() | {
            "begun": torch.tensor(begun),
            "actions": pad_sequence(taken, batch_first=True),
            **{name: torch.from_numpy(each) for name, each in self.statistics(1).items()},
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        self.load_statistics(saved, frozen=False)
        progress = zip(saved["actions"], self.time.tolist(), self.last.tolist(), strict=True)
        actions = [None if ended else own[:time].tolist() for own, time, ended in progress]
        columns = saved["begun"].tolist(), actions, self.observation.cpu().numpy()
        self._interrupted[:] = chain(*self._of_each_share("restore", *columns))
        self.last.logical_or_(self.interrupted_episodes())

    def _first_environment(self) -> gymnasium.Env:
        return self.players.each[0].env

    def close(self) -> None:
        self.players.close()
        while self._remote:
            self._remote.pop()[0].close()
