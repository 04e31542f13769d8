"""From an observation to a reservoir's input: noise, hiding, scaling and the last action."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rc_rl import config
from rc_rl.agents.ranges import Ranges
from rc_rl.config import per_agent, structural
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.envs.random_play import RandomPlay
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import standard_normal, stream_keys
from rc_rl.reservoirs.base import LAST_ACTION
from rc_rl.state import Stateful, constant

USUAL_VARIANCE = 0.5  # summed over the inputs: that of two, each with a deviation of ½


class RawInputs(Stateful):
    """The observation as it is, for a learner that needs no reservoir."""

    Settings: ClassVar[type[Any]] = config.Settings

    def __init__(
        self,
        settings: Sequence[Any],
        seeds: Sequence[int],
        specs: Sequence[TaskSpec],
        copies: int = 1,
    ) -> None:
        super().__init__()
        self.keys = constant(stream_keys(seeds, Purpose.OBSERVATION_NOISE))

    @classmethod
    def names(cls, settings: Any, spec: TaskSpec) -> tuple[str, ...]:
        """Of the inputs, or a UserError if `settings` do not fit the task."""
        return spec.names

    @classmethod
    def bytes_per_agent(cls, settings: Any, spec: TaskSpec) -> int:
        return 0

    def adapt(self, plays: Sequence[RandomPlay]) -> None:
        """Before training, take what is needed from each agent's task as played at random."""

    def draw(self, step: Tensor) -> Tensor:
        """The random numbers [CHUNK, B, ...] for the chunk that begins at `step` [1]."""
        return self.chunk_draws(self.keys, step, 0)

    def visible(self, observation: Tensor) -> Tensor:
        """The columns of [B, observations] that are not hidden."""
        return observation

    def step(self, now: TimeStep, action: Tensor, draw: Tensor) -> Tensor:
        """[B, inputs] in float32. `action` is the one that led to `now`."""
        return now.observation.float()

    def between_chunks(self, active: Tensor, spent: Tensor, may_change: bool) -> None:
        """In training, follow the observations of the rows that are `active` [agents, copies]."""

    def latest(self, action: Tensor) -> Tensor | None:
        """Return the inputs from the latest observation and this `action`, if it scales them."""

    def policy(self) -> dict[str, Tensor]:
        return {}


class InputSettings(config.Settings):
    """These keys are under `env.`. A list has an entry for each observation, hidden or not."""

    hide: tuple[str, ...] = structural((), "Observations to hide, by name.")
    order: tuple[str, ...] | None = structural(
        None, "All observations' names, in the order that the agent takes them; null is the task's."
    )
    scaling: str = structural(
        "task",
        "Where offset and scale come from if null: the task's own range; random play's; or that, "
        "widened in training to what the policy reaches.",
        choices=("task", "random_play", "running"),
    )
    offset: tuple[float, ...] | None = per_agent(
        None, "Subtracted from each observation; null follows env.scaling.", within=(-1e30, 1e30)
    )
    scale: tuple[float, ...] | None = per_agent(
        None, "Divides each observation; null follows env.scaling.", within=(1e-30, 1e30)
    )
    compress: bool = structural(False, "Pass each scaled observation z through ½ asinh(2z).")
    observation_noise: tuple[float, ...] = per_agent(
        (0.0,),
        "Deviation of Gaussian noise on each observation, in its own units.",
        within=(0, 1e30),
        in_evaluation=True,
    )
    last_action: bool = structural(False, "Append the agent's last action to the inputs.")


