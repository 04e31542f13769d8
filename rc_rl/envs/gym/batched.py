"""A population's Gymnasium environments, as one task."""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, ClassVar

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rc_rl.config.run import CHUNK
from rc_rl.envs.base import Environment, Interface, TaskSpec, TimeStep
from rc_rl.envs.gym.inspection import Inspection, inspect
from rc_rl.envs.gym.making import GymnasiumSettings
from rc_rl.envs.gym.players import TRIAL_STEPS, Players, Rules, trial
from rc_rl.envs.gym.remote import RemotePlayers
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform
from rc_rl.kernels.taped import as_one_operation
from rc_rl.output import note

# A process takes seconds to start, and tens of microseconds to ask. Each must get this much work:
LEAST_SECONDS, LEAST_SECONDS_PER_STEP = 8, 2e-4
PROCESS_BYTES = 2**30  # of free memory for each; it takes about a third of that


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
        self._settings = list(settings)
        self._keys = stream_keys(seeds, Purpose.ENVIRONMENT).tolist()
        rules = Rules(
            self.facts.spec.max_steps, self.facts.dtype, self.facts.uses_global_generators
        )
        options = {"render_mode": "rgb_array"} if render else {}
        self.players = Players(settings, rules, self._keys, **options)  # the first rows
        self._remote: list[tuple[RemotePlayers, slice]] = []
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

    def use_cores(self, cores: int, steps: float) -> None:
        """Move rows to other processes, if those show in a trial that they have the same task."""
        rows, seconds = len(self._keys), self.facts.step_seconds
        worth_it = min(steps / LEAST_SECONDS, rows / LEAST_SECONDS_PER_STEP) * seconds
        room = 1 + psutil.virtual_memory().available // PROCESS_BYTES
        count = min(self._settings[0].processes or min(cores, int(worth_it), room), rows)
        if count < 2:
            return
        shares = [slice(*ends) for ends in pairwise(n * rows // count for n in range(count + 1))]
        space, rules = self.facts.spec.action_space, self.players.rules
        with torch.device("cpu"):
            draws = uniform(torch.tensor(0), torch.arange(TRIAL_STEPS * space.width))
            actions = space.at_random(draws.view(TRIAL_STEPS, -1)).tolist()
        try:
            for share in shares[1:]:
                self._remote.append((remote := RemotePlayers(), share))
                remote.begin(self._settings[share], rules, self._keys[share], actions)
            own = trial(self._settings[0], rules, actions)
            answers = {remote.answer() for remote, _ in self._remote} - {own}
        except Exception as error:  # such as a class that cannot be pickled
            answers = {str(error)}
        if not answers:
            self.players.close(shares[0].stop)
            return
        cause = next((each for each in answers if isinstance(each, str)), "it plays otherwise")
        note(f"The task stays on one core. In a new process: {cause[:200]}.")
        self._close_remote()

    def _of_each_share(self, method: str, *columns: Any) -> list[Any]:
        """The results of a method of `Players`, in the order of the rows."""
        for remote, share in self._remote:
            remote.ask(method, *(column[share] for column in columns))
        own = getattr(self.players, method)(*(c[: len(self.players.each)] for c in columns))
        return [own, *(remote.answer() for remote, _ in self._remote)]

    def draw(self, step: Tensor) -> Tensor:
        return step.expand(CHUNK)  # unused: the environments have generators of their own

    def step(self, action: Tensor, active: Tensor, draw: Tensor) -> TimeStep:
        continuing = ~self.last
        self.time.add_(1).mul_(continuing)
        reward = torch.empty_like(self.last, dtype=torch.float32)
        terminated = torch.empty_like(self.last)
        as_one_operation(self._move)(action, active, reward, terminated)
        return TimeStep(self.observation, reward, self.time, continuing, terminated, self.last)

    def _move(self, action: Tensor, active: Tensor, reward: Tensor, terminated: Tensor) -> None:
        parts = self._of_each_share("step", action.tolist(), active.tolist(), self.last.tolist())
        firsts = [0, *(share.start for _, share in self._remote)]
        for first, part in zip(firsts, parts, strict=True):
            for field, tensor in enumerate((self.observation, reward, terminated, self.last)):
                tensor[first : first + len(part.seen)] = torch.from_numpy(part[field])
            for row, cause in part.failures.items():
                self.failures[first + row] = cause

    def failure_of(self, agent: int) -> str | None:
        return self.failures[agent] or None

    def checkpoint(self) -> dict[str, Any]:
        idle = self.facts.spec.action_space.idle(1)
        begun, actions = zip(*chain(*self._of_each_share("progress")), strict=True)
        taken = [torch.tensor(own, dtype=idle.dtype).view(-1, *idle.shape[1:]) for own in actions]
        return super().checkpoint() | {
            "begun": torch.tensor(begun),
            "actions": pad_sequence(taken, batch_first=True),
            "failures": self.failures,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        self.failures[:] = saved.get("failures", self.failures)
        progress = zip(saved["actions"], self.time.tolist(), self.last.tolist(), strict=True)
        actions = [None if ended else own[:time].tolist() for own, time, ended in progress]
        columns = saved["begun"].tolist(), actions, self.observation.cpu().numpy()
        self._interrupted[:] = chain(*self._of_each_share("restore", *columns))
        self.last.logical_or_(self.interrupted_episodes())

    def interrupted_episodes(self) -> Tensor:
        return torch.tensor(self._interrupted, device=self.last.device)

    def picture(self) -> tuple[np.ndarray, float] | None:
        return self.players.picture()

    def _close_remote(self) -> None:
        while self._remote:
            self._remote.pop()[0].close()

    def close(self) -> None:
        self.players.close()
        self._close_remote()
