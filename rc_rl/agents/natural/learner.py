"""The learner: it plays a rollout with a fixed policy, and then takes one natural-gradient step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents.base import Experience, Learner
from rc_rl.agents.natural.policies import policy_for
from rc_rl.agents.natural.settings import NaturalSettings, schedule, scheduled
from rc_rl.config.run import CHUNK
from rc_rl.envs import TaskSpec
from rc_rl.errors import UserError
from rc_rl.kernels import tiles
from rc_rl.kernels.natural import Rates, peak_bytes
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.kernels.rollout import NOTES
from rc_rl.state import column, constant, large_zeros


class NaturalActorCritic(Learner):
    """Policy and value are linear in the features, so each natural gradient is a ridge regression.

    `actor` explores and learns. `weights`, its running average, is the policy that is kept.
    `rc_rl/kernels/natural/reference.py` holds the rule, and describes the buffers.
    """

    Settings: ClassVar[type[Any]] = NaturalSettings
    needs_constant = True
    output_name = "policy"

    def __init__(
        self,
        settings: Sequence[NaturalSettings],
        seeds: Sequence[int],
        features: int,
        spec: TaskSpec,
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        first, agents, width = settings[0], len(seeds), spec.action_space.width
        size, copies = _padded(features, first.copies)
        self.distribution = policy_for(spec.action_space, settings)
        self.features = large_zeros((agents, first.rollout, copies, size), "float32")
        self.notes = torch.zeros(agents, first.rollout, copies, NOTES + self.distribution.choices)
        self.slot = torch.zeros(1, dtype=torch.int64)

        def setting(name: str) -> Tensor:
            return constant(column(settings, name, torch.float64))

        self.gamma, self.trace_decay = setting("gamma"), setting("trace_decay")
        self.actor_damping = setting("actor_damping")
        self.critic_damping = setting("critic_damping")
        self.novelty, self.novelty_until = setting("novelty"), setting("novelty_until")
        self.kl, self.entropy = schedule(settings, "kl"), schedule(settings, "entropy")
        self.probe_keys = constant(stream_keys(seeds, Purpose.NOVELTY))

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(agents, *shape, dtype=torch.float64)

        self.updates, self.overall_mean = torch.zeros(agents, dtype=torch.int64), zeros(size)
        self.overall_covariance, self.recent_covariance = zeros(size, size), zeros(size, size)
        self.critic, self.novelty_critic = zeros(1, size), zeros(1, size)
        self.direction = zeros(width, size)
        self.actor = torch.zeros(agents, width, features)
        self.actor[..., -1] = self.distribution.ranges[0]
        self.weights = self.actor.clone()

    @classmethod
    def copies(cls, settings: NaturalSettings) -> int:
        return settings.copies

    @classmethod
    def check(cls, settings: NaturalSettings, spec: TaskSpec) -> None:
        if settings.rollout % CHUNK:
            raise UserError(f"agent.rollout={settings.rollout} must be a multiple of {CHUNK}.")

    @classmethod
    def bytes_per_agent(cls, settings: NaturalSettings, features: int, spec: TaskSpec) -> int:
        (size, copies), width = _padded(features, settings.copies), spec.action_space.width
        rollout = 4 * settings.rollout * copies * (size + NOTES + width)
        return rollout + 16 * size * (size + width + 2) + 24 * CHUNK * settings.copies * width

    @classmethod
    def workspace_bytes(
        cls, settings: NaturalSettings, features: int, spec: TaskSpec, device: torch.device
    ) -> int:
        size, copies = _padded(features, settings.copies)
        each = peak_bytes(settings.rollout * copies, size, spec.action_space.width)
        return tiles.workspace_bytes(each, device)

    @classmethod
    def for_playing(cls, settings: NaturalSettings) -> NaturalSettings:
        return replace(settings, copies=1, rollout=CHUNK)

    @classmethod
    def left_off(cls, settings: NaturalSettings, episodes: float) -> dict[str, Any]:
        return {
            "entropy_start": settings.entropy_final,
            "deviation_start": settings.deviation_final,
            "novelty": 0.0,
        }

    def start_from(self, trained: Mapping[str, np.ndarray]) -> None:
        super().start_from(trained)
        self.actor.copy_(self.weights)

    def draw(self, step: Tensor) -> Tensor:
        return self.distribution.noise(self.chunk_draws(self.keys, step, self.distribution.draws))

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        action, choices = self.distribution.sample(self.dot(self.actor, seen.features), draw)
        self.launch(
            "rollout",
            features=self.features,
            notes=self.notes,
            slot=self.slot,
            x=seen.features,
            reward=seen.now.reward,
            active=seen.active,
            last=seen.now.last,
            terminated=seen.now.terminated,
            choices=choices,
        )
        return action

    def greedy(self, seen: Experience) -> Tensor:
        return self.distribution.best(self.outputs(seen.features))

    def outputs(self, features: Tensor) -> Tensor:
        return self.dot(self.weights, features)

    def policy(self) -> dict[str, Tensor]:
        return {"weights": self.weights}

    def between_chunks(self, steps: int, active: Tensor, spent: Tensor) -> None:
        if steps % self.features.shape[1] or not active.any():
            return
        (due,) = torch.where(active)
        rates = Rates(
            gamma=self.gamma,
            trace_decay=self.trace_decay,
            actor_damping=self.actor_damping,
            critic_damping=self.critic_damping,
            novelty=self.novelty * (1 - spent / self.novelty_until),
            kl=scheduled(self.kl, spent),
            entropy=scheduled(self.entropy, spent),
        )
        self.launch(
            "natural",
            features=self.features,
            notes=self.notes,
            due=due.contiguous(),
            rates=torch.stack(rates, 1),
            keys=self.probe_keys,
            counts=self.distribution.counts,
            ranges=self.distribution.ranges,
            units=self.distribution.deviation[:, 0],
            updates=self.updates,
            overall_mean=self.overall_mean,
            overall_covariance=self.overall_covariance,
            recent_covariance=self.recent_covariance,
            critic=self.critic,
            novelty_critic=self.novelty_critic,
            direction=self.direction,
            actor=self.actor,
            weights=self.weights,
            td_error=self.td_error.view(len(self.actor), -1),
        )
        self.distribution.anneal(due, spent)


def _padded(features: int, copies: int) -> tuple[int, int]:
    """Their numbers in store, with which each agent's arrays fill whole cache lines."""
    return features + -features % tiles.ALIGNMENT, copies + -copies % (tiles.ALIGNMENT // 2)
