"""One trained agent, for a loop of the user's own."""

import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rc_rl.agents import Experience
from rc_rl.controllers import Controllers
from rc_rl.envs import TimeStep
from rc_rl.envs.gym.action_masks import read_mask
from rc_rl.errors import UserError, one_line
from rc_rl.output import note
from rc_rl.pipeline import Config
from rc_rl.results.trained import on_the_cpu


class TrainedAgent:
    """`agent(observation)` gives the best known action, on the CPU and with no learning.

    Both are in the form of the task's own environment, hidden observations included. Call
    `reset()` before each episode. The reservoir keeps its noise, but none is added to what the
    caller observes. If it plays on a bench, `close()` releases that.
    """

    def __init__(
        self, config: Config, seed: int, policy: Mapping[str, np.ndarray], recordings: Path
    ) -> None:
        self._made_from = config, seed, policy, recordings
        config = config.for_playing({"reservoir.reset": True, "env.observation_noise": 0})
        self._spec, self._has_warned = config.spec, False
        self._task = task = config.task.component.evaluated_as(config.task.settings)
        self._interface = task.component.interface(task.settings)
        with on_the_cpu():
            self._controller = Controllers([config], [seed])
            self._controller.load_policy(policy)
        self._controller.reservoir.record_into(recordings)
        self.close = weakref.finalize(self, self._controller.reservoir.close)
        self.reset()

    def make_env(self) -> Any:
        """Return its Gymnasium environment, with the wrappers and their trained statistics."""
        return self._task.component.make_one(self._task.settings, self._made_from[2])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built anew, and goes on from the same step. It opens a bench for itself."""
        config = self._made_from[0]
        files = {file: Path(file).read_bytes() for file in config.files()}
        return _unpickled, (files, *self._made_from), (self._time, self._controller.state_dict())

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        self._time = state[0]
        with on_the_cpu():
            self._controller.load_state_dict(state[1])

    def reset(self) -> None:
        """Begin an episode: the reservoir returns to rest, and the last action is forgotten."""
        self._time = 0

    def __call__(self, observation: Any, info: Any = None, *, action_mask: Any = None) -> Any:
        """For a task with action masks, also give the step's `info`, or its `action_mask`."""
        numbers, controller = self._flatten(observation), self._controller
        allowed = self._allowed(info if action_mask is None else action_mask)
        with on_the_cpu():
            yes, no = torch.tensor([[True], [False]])
            now = TimeStep(
                observation=torch.tensor(numbers, dtype=self._spec.dtype)[None],
                reward=torch.zeros(1),
                time=torch.tensor([self._time]),
                continuing=yes if self._time else no,
                terminated=no,
                last=no,
                allowed=allowed,
            )
            _, features = controller.perceive(now, yes, torch.empty(1, 0))
            if cause := controller.reservoir.failure_of(0):
                raise UserError(f"With this observation, {cause}.")
            seen = Experience(features, controller.action, now, torch.tensor([0]), yes)
            controller.action.copy_(controller.learner.greedy(seen))
            controller.note_step(now._replace(reward=now.reward + torch.nan))
        self._time = min(self._time + 1, self._spec.max_steps)
        return self._interface.their_action(controller.action[0].tolist())

    def _allowed(self, info: Any) -> torch.Tensor | None:
        if info is None and self._spec.has_masks and not self._has_warned:
            self._has_warned = True
            note("This agent was trained with action masks. Call it as agent(observation, info).")
        if info is None or not self._spec.action_space.counts:
            return None
        try:
            return torch.from_numpy(read_mask(info, self._spec.action_space))[None]
        except ValueError as error:
            raise UserError(f"The agent cannot read this step: {error}.") from None

    def _flatten(self, observation: Any) -> np.ndarray:
        size = len(self._spec.names)
        remedy = "Give one observation as the environment returns it, without its info."
        try:
            numbers = self._interface.flatten(observation)
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(f"The agent cannot read this: {one_line(error)}. {remedy}") from None
        if len(numbers) != size:
            raise UserError(f"The agent takes {size} numbers, and got {len(numbers)}. {remedy}")
        if not self._controller.inputs.visible(torch.tensor(numbers)[None]).isfinite().all():
            raise UserError("The observation is not finite. Fix it, and call the agent again.")
        return numbers


def _unpickled(files: Mapping[str, bytes], config: Config, *rest: Any) -> TrainedAgent:
    """The agent gets its own copies of the files, since the run's folder may be gone."""
    folder, copies = tempfile.TemporaryDirectory(), {}
    for file, content in files.items():
        copies[file] = Path(tempfile.mkdtemp(dir=folder.name), Path(file).name)
        copies[file].write_bytes(content)
    moved = {key: copies[value] for key, value in config.values.items() if value in copies}
    agent = TrainedAgent(config.changed(moved), *rest)
    weakref.finalize(agent, folder.cleanup)
    return agent