class Inputs(RawInputs):
    """(observation + noise − offset) / scale, in the observation's own precision."""

    Settings: ClassVar[type[Any]] = InputSettings

    def __init__(
        self,
        settings: Sequence[InputSettings],
        seeds: Sequence[int],
        specs: Sequence[TaskSpec],
        copies: int = 1,
    ) -> None:
        super().__init__(settings, seeds, specs)
        first, spec = settings[0], specs[0]
        self.selects, self.appends_action = bool(first.hide or first.order), first.last_action
        self.compresses = first.compress
        self.kept = constant(torch.tensor(_kept(first, spec)))
        rows = [_rows(*each) for each in zip(settings, specs, strict=True)]
        offset, scale, noise = torch.tensor(rows, dtype=spec.dtype).transpose(0, 1)
        # A measured scaling goes into the checkpoint, since measuring again might change it.
        measured = spec.measured or first.scaling != "task"
        self.offset = offset.clone() if measured else constant(offset.clone())
        self.scale = scale.clone() if measured else constant(scale.clone())
        self.scaled = constant(torch.zeros_like(self.offset))  # each step overwrites it
        self._given = list(zip(settings, specs, strict=True))
        self.noise = constant(noise.clone())
        self.noisy = any(any(deviations) for _, _, deviations in rows)
        self.action_space = spec.action_space
        self.action_code = constant(spec.action_space.code())
        agents, self.copies = len(settings) // copies, copies
        self.ranges = Ranges(agents, len(self.kept)) if first.scaling == "running" else None
        follows = [not (each.offset or each.scale) for each in settings[::copies]]
        self.follows = constant(torch.tensor(follows))

    @classmethod
    def names(cls, settings: InputSettings, spec: TaskSpec) -> tuple[str, ...]:
        _rows(settings, spec)
        actions = range(spec.action_space.width if settings.last_action else 0)
        kept = [spec.names[index] for index in _kept(settings, spec)]
        return (*kept, *(f"{LAST_ACTION}{index}" for index in actions))

    @classmethod
    def bytes_per_agent(cls, settings: InputSettings, spec: TaskSpec) -> int:
        return len(cls.names(settings, spec)) * (1600 if any(settings.observation_noise) else 128)

    def adapt(self, plays: Sequence[RandomPlay]) -> None:
        if self._given[0][0].scaling == "task":
            return
        agents = zip(self._given[:: self.copies], plays, strict=True)
        found = [(own, *_standardised(own, spec, play)) for (own, spec), play in agents]
        table = torch.tensor([_rows(own, spec) for own, spec, _ in found], dtype=torch.float64)
        self._set_scaling(table[:, 0], table[:, 1])
        if self.ranges:
            self.ranges.adapt(plays, self.kept.tolist(), [crowding for *_, crowding in found])

    def _set_scaling(self, offset: Tensor, scale: Tensor) -> None:
        self.offset.copy_(offset.repeat_interleave(self.copies, 0))
        self.scale.copy_(scale.repeat_interleave(self.copies, 0))

    def between_chunks(self, active: Tensor, spent: Tensor, may_change: bool) -> None:
        if not self.ranges:
            return
        observations = (self.scaled * self.scale + self.offset).double()
        self.ranges.look(observations.unflatten(0, active.shape), active, spent)
        if may_change:
            before = self.offset[:: self.copies].double(), self.scale[:: self.copies].double()
            moves = (active.any(1) & self.follows)[:, None]
            offset, scale = self.ranges.widened(*before, spent)
            self._set_scaling(offset.where(moves, before[0]), scale.where(moves, before[1]))

    def draw(self, step: Tensor) -> Tensor:
        """Standard normal numbers."""
        if not self.noisy:
            return super().draw(step)
        return standard_normal(*self.chunk_draws(self.keys, step, 2 * len(self.kept)).chunk(2, 2))

    def visible(self, observation: Tensor) -> Tensor:
        return observation.index_select(1, self.kept) if self.selects else observation

    def step(self, now: TimeStep, action: Tensor, draw: Tensor) -> Tensor:
        torch.sub(self.visible(now.observation), self.offset, out=self.scaled)
        if self.noisy:
            self.scaled.add_(self.noise * draw)
        self.scaled.div_(self.scale)
        return self._encoded(action, now.continuing)

    def _encoded(self, action: Tensor, continuing: Tensor) -> Tensor:
        inputs = (_compressed(self.scaled) if self.compresses else self.scaled).float()
        if not self.appends_action:
            return inputs
        last_action = self.action_space.encode(action, self.action_code) * continuing[:, None]
        return torch.cat([inputs, last_action], 1)

    def latest(self, action: Tensor) -> Tensor:
        return self._encoded(action, action.new_ones(len(action), dtype=torch.bool))

    def policy(self) -> dict[str, Tensor]:
        return {"offset": self.offset, "scale": self.scale}


