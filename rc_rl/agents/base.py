"""What the step loop needs of a population of learners."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rc_rl import config
from rc_rl.config.run import CHUNK
from rc_rl.envs import Discrete, TaskSpec, TimeStep
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import copy_seeds, stream_keys
from rc_rl.reservoirs.base import Reservoir
from rc_rl.state import Stateful, constant

OVERSHOOT = 1000  # Q-learning's values pass what is possible a hundredfold, and still recover


class Experience(NamedTuple):
    """What the learners get at one step. With C `copies`, each agent has C rows in turn."""

    features: Tensor  # [B, N]: the node states, and a 1 if either side needs a constant
    action: Tensor  # the one that led here; it means nothing where `now.continuing` is false
    now: TimeStep
    episode: Tensor  # [B] int64: episodes finished
    active: Tensor  # [B] bool: false once an agent has spent its budget, or failed
    inputs: Tensor | None = None  # [B, inputs]: those that the reservoir was given, in training
    advice: Tensor | None = None  # the teacher's action here, for a `Student`

    def masked(self, values: Tensor) -> Tensor:
        """Return a value [B, width] of each action, with −∞ for those that the task forbids."""
        return values if self.now.allowed is None else values.where(self.now.allowed, -torch.inf)


class LearnerSettings(config.Settings):
    learner: str = config.structural("q_learning", "One of the learners below, or module:Class.")


class Learner(Stateful, ABC):
    """B independent learners. `step` keeps fixed shapes and never reads a tensor on the host.

    Attributes:
        uses_reservoir: If false, the features are the bare observation.
        needs_constant: A 1 follows the node states.
        follows_new_scales: It forgets old samples, so env.scaling=running may move the inputs.
        draws_per_step: How many uniform numbers on [0, 1) `step` gets for each agent.
        output_name: What `export` calls the results of `outputs`.
        tied_to_the_task: Those of `handed_on` that `init` leaves behind if the task changes.
        update_interval: Calls of `step` between updates. After the budget's end there is one more
            call of `between_chunks` at a multiple of this.
        td_error: [B], for `step` to fill with its mean |δ|, which TensorBoard shows.
    """

    Settings: ClassVar[type[Any]] = LearnerSettings
    uses_reservoir: ClassVar[bool] = True
    needs_constant: ClassVar[bool] = False
    follows_new_scales: ClassVar[bool] = True
    draws_per_step: ClassVar[int] = 0
    output_name: ClassVar[str] = "q"
    tied_to_the_task: ClassVar[tuple[str, ...]] = ()

    @property
    def update_interval(self) -> int:
        return CHUNK

    def __init__(
        self, settings: Sequence[Any], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__()
        rows = copy_seeds(seeds, self.copies(settings[0]))
        self.keys = constant(stream_keys(rows, Purpose.AGENT))
        self.td_error = torch.zeros(len(rows))

    @classmethod
    def copies(cls, settings: Any) -> int:
        """How many copies of the task each agent plays at once."""
        return 1

    @classmethod
    def for_budget(cls, settings: Any, steps: int) -> Any:
        """Return the settings to build with, for training that takes about so many `steps`."""
        return settings

    @classmethod
    def settled(cls, settings: Any, steps: int) -> dict[str, Any]:
        """Return those settings that followed from such a budget, and that `init` must keep."""
        return {}

    @classmethod
    def least_steps(cls, settings: Any) -> int:
        """Return the smallest budget from which it can learn anything."""
        return 1

    @classmethod
    def check(cls, settings: Any, spec: TaskSpec) -> None:
        """Raise a UserError if it cannot learn this task. By default it needs discrete actions."""
        if not isinstance(spec.action_space, Discrete):
            raise UserError(
                f"agent.learner={settings.learner} needs one Discrete action, and this task has "
                f"{type(spec.action_space).__name__} actions. Use experiment=general."
            )

    @classmethod
    def bytes_per_agent(cls, settings: Any, features: int, spec: TaskSpec) -> int:
        """By default, the tensors of a learner built for the purpose, and twice that for work."""
        return 3 * sum(each.nbytes for each in cls([settings], [0], features, spec).buffers())

    @classmethod
    def workspace_bytes(
        cls, settings: Any, features: int, spec: TaskSpec, device: torch.device
    ) -> int:
        """Memory that a batch needs whatever its size."""
        return 0

    @classmethod
    def for_playing(cls, settings: Any) -> Any:
        """The settings with which a trained policy plays, without what only learning needs."""
        return settings

    @classmethod
    def schedules(cls, settings: Any, episodes: np.ndarray) -> dict[str, np.ndarray]:
        """Settings that change with the episode, for TensorBoard."""
        return {}

    @classmethod
    def left_off(cls, settings: Any, episodes: float) -> dict[str, Any]:
        """The settings with which a new run goes on from agents that have played `episodes`."""
        return {}

    @classmethod
    def taking_over(cls, settings: Any) -> dict[str, Any]:
        """Return the settings with which it goes on from weights that another learner has made."""
        return {}

    @classmethod
    def stopped_at(cls, settings: Any, spent: float) -> Any:
        """Return the settings for `left_off`, if only this share of the budget was spent."""
        return settings

    def attach(self, reservoir: Reservoir) -> None:
        """Meet the agents' reservoirs, before the first step."""

    def start_from(self, trained: Mapping[str, np.ndarray]) -> None:
        """Under `init`, set up whatever follows from the `policy`, which has just been loaded."""

    def draw(self, step: Tensor) -> Tensor:
        """The random numbers [CHUNK, ...] for the chunk that begins at `step` [1]."""
        return self.chunk_draws(self.keys, step, self.draws_per_step)

    @abstractmethod
    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        """Learn, and return the next action. An agent not `active` must keep its policy."""

    @abstractmethod
    def greedy(self, seen: Experience) -> Tensor:
        """The best known action, with no learning."""

    def exploring(self, seen: Experience, generator: torch.Generator) -> Tensor:
        """Return an action as at the end of training, with no learning. By default it is greedy."""
        return self.greedy(seen)

    @abstractmethod
    def policy(self) -> dict[str, Tensor]:
        """Views of all the buffers, each [B, ...], that `greedy` needs from training."""

    def handed_on(self) -> dict[str, Tensor]:
        """Return views of further buffers, each [B, ...], that `init` needs to go on learning."""
        return {}

    def outputs(self, features: Tensor) -> Tensor | None:
        """[B, outputs], such as Q, if they are `policy()["weights"]` times the features."""

    def between_chunks(self, steps: int, active: Tensor, spent: Tensor) -> None:
        """Occasional heavy work, after `steps` calls of `step`. It may read tensors on the host.

        `active` [B] marks the agents that play on, and `spent` [B] is the share of its budget
        that each has used.
        """

    def diagnostics(self) -> dict[str, Tensor]:
        """Return figures [B] of the latest update, by their names in `results.diagnostics()`."""
        return {}

    def diverged(self, largest_reward: Tensor) -> Tensor:
        """[B] bool. A diverged agent plays on, badly, so every episode has a real return."""
        sizes = [largest(part) for part in self.policy().values() if part.numel()]
        return ~torch.stack([torch.zeros_like(largest_reward), *sizes]).isfinite().all(0)


class Student(Learner):
    """A learner whose `Experience` has the `advice` of the teacher that `agent.teacher` names.

    The teacher plays alone at first. Those steps reach the reservoir, and `step`, afterwards.
    """

    @classmethod
    @abstractmethod
    def demonstration_steps(cls, settings: Any, steps: int) -> int:
        """Return how many steps of each copy that takes, in training of about so many `steps`."""

    @abstractmethod
    def explore(self, action: Tensor, now: TimeStep, draw: Tensor) -> Tensor:
        """Return what to play in the place of `action`."""


def largest(values: Tensor) -> Tensor:
    """Each agent's greatest magnitude [B]. `abs` would copy them, and they may be huge."""
    rows = values.reshape(len(values), -1)
    return torch.maximum(rows.amax(1), -rows.amin(1)).float()


def horizon(gamma: Tensor) -> Tensor:
    """1/(1 − γ): a value can be at most this many times the largest reward."""
    return 1 / (1 - gamma).clamp(min=1e-6)
