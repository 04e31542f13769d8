"""The rule: after each rollout, take one natural-gradient step on the last few."""

import torch
from torch import Tensor

from rc_rl.agents.natural import foresight
from rc_rl.agents.natural.mask_learning import Rollout
from rc_rl.agents.natural.regression import Factor, Regression
from rc_rl.agents.natural.rollouts import PROBES, RolloutLearner
from rc_rl.agents.natural.samples import Samples
from rc_rl.agents.natural.settings import scheduled
from rc_rl.state import may_hold

RECENT_SHARE = 0.9  # of the remembered samples in the recent covariance
LEAST_VARIANCE = 1e-6  # of a feature's squared mean: below this it varies only by rounding
SPARE_DAMPING = 1e-5  # about the most that float32 takes from an eigenvalue
CRITIC_PASSES = 3
MOST_RATIO = 2  # a sample that the present policy would take more often counts at most so much
ROUNDING = 1e-5  # of the mean |reward|: advantages this small are rounding, and no signal
RARITY_DAMPING = 1e-3
REACH_STEP = 1.5  # the most by which the scale of an unbounded action changes in one update
MASK_KL = 0.5  # of the actor's
MASK_UNTIL = 0.8  # of the budget; the averaged weights then settle on a fixed mask
AVERAGING = 0.1  # the newest actor's share in the weights that are kept


class NaturalActorCritic(RolloutLearner):
    """Policy and value are linear in the features, so each natural gradient is a ridge regression.

    `update` is the rule, and a subclass may override any of its steps. It never reads a tensor on
    the host. It sees a group of the agents, to which each tensor attribute is cut.
    """

    def update(self, newest: slice, active: Tensor, spent: Tensor) -> None:
        """Fit the critics, and then move the actor along the natural gradient."""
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
