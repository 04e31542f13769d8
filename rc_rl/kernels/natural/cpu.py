"""The update in Numba. Each agent's is whole in one thread, so its rollout stays in the cache."""

from typing import Any

import numpy as np
from numba import njit, prange

from rc_rl.kernels.natural import AVERAGING, MOMENTUM, RARITY_DAMPING
from rc_rl.kernels.natural import cpu_critic as critics
from rc_rl.kernels.natural import cpu_policies as policies
from rc_rl.kernels.natural import cpu_regression as regression
from rc_rl.kernels.rollout import LAST, NOTES, PLAYED, REWARD, TERMINATED
from rc_rl.kernels.simd import FUSED, f32, on_tensors


@njit(parallel=True, **FUSED)
def _population(
    features: np.ndarray,
    notes: np.ndarray,
    due: np.ndarray,
    rates: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    ranges: np.ndarray,
    units: np.ndarray,
    updates: np.ndarray,
    overall_mean: np.ndarray,
    overall_covariance: np.ndarray,
    recent_covariance: np.ndarray,
    critic: np.ndarray,
    novelty_critic: np.ndarray,
    direction: np.ndarray,
    actor: np.ndarray,
    weights: np.ndarray,
    td_error: np.ndarray,
) -> None:
    for place in prange(len(due)):
        b = due[place]
        updates[b] += 1
        statistics = updates[b], overall_mean[b], overall_covariance[b], recent_covariance[b]
        values = critic[b, 0], novelty_critic[b, 0], td_error[b]
        policy = counts, ranges, units[b], direction[b], actor[b], weights[b]
        _update(features[b], notes[b], rates[b], keys[b], statistics, values, policy)


@njit(**FUSED)
def _update(
    features: np.ndarray,
    notes: np.ndarray,
    rates: np.ndarray,
    key: int,
    statistics: Any,
    values: Any,
    policy: Any,
) -> None:
    gamma, trace_decay, actor_damping, critic_damping, novelty, kl, entropy = rates
    updates, _, overall, recent = statistics
    critic, novelty_critic, td_error = values
    _, _, _, _, actor, weights = policy
    _, copies, size = features.shape
    notes, constant = notes.reshape(-1, notes.shape[2]), actor.shape[1] - 1
    x = regression.centre(features.reshape(-1, size), notes[:, PLAYED], constant, statistics)

    begins, (reward, discount) = np.zeros(len(notes), np.bool_), np.zeros((2, len(notes)))
    for j in range(len(notes) - copies):
        following = notes[j + copies]
        if following[PLAYED] and not notes[j, LAST]:
            begins[j], reward[j] = True, following[REWARD]
            discount[j] = 0 if following[TERMINATED] else gamma

    given = regression.factor(x, recent, critic_damping), begins, copies, gamma * trace_decay
    advantage, error = critics.learn(x, given, updates == 1, critic, reward, discount)
    td_error[:] = error
    if novelty > 0:
        factor = regression.factor(x, overall, RARITY_DAMPING)
        rarity = regression.rarity(x, factor, key, statistics)
        for j in range(len(notes) - copies):
            reward[j], discount[j] = rarity[j + copies], gamma
        usual = critics.mean(reward, begins)
        for j in range(len(notes)):
            reward[j] -= usual
        curious, _ = critics.learn(x, given, updates == 1, novelty_critic, reward, discount)
        for j in range(len(notes)):
            advantage[j] += novelty * curious[j]

    samples = begins, notes[:, NOTES:], advantage
    _improve(x, regression.factor(x, recent, actor_damping), samples, kl, entropy, policy)
    share = f32(max(2 / (updates + 1), AVERAGING))
    for k, i in np.ndindex(actor.shape):
        weights[k, i] += share * (actor[k, i] - weights[k, i])


@njit(**FUSED)
def _improve(
    x: Any, factor: np.ndarray, samples: Any, kl: float, entropy: float, policy: Any
) -> None:
    counts, ranges, units, direction, actor, _ = policy
    begins, _, _ = samples
    padded = np.zeros(direction.shape)
    for k, i in np.ndindex(actor.shape):
        padded[k, i] = actor[k, i]
    outputs = regression.outputs(x, padded)
    chances = policies.chances_of(counts, outputs)
    gradient = policies.gradient(counts, ranges, outputs, chances, samples)
    natural = regression.fit(x, factor, gradient)
    for k, i in np.ndindex(direction.shape):
        direction[k, i] = MOMENTUM * direction[k, i] + natural[k, i]

    change = regression.outputs(x, direction)
    divergence = policies.divergence(counts, chances, change, begins)
    length = 0.0 if divergence == 0 else np.sqrt(kl / divergence)
    shrink = policies.shrink(counts, outputs, length, change, begins, entropy)
    for k, i in np.ndindex(actor.shape):
        actor[k, i] = (actor[k, i] + length * units[k] * direction[k, i]) * shrink


run = on_tensors(_population)
