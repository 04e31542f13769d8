"""The rule: play a rollout, and then take one natural-gradient step on the last few."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from rc_rl.agents.base import Experience, Learner
from rc_rl.agents.natural import foresight
from rc_rl.agents.natural.mask_learning import MaskLearning, Rollout
from rc_rl.agents.natural.policies import policy_for
from rc_rl.agents.natural.regression import Factor, Regression
from rc_rl.agents.natural.samples import Samples
from rc_rl.agents.natural.settings import NaturalSettings, for_budget, schedule, scheduled, setting
from rc_rl.config.run import CHUNK
from rc_rl.envs import TaskSpec
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.reservoirs.base import Reservoir
from rc_rl.state import constant, large_zeros, may_hold

RECENT_SHARE = 0.9  # of the remembered samples in the recent covariance
LEAST_VARIANCE = 1e-6  # of a feature's squared mean: below this it varies only by rounding
SPARE_DAMPING = 1e-5  # about the most that float32 takes from an eigenvalue
CRITIC_PASSES = 3
MOST_RATIO = 2  # a sample that the present policy would take more often counts at most so much
ROUNDING = 1e-5  # of the mean |reward|: advantages this small are rounding, and no signal
PROBES, RARITY_DAMPING = 16, 1e-3
REACH_STEP = 1.5  # the most by which the scale of an unbounded action changes in one update
MASK_KL = 0.5  # of the actor's
MASK_UNTIL = 0.8  # of the budget; the averaged weights then settle on a fixed mask
LEAST_STEPS = 10  # of each copy
AVERAGING = 0.1  # the newest actor's share in the weights that are kept
FIGURES = ("kl", "entropy", "deviation", "explained_variance", "foresight")
GROUP_BYTES = {"cpu": 2**25, "cuda": 2**32}  # for one `update`; on a CPU it stays in the cache


class NaturalActorCritic(Learner):
    """Policy and value are linear in the features, so each natural gradient is a ridge regression.

    `update` is the rule, and a subclass may override any of its steps. It never reads a tensor on
    the host. It sees a group of the agents, to which each tensor attribute is cut.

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

    # The update

    def update(self, newest: slice, active: Tensor, spent: Tensor) -> None:
        """Learn from the remembered steps, of which the `newest` are the latest rollout.

        `spent` is the share of its budget that each agent has used.
        """
        outcomes = self.last, self.rewards, self.terminated, self.choices, self.allowed
        samples = Samples(self.launch, newest, self.played & active, *outcomes)
        features = self.features.flatten(1, 2)
        x = Regression(self.launch, features, samples.played, samples.newest, self.centre)
        self.track_covariance(x, active)
        outputs = x.outputs(self.actor).float()
        self.weigh_samples(samples, outputs)
        gradient = self.advantage(x, samples, spent).float() * samples.ratio * samples.score
        gradient -= self.distribution.excess(outputs)
        direction = self.natural_gradient(x, samples, gradient)
        actor = self.improved_actor(x, samples, outputs, direction, spent)
        if self.masks:
            kl = MASK_KL * scheduled(self.kl_schedule, spent) * (active & (spent < MASK_UNTIL))
            self.improve_masks(x, samples, newest, outputs, gradient, kl / len(self.masks))

        share = (2 / (self.updates[:, None, None] + 1)).clamp(min=AVERAGING)
        self.actor.copy_(actor.where(active, self.actor))
        self.weights += (share * (self.actor - self.weights)).where(active, 0)
        if self.reach is not None:
            self.reach.copy_(self.next_reach(x, samples, outputs).where(active, self.reach))
        self.set_units(spent)

    def set_units(self, spent: Tensor) -> None:
        units = self.distribution.units(scheduled(self.deviation_schedule, spent))
        self.units.copy_(units if self.reach is None else units * self.reach)

    def weigh_samples(self, samples: Samples, outputs: Tensor) -> None:
        """Set each sample's `ratio` and `score`, for the present policy."""
        now, samples.score = self.distribution.score(samples, outputs, self.units)
        then = self.log_chances.view_as(now)
        then[..., samples.newest] = now[..., samples.newest]
        samples.ratio = (now - then).exp().clamp(max=MOST_RATIO).where(samples.played, 0)

    def track_covariance(self, x: Regression, active: Tensor) -> None:
        """Keep the features' covariance over the last few rollouts, and over all so far."""
        updates = self.updates[:, None, None].float()
        share, drift = active / updates, (x.mean - self.overall_mean).float()
        self.overall_mean += share * drift
        with_the_drift = (((1 - share) * drift).mT * drift).add_(x.covariance)
        self.overall_covariance.mul_(1 - share).add_(with_the_drift.mul_(share))
        share = share.clamp(min=RECENT_SHARE * self.rollout / self.features.shape[1]) * active
        self.recent_covariance.mul_(1 - share).add_(share * x.covariance)

    def advantage(self, x: Regression, samples: Samples, spent: Tensor) -> Tensor:
        """Return [B, 1, n]: the advantage for reward, and early on that for novelty as well."""
        factor = self.damped(x, self.recent_covariance, self.critic_damping)
        at_once = self.surprise(x, samples, factor)
        weight = self.novelty_weight(samples, at_once, spent)
        rarity = torch.zeros_like(samples.reward)
        if self._seeks_novelty and may_hold(weight > 0):
            rarity = samples.following(self.rarity(x, samples)).where(weight > 0, 0)
        rewards = torch.cat([samples.reward, rarity - samples.mean(rarity)], 1)
        # No end stops novelty's discount, or the agent would shun a goal that lies in new ground.
        goes_on = torch.cat([~samples.terminated, torch.ones_like(samples.terminated)], 1)
        advantages = self.fit_critics(x, samples, factor, rewards, self.gamma * goes_on)

        least = ROUNDING * samples.mean(rewards.abs()) + 1e-300
        deviations = torch.maximum(samples.variance(advantages).sqrt(), least)
        for_reward, for_novelty = (advantages / deviations).split(1, 1)
        for_reward = self.with_foresight(
            x, samples, factor, at_once / deviations[:, :1], for_reward
        )
        advantage = for_reward + weight * for_novelty
        return advantage - samples.mean(advantage)

    def surprise(self, x: Regression, samples: Samples, factor: Factor) -> Tensor:
        """Return [B, 1, n]: the next reward, less what the state alone would lead one to expect."""
        errors = samples.reward - x.outputs(self.next_reward)
        errors = (errors - samples.mean(errors)).where(samples.begins, 0)
        return errors - _step_towards(x, samples, factor, self.next_reward, errors, 1)

    def novelty_weight(self, samples: Samples, surprise: Tensor, spent: Tensor) -> Tensor:
        """Return [B, 1, 1]. It falls with time, and is low if the reward follows from the state.

        Such a reward leads the way by itself, and the rare states are then mostly falls.
        """
        spread, size = samples.variance(samples.reward), samples.mean(samples.reward.abs())
        unforeseen = (3 * samples.variance(surprise) / spread - 1).clamp(0, 1)
        unforeseen = unforeseen.where(spread.sqrt() > ROUNDING * size, 1)
        return (self.novelty * unforeseen * (1 - spent / self.novelty_until)).clamp(min=0)

    def with_foresight(
        self, x: Regression, samples: Samples, factor: Factor, at_once: Tensor, whole: Tensor
    ) -> Tensor:
        """Return the `whole` advantage, with less weight on later rewards if they matter little."""
        parts = torch.cat([at_once, whole - at_once], 1)
        parts -= samples.mean(parts)
        new = foresight.new_evidence(x, samples, factor, parts)
        goes_on = samples.played.any(2, True)
        self.evidence.copy_(foresight.with_new(self.evidence, new).where(goes_on, self.evidence))
        weight = foresight.foresight_from(self.evidence).where(
            self.foresight.isnan(), self.foresight
        )
        self._note("foresight", weight)
        return parts[:, :1] + weight * parts[:, 1:]

    def rarity(self, x: Regression, samples: Samples) -> Tensor:
        """Return [B, 1, n]: each sample's Mahalanobis distance from all so far, up to a factor."""
        draws = self.actor.new_empty((1, len(self.actor), PROBES * self.actor.shape[2]))
        self.launch("random", self.probe_keys, self.updates[:1], draws)
        probes = (draws < 0.5).view(len(self.actor), PROBES, -1) * 2 - 1
        factor = self.damped(x, self.overall_covariance, RARITY_DAMPING)
        distances = x.distances(factor, self.overall_mean, probes)
        return samples.total(distances.square_()).sqrt().double()

    def fit_critics(
        self, x: Regression, samples: Samples, factor: Factor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        """Fit both critics, and return their generalised advantages (Schulman et al., 2016)."""
        # A trace is cut where the present policy would not have gone on so (Munos et al., 2016).
        decay = self.gamma * self.trace_decay * samples.following(samples.ratio).clamp(max=1)

        def td_errors(values: Tensor) -> Tensor:
            targets = rewards + discounts * samples.following(values)
            return (targets - values).where(samples.begins, 0)

        # The passes would take long to follow a change in the level of the rewards.
        values = x.outputs(self.critics)
        rise = samples.mean(td_errors(values)) / samples.mean(1 - discounts).clamp(min=1e-6)
        self.critics[..., -1:] += rise
        values += rise
        for _ in range(CRITIC_PASSES):
            advantages = samples.discounted_sums(td_errors(values), decay)
            values += _step_towards(x, samples, factor, self.critics, advantages, self.critic_step)
        advantages = samples.discounted_sums(errors := td_errors(values), decay)

        self.td_error.view(len(errors), 1, -1).copy_(samples.mean(errors[:, :1].abs()))
        both = torch.cat([advantages[:, :1], (advantages + values)[:, :1]], 1)
        missed, whole = samples.variance(both).split(1, 1)
        self._note("explained_variance", 1 - missed / whole)
        return advantages

    def natural_gradient(self, x: Regression, samples: Samples, gradient: Tensor) -> Tensor:
        """Return the weights whose outputs best match each sample's own policy `gradient`."""
        factor = self.damped(x, self.recent_covariance, self.actor_damping)
        return x.fit(factor, gradient.where(samples.begins, 0))

    def improved_actor(
        self, x: Regression, samples: Samples, outputs: Tensor, direction: Tensor, spent: Tensor
    ) -> Tensor:
        """Go along `direction` as far as the KL divergence allows, and keep enough entropy."""
        policy, change = self.distribution, x.outputs(direction).float()
        divergence = policy.divergence(samples, outputs, change)
        length = (scheduled(self.kl_schedule, spent) / divergence).where(divergence != 0, 0).sqrt()
        step, entropy = length * self.units.mT, scheduled(self.entropy_schedule, spent)
        after = outputs + step.float() * change
        shrink, figures = policy.keep_random(samples, outputs, after, self.units, entropy)
        for name, value in figures.items():
            self._note(name, value)
        return (shrink * (self.actor + step * direction)).float()

    def improve_masks(
        self,
        x: Regression,
        samples: Samples,
        newest: slice,
        outputs: Tensor,
        gradient: Tensor,
        kl: Tensor,
    ) -> None:
        """Give each mask a step of this `kl`. Only the newest rollout was played with them."""
        if not may_hold(kl > 0):
            return
        assert self.inputs is not None
        new = samples.newest
        rollout = Rollout(
            inputs=self.inputs[:, newest],
            states=self.features[:, newest, :, :-1] + x.mean[:, None, :, :-1].float(),
            begins=self.last.roll(1, 1)[:, newest].contiguous(),
            played=samples.played[:, 0, new].contiguous(),
            variances=self.recent_covariance.diagonal(0, 1, 2)[:, None],
            readout=self.actor / self.units.mT,
            gradient=gradient.where(samples.begins, 0)[..., new],
        )

        def divergence(change: Tensor) -> Tensor:
            padded, is_new = torch.zeros_like(outputs), torch.zeros_like(samples.reward)
            padded[..., new], is_new[..., new] = change, 1
            return self.distribution.divergence(samples, outputs, padded) / samples.mean(is_new)

        for mask in self.masks:
            mask.update(rollout, divergence, kl)

    def next_reach(self, x: Regression, samples: Samples, outputs: Tensor) -> Tensor:
        """Return [B, 1, W]: what stands for half the range of each action that has no bounds.

        It follows how much the action varies between states, and how far it has lately moved.
        """
        assert self.reach is not None
        varied = samples.variance(outputs).sqrt()
        moved = samples.mean(x.outputs(self.actor - self.weights).square()).sqrt()
        wanted = (
            (2 * varied + 2 * moved)
            .mT.float()
            .clamp(self.reach / REACH_STEP, self.reach * REACH_STEP)
        )
        return wanted.clamp(1e-9, 1e12).where(self.distribution.is_unbounded, 1)

    def _note(self, figure: str, value: Tensor) -> None:
        self.figures[:, FIGURES.index(figure)] = value[:, 0]

    def damped(self, x: Regression, covariance: Tensor, damping: Tensor | float) -> Factor:
        """Factorise `covariance`, with `damping` times each feature's variance as the ridge.

        If rounding has left it with no factor, this fit does nothing, and later ones damp more.
        """
        overall = self.overall_covariance.diagonal(0, 1, 2)
        recent = self.recent_covariance.diagonal(0, 1, 2)
        least = LEAST_VARIANCE * self.overall_mean.square() + 1e-30
        variance = torch.maximum(overall, recent)[:, None] + least
        factor = x.factor(covariance, (damping + self.spare_damping) * variance)
        self.spare_damping += factor.failed * (self.spare_damping + SPARE_DAMPING)
        return factor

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


def _step_towards(
    x: Regression,
    samples: Samples,
    factor: Factor,
    weights: Tensor,
    errors: Tensor,
    most: Tensor | int,
) -> Tensor:
    """Change `weights` in place to fit their outputs' `errors`. Returns the outputs' change."""
    change = x.outputs(step := x.fit(factor, errors))
    # The covariance lags behind the samples, so a whole step could overshoot.
    length = samples.mean(change * errors) / (samples.mean(change.square()) + 1e-300)
    length = length.clamp(min=0).clamp(max=most)
    weights += length * step
    return length * change


def _samples(settings: Any) -> int:
    return settings.reuse * settings.rollout * settings.copies


def _update_bytes(settings: Any, features: int, width: int) -> int:
    """Return what one agent's update works on, at its peak."""
    per_sample = 4 * features + 4 * features // settings.reuse + 48 * width + 4 * PROBES + 260
    per_sample += settings.learn_mask * 28 * features // settings.reuse
    return _samples(settings) * per_sample + 20 * features * (features + 2 * width)
