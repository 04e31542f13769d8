"""Fit the readout to a teacher's actions, in the states that the student itself reaches.

    W = argmin Σ |W x − target(teacher's action)|² + ridge

over every step so far. A copy of good play alone fails at its first mistake, since it has never
seen what follows. So some actions are random, and the student takes over the play as it comes to
agree with the teacher, who goes on giving advice (DAgger; Ross et al., 2011).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from rc_rl.agents.base import Experience, LearnerSettings, Student
from rc_rl.agents.natural.policies import policy_for
from rc_rl.config import per_agent, structural
from rc_rl.config.run import CHUNK
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.kernels.algebra import divide, factorise, product
from rc_rl.state import column, constant

LOGIT_GAP = 4  # between the teacher's choice and the others, so that a softmax mostly takes it
PRIOR_SAMPLES = 3  # the ridge of an empty fit is worth so many samples
MOST_DEMONSTRATED = 2000  # steps of all copies, which a bench gets in one call


class ImitationSettings(LearnerSettings):
    teacher: str | None = structural(
        None, "A run's folder, whose best agent teaches; or a function, as module:name."
    )
    copies: int = structural(8, "Copies of the task that an agent plays.", within=(1, 4096))
    demonstration: float = structural(
        0.2,
        f"The share of the budget, up to {MOST_DEMONSTRATED:,} steps, for the teacher alone.",
        within=(0, 1),
    )
    random_share: float = per_agent(
        0.15, "The share of the actions that are random.", within=(0, 1)
    )
    ridge: float = per_agent(
        1e-4, "Ridge of the fit, as a share of each node's variance.", within=(1e-6, 1e3)
    )

    @classmethod
    def read(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """A folder is kept by its whole path, so that the run can be resumed from anywhere."""
        own = super().read(values, prefix)
        if own.teacher and Path(own.teacher).is_dir():
            return replace(own, teacher=str(Path(own.teacher).absolute()))
        return own


class Imitation(Student):
    """Its weights have the form of the natural actor-critic's, which can go on from them.

    Attributes:
        centre: [B, 1, P]: the first chunk's mean features. The sums are taken about it.
        products, moments: The sums of xxᵀ [B, P, P] and of target · xᵀ [B, W, P].
        control: [B]: the chance that the student acts, and not the teacher.
    """

    Settings: ClassVar[type[Any]] = ImitationSettings
    needs_constant = True
    follows_new_scales = False
    output_name = "policy"

    def __init__(
        self, settings: Sequence[Any], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.space, self.distribution = spec.action_space, policy_for(spec.action_space)
        agents, copies, width = len(seeds), settings[0].copies, self.space.width
        self.action_code = constant(self.space.code())
        self.random_share = constant(column(settings, "random_share").repeat_interleave(copies))
        self.ridge = constant(column(settings, "ridge", torch.float64)[:, None])

        self.slot = torch.zeros(1, dtype=torch.int64)
        self.features = torch.zeros(agents, CHUNK, copies, features)
        self.targets = torch.zeros(agents, CHUNK, copies, width)
        self.guesses = torch.zeros_like(self.targets)  # the student's actions, as targets
        self.played = torch.zeros(agents, CHUNK, copies, dtype=torch.bool)
        self.centre = torch.zeros(agents, 1, features)
        self.products = torch.zeros(agents, features, features, dtype=torch.float64)
        self.moments = torch.zeros(agents, width, features, dtype=torch.float64)
        self.agreement, self.control = torch.zeros(agents), torch.zeros(agents)
        self.weights = torch.zeros(agents, width, features)

    def draw(self, step: Tensor) -> Tensor:
        return self.chunk_draws(self.keys, step, 2 + self.space.width)

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        assert seen.advice is not None
        own = self.greedy(seen)
        for table, newest in (
            (self.features, seen.features),
            (self.targets, self._target(seen.advice)),
            (self.guesses, self._target(own)),
            (self.played, seen.active & ~seen.now.last),
        ):
            table.index_copy_(1, self.slot, newest.view_as(table[:, :1]))
        self.slot.add_(1).remainder_(CHUNK)
        takes_over = draw[:, 0] < self.control.repeat_interleave(self.played.shape[2])
        return self.explore(_where(takes_over, own, seen.advice), seen.now, draw)

    def explore(self, action: Tensor, now: TimeStep, draw: Tensor) -> Tensor:
        if now.allowed is None:
            with action.device:
                random = self.space.at_random(draw[:, 2:])
        else:
            random = self.space.allowed_at_random(draw[:, 2:], now.allowed)
        return _where(draw[:, 1] < self.random_share, random, action)

    def _target(self, action: Tensor) -> Tensor:
        return (
            LOGIT_GAP * self.space.encode(action, self.action_code) if self.space.counts else action
        )

    def between_chunks(self, steps: int, active: Tensor, spent: Tensor) -> None:
        played = self.played.flatten(1)
        has_news = played.any(1)
        self.agreement.copy_(self._agreement(played).where(has_news, self.agreement))
        self._add_to_the_sums(played)
        self.weights.copy_(self._fit().where(has_news[:, None, None], self.weights))
        self.control.copy_(torch.maximum(self.agreement, spent.float()))
        self.played.zero_()

    def _agreement(self, played: Tensor) -> Tensor:
        """Return [B]: 1 if the student chose as the teacher did, and 0 if no better than chance."""
        targets, guesses = self.targets.flatten(1, 2), self.guesses.flatten(1, 2)
        shares = (played / played.sum(1, True).clamp(min=1))[:, None]
        missed, spread = (
            product(self.launch, shares, (targets - others).square()).cumsum(2)[:, 0, -1]
            for others in (guesses, product(self.launch, shares, targets))
        )
        return (1 - missed / (2 * spread + 1e-30)).clamp(min=0)

    def _add_to_the_sums(self, played: Tensor) -> None:
        features, count = self.features.flatten(1, 2), played.sum(1)[:, None, None]
        mean = product(self.launch, played[:, None] / count.clamp(min=1), features)
        mean[..., -1] = 0  # the constant stays 1
        self.centre.copy_(self.centre.where(self.products[:, -1:, -1:] > 0, mean))
        rows = (features - self.centre).where(played[..., None], 0)
        products = rows.new_empty(self.products.shape)
        self.launch("gram", rows, played, products)
        self.products += products
        targets = self.targets.flatten(1, 2).where(played[..., None], 0)
        self.moments += product(self.launch, targets.mT, rows)

    def _fit(self) -> Tensor:
        count = self.products[:, -1:, -1].clamp(min=1)
        mean, level = (
            self.products[:, -1:] / count[..., None],
            self.moments[..., -1:] / count[..., None],
        )
        covariance = self.products / count[..., None] - mean.mT * mean
        variance = covariance.diagonal(0, 1, 2)
        least = 1e-6 * (mean + self.centre)[:, 0].square() + 1e-30  # below this is only rounding
        variance += (self.ridge + PRIOR_SAMPLES / count) * (variance + least)
        factor, weights = (
            covariance.float(),
            (self.moments / count[..., None] - level * mean).float(),
        )
        failed = factorise(factor)[:, None, None]
        divide(self.launch, weights, factor)
        weights[..., -1] = 0
        weights[..., -1] = level[..., 0] - self.dot(weights, (mean + self.centre)[:, 0])
        return weights.where(~failed, self.weights)

    def greedy(self, seen: Experience) -> Tensor:
        return self.distribution.best(seen.masked(self.outputs(seen.features)))

    def outputs(self, features: Tensor) -> Tensor:
        return self.dot(self.weights, features)

    def policy(self) -> dict[str, Tensor]:
        return {"weights": self.weights}

    def diagnostics(self) -> dict[str, Tensor]:
        return {"agreement": self.agreement}

    @classmethod
    def copies(cls, settings: ImitationSettings) -> int:
        return settings.copies

    @classmethod
    def least_steps(cls, settings: ImitationSettings) -> int:
        return 10 * settings.copies

    @classmethod
    def demonstration_steps(cls, settings: ImitationSettings, steps: int) -> int:
        in_all = min(settings.demonstration * steps, MOST_DEMONSTRATED)
        return CHUNK * -int(-in_all // (settings.copies * CHUNK))

    @classmethod
    def check(cls, settings: ImitationSettings, spec: TaskSpec) -> None:
        """It takes actions of any kind."""

    @classmethod
    def bytes_per_agent(cls, settings: Any, features: int, spec: TaskSpec) -> int:
        per_sample = 9 * features + 40 * spec.action_space.width
        return CHUNK * settings.copies * per_sample + 24 * features**2


def _where(flags: Tensor, these: Tensor, others: Tensor) -> Tensor:
    """Choose between two actions for each row."""
    return these.where(flags.view(-1, *[1] * (these.dim() - 1)), others)
