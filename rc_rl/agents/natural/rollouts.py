"""All of the natural actor-critic but its rule: its tensors, its play and its memory."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from rc_rl.agents.base import Experience, Learner
from rc_rl.agents.natural.mask_learning import MaskLearning
from rc_rl.agents.natural.policies import policy_for
from rc_rl.agents.natural.settings import NaturalSettings, for_budget, schedule, scheduled, setting
from rc_rl.config.run import CHUNK
from rc_rl.envs import TaskSpec
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.reservoirs.base import Reservoir
from rc_rl.state import constant, large_zeros, may_hold

PROBES = 16  # the directions along which a state's novelty is measured
LEAST_STEPS = 10  # of each copy
FIGURES = ("kl", "entropy", "deviation", "explained_variance", "foresight")
GROUP_BYTES = {"cpu": 2**25, "cuda": 2**32}  # for one `update`; on a CPU it stays in the cache


class RolloutLearner(Learner):
    """It keeps the last few rollouts, and calls `update` after each.

    Attributes:
        actor: [B, W, P]: the policy that explores and learns.
        weights: Its running average, which is the policy that is kept.
        critics: [B, 2, P]: the values of the reward, and of novelty.
    """

    Settings: ClassVar[type[Any]] = NaturalSettings
    needs_constant = True
    output_name = "policy"
    tied_to_the_task = ("critics", "next_reward", "evidence")

    def __init__(
        self, settings: Sequence[Any], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.distribution, width = policy_for(spec.action_space), spec.action_space.width
        self.gamma, self.trace_decay = setting(settings, "gamma"), setting(settings, "trace_decay")
        self.actor_damping = setting(settings, "actor_damping")
        self.critic_damping = setting(settings, "critic_damping")
        self.critic_step = setting(settings, "critic_step")
        self.foresight = setting(settings, "foresight")
        self.novelty = setting(settings, "novelty")
        self.novelty_until = setting(settings, "novelty_until")
        self.kl_schedule = schedule(settings, "kl")
        self.entropy_schedule = schedule(settings, "entropy")
        self.deviation_schedule = schedule(settings, "deviation")
        self.probe_keys = constant(stream_keys(seeds, Purpose.NOVELTY))
        self._seeks_novelty = any(each.novelty for each in settings)
        self._learns_masks = settings[0].learn_mask
        self._update_bytes = _update_bytes(settings[0], features, width)

        self.rollout = settings[0].rollout
        shape = len(seeds), self.rollout * settings[0].reuse, settings[0].copies
        self.slot = torch.zeros(1, dtype=torch.int64)
        self.features, self.rewards = large_zeros((*shape, features), "float32"), torch.zeros(shape)
        self.played, self.last, self.terminated = (
            torch.zeros(shape, dtype=torch.bool) for _ in range(3)
        )
        self.choices = self.distribution.no_choices.repeat(*shape, 1)
        self.log_chances = torch.zeros(shape)
        self.allowed = torch.ones(*shape, width, dtype=torch.bool) if spec.has_masks else None

        def zeros(rows: int, columns: int = features) -> Tensor:
            return torch.zeros(len(seeds), rows, columns, dtype=torch.float64)

        self.updates = torch.zeros(len(seeds), dtype=torch.int64)
        self.centre, self.overall_mean, self.spare_damping = zeros(1), zeros(1), zeros(1, 1)
        self.figures = constant(zeros(len(FIGURES), 1) + torch.nan)  # each update overwrites them
        size = features if settings[0].rollout else 0  # one that only plays has no rollout
        self.overall_covariance = torch.zeros(len(seeds), size, size)
        self.recent_covariance = torch.zeros_like(self.overall_covariance)
        self.critics, self.next_reward, self.evidence = zeros(2), zeros(1), zeros(4, 1)
        self.units = self.distribution.units(self.deviation_schedule[:, :1])
        self.reach = torch.ones_like(self.units) if self.distribution.is_unbounded.any() else None
        self.actor = torch.zeros(len(seeds), width, features)
        self.actor[..., -1] = self.distribution.first_outputs
        self.weights = self.actor.clone()

    def attach(self, reservoir: Reservoir) -> None:
        masks = reservoir.learnable_masks() if self._learns_masks else []
        self.masks: Any = nn.ModuleList(map(MaskLearning, masks))
        self.inputs = torch.zeros(*self.played.shape, reservoir.inputs) if masks else None

    # The rollout

    def draw(self, step: Tensor) -> Tensor:
        return self.distribution.noise(self.chunk_draws(self.keys, step, self.distribution.draws))

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        outputs = seen.masked(self.dot(self.actor, seen.features))
        action, choices = self.distribution.sample(outputs, draw, self.units)
        for table, newest in (
            (self.features, seen.features),
            (self.rewards, seen.now.reward),
            (self.played, seen.active),
            (self.last, seen.now.last),
            (self.terminated, seen.now.terminated),
            (self.choices, choices),
            (self.allowed, seen.now.allowed),
            (self.inputs, seen.inputs),
        ):
            if table is not None and newest is not None:
                table.index_copy_(1, self.slot, newest.view_as(table[:, :1]))
        self.slot.add_(1).remainder_(self.features.shape[1])
        return action

    def between_chunks(self, steps: int, active: Tensor, spent: Tensor) -> None:
        if steps % self.rollout:
            return
        self.updates += 1
        first, then = ((steps + ahead) % self.played.shape[1] for ahead in (-self.rollout, 0))
        newest = slice(first, first + self.rollout)
        active = self.played[:, newest].any(2).any(1)  # even if the budget has cut it short
        size = max(GROUP_BYTES[active.device.type] // self._update_bytes, 1)
        for group in (slice(agent, agent + size) for agent in range(0, len(active), size)):
            if may_hold(active[group]):
                own = self.cut_to(group, len(active))
                own.update(newest, active[group, None, None], spent[group, None, None])
        self.played[:, then : then + self.rollout] = False

    @property
    def update_interval(self) -> int:
        return self.rollout

    @abstractmethod
    def update(self, newest: slice, active: Tensor, spent: Tensor) -> None:
        """Learn from the remembered steps, of which the `newest` are the latest rollout.

        `spent` is the share of its budget that each agent has used.
        """

    def set_units(self, spent: Tensor) -> None:
        units = self.distribution.units(scheduled(self.deviation_schedule, spent))
        self.units.copy_(units if self.reach is None else units * self.reach)

    def _note(self, figure: str, value: Tensor) -> None:
        self.figures[:, FIGURES.index(figure)] = value[:, 0]

    # What the rest of the program asks of a learner

    def cut_to(self, agents: slice, total: int) -> Self:
        view = super().cut_to(agents, total)
        view.__dict__["masks"] = [mask.cut_to(agents, total) for mask in self.masks]
        return view

    def greedy(self, seen: Experience) -> Tensor:
        return self.distribution.best(seen.masked(self.outputs(seen.features)))

    def exploring(self, seen: Experience, generator: torch.Generator) -> Tensor:
        self.set_units(torch.ones_like(self.gamma))
        draws = torch.rand(len(seen.features), self.distribution.draws, generator=generator)
        outputs = seen.masked(self.outputs(seen.features))
        return self.distribution.sample(outputs, self.distribution.noise(draws), self.units)[0]

    def outputs(self, features: Tensor) -> Tensor:
        return self.dot(self.weights, features)

    def diagnostics(self) -> dict[str, Tensor]:
        return dict(zip(FIGURES, self.figures[..., 0].unbind(1), strict=True))

    def policy(self) -> dict[str, Tensor]:
        return {"weights": self.weights}

    def handed_on(self) -> dict[str, Tensor]:
        critic = {name: getattr(self, name) for name in self.tied_to_the_task}
        return critic if self.reach is None else critic | {"reach": self.reach}

    def start_from(self, trained: Mapping[str, np.ndarray]) -> None:
        self.actor.copy_(self.weights)
        self.set_units(torch.zeros_like(self.gamma))

    @classmethod
    def copies(cls, settings: NaturalSettings) -> int:
        return settings.copies

    @classmethod
    def for_budget(cls, settings: NaturalSettings, steps: int) -> NaturalSettings:
        return for_budget(settings, steps)

    @classmethod
    def settled(cls, settings: NaturalSettings, steps: int) -> dict[str, Any]:
        return {"gamma": for_budget(settings, steps).gamma}  # which the critic was fitted with

    @classmethod
    def least_steps(cls, settings: NaturalSettings) -> int:
        return LEAST_STEPS * settings.copies

    @classmethod
    def check(cls, settings: NaturalSettings, spec: TaskSpec) -> None:
        if settings.rollout and settings.rollout % CHUNK:
            raise UserError(f"agent.rollout={settings.rollout} must be a multiple of {CHUNK}.")

    @classmethod
    def bytes_per_agent(cls, settings: Any, features: int, spec: TaskSpec) -> int:
        width = spec.action_space.width
        rollout = 4 * _samples(settings) * (features + 3 + 2 * width)
        if settings.learn_mask:
            inputs = len(spec.names) + width + 1  # at most
            rollout += 4 * inputs * (_samples(settings) + features)
        draws = 24 * CHUNK * settings.copies * width
        return rollout + draws + 8 * features * (features + 2 * width + 3)

    @classmethod
    def workspace_bytes(
        cls, settings: Any, features: int, spec: TaskSpec, device: torch.device
    ) -> int:
        each = _update_bytes(settings, features, spec.action_space.width)
        temporaries = each - 4 * _samples(settings) * features
        return temporaries * max(GROUP_BYTES[device.type] // each, 1)

    @classmethod
    def for_playing(cls, settings: NaturalSettings) -> NaturalSettings:
        return replace(settings, rollout=0)

    @classmethod
    def stopped_at(cls, settings: NaturalSettings, spent: float) -> NaturalSettings:
        reached: dict[str, Any] = {
            f"{name}_final": float(scheduled(schedule([settings], name), torch.tensor(spent)))
            for name in ("entropy", "deviation")
        }
        return replace(settings, **reached)

    @classmethod
    def taking_over(cls, settings: NaturalSettings) -> dict[str, Any]:
        return cls.left_off(settings, 0)

    @classmethod
    def left_off(cls, settings: NaturalSettings, episodes: float) -> dict[str, Any]:
        return {
            "entropy_start": settings.entropy_final,
            "deviation_start": settings.deviation_final,
            "novelty": 0.0,
        }


def _samples(settings: Any) -> int:
    return settings.reuse * settings.rollout * settings.copies


def _update_bytes(settings: Any, features: int, width: int) -> int:
    """Return what one agent's update works on, at its peak."""
    per_sample = 4 * features + 4 * features // settings.reuse + 48 * width + 4 * PROBES + 260
    per_sample += settings.learn_mask * 28 * features // settings.reuse
    return _samples(settings) * per_sample + 20 * features * (features + 2 * width)