def _compressed(z: Tensor) -> Tensor:
    """Return ½ asinh(2z). On a CPU, `torch.asinh` would round by the position in the batch."""
    if z.is_cuda:
        return (z * 2).asinh() / 2
    size = z.double().abs() * 2
    return ((size + (size * size + 1).sqrt()).log() * 0.5).float().copysign(z.float())


def _standardised(
    settings: InputSettings, spec: TaskSpec, play: RandomPlay
) -> tuple[TaskSpec, float]:
    """Return `spec` with the scaling that gives each observation the mean 0 and the deviation ½.

    One that took just two values, as a flag or a one-hot code does, becomes 0 or 1. One that never
    changed becomes 0, at the task's own scale. Many inputs are all made smaller by one
    factor, which is returned too, so that they drive a reservoir no harder than two.
    """
    varies = play.most > play.least
    spread = (play.mean - play.least) * (play.most - play.mean)  # the variance, if of two values
    two_values = varies & np.isclose(play.deviation**2, spread, rtol=1e-6, atol=0)
    offset = np.where(varies & ~two_values, play.mean, np.nan_to_num(play.least))
    scale = np.select(
        [two_values, varies], [play.most - play.least, 2 * play.deviation], spec.scale
    )
    variance = ((play.deviation / scale)[_kept(settings, spec)] ** 2).sum()
    scale *= (crowding := float(np.sqrt(max(variance / USUAL_VARIANCE, 1))))
    return replace(spec, offset=tuple(offset.tolist()), scale=tuple(scale.tolist())), crowding


def _kept(settings: InputSettings, spec: TaskSpec) -> list[int]:
    """Return the task's indices of the observations that `env.hide` leaves, in `env.order`."""
    places = {name: index for index, name in enumerate(spec.names)}
    if settings.order and sorted(settings.order) != sorted(spec.names):
        raise UserError(f"env.order must name each of {_listing(spec)} once.")
    indices = map(places.__getitem__, settings.order) if settings.order else range(len(spec.names))
    kept = [index for index in indices if spec.names[index] not in settings.hide]
    if set(settings.hide) - set(spec.names) or not kept:
        hidden = ",".join(settings.hide)
        raise UserError(f"env.hide=[{hidden}] must name some, but not all, of {_listing(spec)}.")
    if shown := [name for name in spec.unreadable if name not in settings.hide]:
        raise UserError(
            f"The observation {shown[0]} is not made of numbers. Hide it with "
            f"'env.hide=[{','.join([*settings.hide, *shown])}]', or convert it in env.wrappers."
        )
    return kept


def _rows(settings: InputSettings, spec: TaskSpec) -> list[list[float]]:
    """Return the offset, the scale and the noise of each observation that is kept."""
    kept, rows = _kept(settings, spec), []
    in_order = {name: place for place, name in enumerate(settings.order or ())}
    places = [in_order.get(spec.names[index], index) for index in kept]
    for key, of_the_task in (
        ("offset", spec.offset),
        ("scale", spec.scale),
        ("observation_noise", ()),
    ):
        given = getattr(settings, key)
        values, indices = (given, places) if given else (of_the_task, kept)
        if len(values) not in (1, len(spec.names)):
            raise UserError(
                f"env.{key} has {len(values)} values; give one, or one for each of "
                f"{_listing(spec)}."
            )
        rows.append([values[index % len(values)] for index in indices])
    return rows


def _listing(spec: TaskSpec) -> str:
    names = spec.names
    return ", ".join(names if len(names) <= 12 else [*names[:3], "…", names[-1]])
