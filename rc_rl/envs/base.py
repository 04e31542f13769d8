"""What the step loop and the agents need to know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.config.keys import FrozenDict
from rc_rl.config.settings import Part
from rc_rl.envs.actions import ActionSpace, Discrete
from rc_rl.errors import UserError
from rc_rl.state import Stateful

WRAPPER = "wrapper."  # how the names of a task's `statistics` begin


@dataclass(frozen=True)
class Criterion:
    """Solved means that a mean over `window` consecutive episodes reaches `threshold`."""

    threshold: float
    on_length: bool = False  # the mean length must be at most the threshold, up to the very end
    window: int = 100


@dataclass(frozen=True)
class TaskSpec:
    """A task's fixed facts. (observation − offset) / scale should be of order 1.

    Attributes:
        actions: An `ActionSpace`, or the number of discrete actions.
        criterion: It holds for this `max_steps` only.
        dtype: Of the observations, and so of their scaling.
        measured: The scaling was found by playing, and might not come out the same again.
        found: Settings that were worked out at some cost, for the run to store.
        notes: What a user should be told before training.
        unreadable: Observations that have no numbers, such as a text, and so must be hidden.
        has_masks: At each step it says which of its discrete actions are allowed.
    """

    names: tuple[str, ...]
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    actions: int | ActionSpace
    max_steps: int
    criterion: Criterion | None = None
    dtype: torch.dtype = torch.float64
    measured: bool = False
    found: FrozenDict = field(default_factory=FrozenDict)
    notes: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    has_masks: bool = False

    @property
    def action_space(self) -> ActionSpace:
        given = self.actions
        return given if isinstance(given, ActionSpace) else Discrete(int(given))


class TimeStep(NamedTuple):
    """What the agents see after one step of the lockstep loop."""

    observation: Tensor  # [B, observations]
    reward: Tensor  # [B] float32, for the action that led here
    time: Tensor  # [B] int64: actions taken in this episode
    continuing: Tensor  # [B] bool: time > 0
    terminated: Tensor  # [B] bool: the task itself ended here, as by a fall
    last: Tensor  # [B] bool: terminated, or out of time
    unscaled_reward: Tensor | None = None  # if a wrapper normalises `reward` as it goes
    allowed: Tensor | None = None  # [B, the actions' width] bool, if the task `has_masks`

    @property
    def earned(self) -> Tensor:
        """[B]: the reward that counts for the return."""
        return self.reward if self.unscaled_reward is None else self.unscaled_reward

    def each(self, change: Callable[[Tensor], Tensor]) -> "TimeStep":
        """Return it with the same `change` made to each of its tensors."""
        changed: list[Any] = [values if values is None else change(values) for values in self]
        return TimeStep(*changed)


class Interface(NamedTuple):
    """Between one environment's own observations and actions, and a row of ours."""

    flatten: Callable[[Any], np.ndarray]
    their_action: Callable[[Any], Any]  # from a number, or a list of them
    unflatten: Callable[[np.ndarray], Any] = np.copy
    action_origin: Any = 0  # what is added to a real action
    spaces: tuple[Any, Any] | None = None  # Gymnasium's, of its observations and its actions

    @property
    def action_offset(self) -> Any:
        """Their action's numbers, less ours."""
        start = getattr(self.spaces[1], "start", 0) if self.spaces else 0
        return self.action_origin + np.ravel(start)


class Environment(Stateful, ABC):
    """B copies of a task, each in its own episode.

    The step after an episode's last ignores the action and starts a new episode. So an agent
    sees every observation once, the final one too, and can bootstrap through a time limit.
    """

    Settings: ClassVar[type[Any]] = EnvConfig
    on_device = True  # whether `step` stays off the host, so that a GPU can replay it
    state_is_per_agent: ClassVar[bool] = True  # false if a state's meaning depends on the batch
    maker: ClassVar[str] = "the batched"  # whose task it is, in messages

    def __init__(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        super().__init__()
        self.time = torch.zeros(len(seeds), dtype=torch.int64)
        self.last = torch.ones(len(seeds), dtype=torch.bool)

    @classmethod
    @abstractmethod
    def describe(cls, settings: Any) -> TaskSpec:
        """The task's facts, or a UserError if `settings` do not make a task."""

    @classmethod
    def identity(cls, settings: Any) -> str:
        """What the id stands for in this process. A later one checks that it still does."""
        return cls.__name__

    @classmethod
    def bytes_per_agent(cls, settings: Any) -> int:
        """Memory beyond a few numbers of state."""
        return 0

    @classmethod
    def why_unplayable(cls, settings: Any) -> str | None:
        """Say why this process can only describe the task, if it cannot play it."""

    @classmethod
    def why_not_in_a_fork(cls, settings: Any) -> str | None:
        """Say why a fork of this process could not play the task, if it could not."""

    @classmethod
    def evaluated_as(cls, settings: Any) -> Part["Environment"]:
        """Return the task in which trained agents are judged."""
        return Part(cls, settings)

    @classmethod
    def with_pictures(cls, settings: Sequence[Any], seeds: Sequence[int]) -> "Environment":
        """Make one whose `picture` works, if the task can draw itself."""
        return cls(settings, seeds)

    @classmethod
    def interface(cls, settings: Any) -> Interface:
        """Return the conversions for a loop of the user's own."""
        return Interface(
            lambda seen: np.asarray(seen, float).ravel(),
            lambda action: np.array(action) if isinstance(action, list) else action,
        )

    @classmethod
    def make_one(cls, settings: Any, trained: Mapping[str, np.ndarray]) -> Any:
        """Return one Gymnasium environment, with the `statistics` of a `trained` agent."""
        raise UserError(f"env.id={settings.id} is a batched task, with no Gymnasium environment.")

    @abstractmethod
    def draw(self, step: Tensor) -> Tensor:
        """The random numbers [CHUNK, ...] for the chunk that begins at `step` [1]."""

    @abstractmethod
    def step(self, action: Tensor, active: Tensor, draw: Tensor) -> TimeStep:
        """Apply `action`, or begin a new episode. Agents not `active` [B] no longer matter."""

    def group_rows(self, copies: int) -> None:
        """Before the first step, tell it that each agent has so many rows in turn."""

    def use_cores(self, cores: int) -> None:
        """Before the first step, let it spread its rows over so many cores."""

    def statistics(self, copies: int) -> dict[str, np.ndarray]:
        """Return what the task's wrappers have learned, in the first of each agent's `copies`."""
        return {}

    def load_statistics(self, trained: Mapping[str, np.ndarray], frozen: bool) -> None:
        """Give all of each agent's copies its `statistics`."""

    def check_built(self) -> None:
        """Raise a UserError if the task, now that it can be tried, would go wrong silently."""

    def failure_of(self, agent: int) -> str | None:
        """Why an agent was given a reward of NaN, if that stands for an exception."""

    def interrupted_episodes(self) -> Tensor:
        """[B] bool, after `restore`: whose episode could not be continued, and begins again."""
        return torch.zeros_like(self.last)

    def picture(self) -> tuple[np.ndarray, float] | None:
        """The first agent's task as RGB bytes, and its frames per second, if it draws itself."""

    def close(self) -> None:
        """Release what is not a tensor."""
