"""The update in plain torch, for a tile of T agents at a time."""

from typing import NamedTuple

import torch
from torch import Tensor

from rc_rl.kernels import natural, tiles
from rc_rl.kernels.natural import Rates
from rc_rl.kernels.natural.policies import Gaussian, Softmax
from rc_rl.kernels.natural.regression import Regression
from rc_rl.kernels.natural.samples import Samples
from rc_rl.kernels.random.reference import uniform


class _State(NamedTuple):
    """What an update changes."""

    features: Tensor
    updates: Tensor
    overall_mean: Tensor
    overall_covariance: Tensor
    recent_covariance: Tensor
    critic: Tensor
    novelty_critic: Tensor
    direction: Tensor
    actor: Tensor
    weights: Tensor
    td_error: Tensor


def run(
    features: Tensor,  # [B, steps, C, P], left centred; steps · C and P are multiples of 16
    notes: Tensor,  # [B, steps, C, NOTES + K], as `rollout` writes them
    due: Tensor,  # [D] int64: the agents to update
    rates: Tensor,  # [B, 7] float64
    keys: Tensor,  # [B] int64
    counts: Tensor,  # [E] int64: the choices of each entry of the action; none for real numbers
    ranges: Tensor,  # [3, W]: real numbers' middles and half ranges, and 1 if they are bounded
    units: Tensor,  # [B, W]: their deviations; 1 for choices
    updates: Tensor,  # [B] int64, advanced like all that follow
    overall_mean: Tensor,  # [B, P] float64, like the next five
    overall_covariance: Tensor,  # [B, P, P]: lower triangles
    recent_covariance: Tensor,
    critic: Tensor,  # [B, 1, P]
    novelty_critic: Tensor,
    direction: Tensor,  # [B, W, P]
    actor: Tensor,  # [B, W, N], N ≤ P; the last feature is a constant 1
    weights: Tensor,  # [B, W, N]: the actor's running average
    td_error: Tensor,  # [B, copies]: the mean |δ|
) -> None:
    policy = Softmax(counts) if len(counts) else Gaussian(ranges)
    every = _State(
        *(features, updates, overall_mean, overall_covariance, recent_covariance),
        *(critic, novelty_critic, direction, actor, weights, td_error),
    )

    def update(tile: Tensor, _: int) -> None:
        own = _State(*(each[tile] for each in every))
        samples, now = Samples(notes[tile]), Rates(*rates[tile].T[..., None])
        statistics = own.updates, own.overall_mean, own.overall_covariance, own.recent_covariance
        x = Regression(own.features.flatten(1, 2), samples.played, actor.shape[2] - 1, *statistics)
        advantage = _advantage(own, x, samples, now, keys[tile])
        _improve(own, x, samples, now, policy, advantage.float(), units[tile])
        for each, new in zip(every, own, strict=True):
            each[tile] = new

    _, steps, copies, size = features.shape
    tiles.for_agents(update, due, natural.peak_bytes(steps * copies, size, actor.shape[1]))


def _advantage(
    own: _State, x: Regression, samples: Samples, rates: Rates[Tensor], keys: Tensor
) -> Tensor:
    """[T, n]: that for reward, and early on that for novelty, each with a deviation of 1."""
    factor = x.factor(x.recent, rates.critic_damping)

    def learn(critic: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
        """Fit one critic. Returns generalised advantages (Schulman et al., 2016), and δ."""
        # It begins at the value of the mean reward, so an offset in the rewards is no news.
        level = samples.mean(reward) / (1 - samples.mean(discount)).clamp(min=1e-6)
        critic[..., x.constant] += torch.where(x.updates[:, None] == 1, level, 0)
        for passes_left in range(natural.CRITIC_PASSES, -1, -1):
            value = x.outputs(critic)[:, 0]
            target = reward + discount * samples.following(value)
            errors = torch.where(samples.begins, target - value, 0)
            advantage = samples.discounted_sums(errors, rates.gamma * rates.trace_decay)
            if passes_left:
                critic += natural.CRITIC_RATE * x.fit(factor, advantage[:, None])
        centred = advantage - samples.mean(advantage)
        least = natural.ROUNDING * samples.mean(reward.abs()) + 1e-300
        return centred / torch.maximum(samples.mean(centred.square()).sqrt(), least), errors

    advantage, errors = learn(own.critic, samples.reward, rates.gamma * ~samples.terminated)
    own.td_error.copy_(samples.mean(errors.abs()))
    if (is_curious := rates.novelty > 0).any():
        rarity = samples.following(x.rarity(_probes(keys, x), natural.RARITY_DAMPING))
        # No end stops its discount, or the agent would shun a goal that lies in new ground.
        fitted = own.novelty_critic.clone()
        curious, _ = learn(fitted, rarity - samples.mean(rarity), rates.gamma)
        own.novelty_critic.copy_(torch.where(is_curious[..., None], fitted, own.novelty_critic))
        advantage = torch.where(is_curious, advantage + rates.novelty * curious, advantage)
    return advantage


def _probes(keys: Tensor, x: Regression) -> Tensor:
    """Random signs [T, P, PROBES], new at each update."""
    count = x.mean.shape[2] * natural.PROBES
    places = torch.arange(count, device=keys.device).view(-1, natural.PROBES)
    draws = uniform(keys[:, None, None], x.updates[:, None, None] * count + places)
    return (draws < 0.5).double() * 2 - 1


def _improve(
    own: _State,
    x: Regression,
    samples: Samples,
    rates: Rates[Tensor],
    policy: Softmax | Gaussian,
    advantage: Tensor,
    units: Tensor,
) -> None:
    actor, direction, size = own.actor, own.direction, own.actor.shape[2]
    padded = torch.constant_pad_nd(actor, (0, direction.shape[2] - size))
    outputs = x.outputs(padded.double()).float()

    # The natural gradient, as the weights that best fit each sample's own gradient.
    gradient = policy.gradient(outputs, samples.choices, advantage) * samples.begins[:, None]
    direction.mul_(natural.MOMENTUM).add_(x.fit(x.factor(x.recent, rates.actor_damping), gradient))

    # Go as far along it as the KL divergence allows.
    change = x.outputs(direction).float()
    divergence = samples.mean(policy.divergence(outputs, change))
    length = (rates.kl / divergence).masked_fill(divergence == 0, 0).sqrt()[..., None]
    shrink = policy.shrink(outputs + length.float() * change, samples, rates.entropy)
    actor.copy_((actor + length * units[..., None] * direction[..., :size]) * shrink[..., None])
    own.weights.lerp_(actor, (2 / (x.updates[:, None, None] + 1)).clamp(min=natural.AVERAGING))
