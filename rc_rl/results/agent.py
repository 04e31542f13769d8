"""One trained agent, for a loop of the user's own."""

import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector.utils import batch_space, iterate

from rc_rl.agents import Experience
from rc_rl.controllers import Controllers
from rc_rl.envs import TimeStep
from rc_rl.envs.base import Interface
from rc_rl.envs.gym.action_masks import read_mask
from rc_rl.errors import UserError, one_line
from rc_rl.output import note
from rc_rl.pipeline import Config
from rc_rl.results.trained import on_the_cpu

State = tuple[
    np.ndarray, ...
]  # each row's steps in its episode, its last action, and its reservoir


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
        self._config = config = as_deployed(config)
        self._spec, self._has_warned = config.spec, False
        self._task = task = config.task.component.evaluated_as(config.task.settings)
        self._interface = task.component.interface(task.settings)
        self._batches: dict[int, _Rows] = {}  # by the number of observations in a call
        self._generator = torch.Generator().manual_seed(seed)
        self.close = weakref.finalize(self, self._rows(1).agents.reservoir.close)

    def _rows(self, count: int) -> "_Rows":
        if count not in self._batches:
            if count > 1 and self._config.on_hardware:
                raise UserError("A bench plays one environment at a time. Give one observation.")
            self._batches[count] = _Rows(self._config, count, *self._made_from[1:])
        return self._batches[count]

    def make_env(self) -> Any:
        """Return its Gymnasium environment, with the wrappers and their trained statistics."""
        return self._task.component.make_one(self._task.settings, self._made_from[2])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built anew, and goes on from the same step. It opens a bench for itself."""
        config = self._made_from[0]
        files = {file: Path(file).read_bytes() for file in config.files()}
        rows = self._rows(1)
        return _unpickled, (files, *self._made_from), (int(rows.time), rows.agents.state_dict())

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        with on_the_cpu():
            self._rows(1).time.fill_(state[0])
            self._rows(1).agents.load_state_dict(state[1])

    def reset(self) -> None:
        """Begin an episode: the reservoir returns to rest, and the last action is forgotten."""
        for rows in self._batches.values():
            rows.time.numpy()[:] = 0

    def __call__(self, observation: Any, info: Any = None, *, action_mask: Any = None) -> Any:
        """For a task with action masks, also give the step's `info`, or its `action_mask`."""
        return self._act([observation], [info if action_mask is None else action_mask], None)[0]

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, State]:
        """Return actions for a batch of observations or for one, as Stable-Baselines3's models do.

        Args:
            state: What an earlier call returned; None goes on from the latest call of this size.
            episode_start: For each observation, whether it is the first of an episode.
            deterministic: False explores as at the end of training.
        """
        batch = _as_a_batch(observation, self._interface)
        rows = self._rows(count := len(batch or [observation]))
        if state is not None:
            rows.restore(state)
        if episode_start is not None:
            if np.size(episode_start) not in (1, count):
                raise UserError(
                    f"episode_start needs one flag, or {count}: one for each observation."
                )
            rows.time.numpy()[np.broadcast_to(np.ravel(episode_start) != 0, count)] = 0
        masks = [None] * count if action_masks is None else action_masks
        if action_masks is not None and not (batch and len(action_masks) == count):
            masks = [action_masks]
        if len(masks) != count:
            raise UserError(f"action_masks needs {count} rows: one for each observation.")
        generator = None if deterministic else self._generator
        actions = np.array(self._act(batch or [observation], list(masks), generator))
        return actions if batch else actions[0], rows.state()

    def _act(
        self, observations: Sequence[Any], masks: Sequence[Any], generator: torch.Generator | None
    ) -> list[Any]:
        rows, numbers = (
            self._rows(len(observations)),
            np.stack(list(map(self._flatten, observations))),
        )
        allowed = self._allowed(masks)
        with on_the_cpu():
            seen = torch.from_numpy(numbers).to(self._spec.dtype)
            if not rows.agents.inputs.visible(seen).isfinite().all():
                raise UserError("The observation is not finite. Fix it, and call the agent again.")
            actions = rows.step(seen, allowed, generator).tolist()
        return list(map(self._interface.their_action, actions))

    def _allowed(self, masks: Sequence[Any]) -> torch.Tensor | None:
        if masks[0] is None and self._spec.has_masks and not self._has_warned:
            self._has_warned = True
            note("This agent was trained with action masks. Call it as agent(observation, info).")
        if masks[0] is None or not self._spec.action_space.counts:
            return None
        try:
            return torch.from_numpy(
                np.stack([read_mask(each, self._spec.action_space) for each in masks])
            )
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
        return numbers


def as_deployed(config: Config) -> Config:
    """Return the config of an agent in a user's own loop, where `reset` brings it to rest."""
    return config.for_playing({"reservoir.reset": True, "env.observation_noise": 0})


class _Rows:
    """One agent in several environments, with a reservoir for each."""

    def __init__(
        self, config: Config, count: int, seed: int, policy: Mapping[str, np.ndarray], folder: Path
    ) -> None:
        with on_the_cpu():
            self.agents = agents = Controllers([config] * count, [seed] * count)
            agents.load_policy({name: each.repeat(count, 0) for name, each in policy.items()})
            self.time, self.yes = (
                torch.zeros(count, dtype=torch.int64),
                torch.ones(count, dtype=torch.bool),
            )
        agents.reservoir.record_into(folder)
        self._last_time = config.spec.max_steps
        self._changing = [self.time, agents.action, *agents.reservoir.checkpoint().values()]

    def step(
        self,
        observations: torch.Tensor,
        allowed: torch.Tensor | None,
        generator: torch.Generator | None,
    ) -> torch.Tensor:
        agents, yes, no = self.agents, self.yes, ~self.yes
        unknown = torch.full_like(yes, torch.nan, dtype=torch.float32)
        now = TimeStep(observations, unknown, self.time, self.time > 0, no, no, allowed=allowed)
        _, features = agents.perceive(now, yes, unknown[:, None][:, :0])
        if cause := next(filter(None, map(agents.reservoir.failure_of, range(len(yes)))), None):
            raise UserError(f"With this observation, {cause}.")
        then = now._replace(reward=torch.zeros_like(unknown))
        seen, learner = (
            Experience(features, agents.action, then, 0 * self.time, yes),
            agents.learner,
        )
        agents.action.copy_(
            learner.exploring(seen, generator) if generator else learner.greedy(seen)
        )
        agents.note_step(now._replace(time=self.time.clone()))
        self.time.add_(1).clamp_(max=self._last_time)
        return agents.action

    def state(self) -> State:
        return tuple(each.numpy().copy() for each in self._changing)

    def restore(self, state: State) -> None:
        if list(map(np.shape, state)) != [each.shape for each in self._changing]:
            raise UserError(
                "That state is of another agent, or of another number of observations. Give None, "
                "with episode_start."
            )
        for tensor, values in zip(self._changing, state, strict=True):
            tensor.numpy()[...] = values


def _as_a_batch(observation: Any, interface: Interface) -> list[Any] | None:
    """Return the single observations of a batch, or None if it is a single one itself."""
    if not interface.spaces:
        return list(observation) if np.ndim(observation) == 2 else None
    space, part = interface.spaces[0], observation
    while isinstance(space, Dict | Tuple):
        key: Any = next(iter(space.keys())) if isinstance(space, Dict) else 0
        space, part = space[key], part[key]
    if np.ndim(part) <= len(space.shape or ()):
        return None
    return list(iterate(batch_space(interface.spaces[0], len(part)), observation))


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
