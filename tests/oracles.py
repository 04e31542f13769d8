"""Independent solutions: the delay equation by SciPy, and the natural actor-critic by NumPy."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import softmax
from scipy.stats import entropy


def scipy_states(levels, loop, node, drifted=lambda n: {}):
    """x at the end of each node, by the method of steps. Time is in units of τ_L.

    `drifted` gives any other β, κ or φ during the n-th level.
    """
    width, ratio = loop.theta / loop.tau_low, loop.tau_low / (loop.tau_high or np.inf)
    state, pieces, samples = [0.0, loop.beta * node(loop.phi) if ratio else 0], [], []
    for n, u in enumerate(levels):
        past = pieces[n - loop.delay] if n >= loop.delay else lambda t: (0.0,)
        now = {"beta": loop.beta, "kappa": loop.kappa, "phi": loop.phi} | drifted(n)

        def slope(t, state, past=past, u=u, now=now):
            x, y = state
            z = now["kappa"] * past(t)[0] + loop.drive_gain * u + now["phi"]
            return -(1 + ratio) * x - y + now["beta"] * node(z), ratio * x

        solution = solve_ivp(
            slope, (0, width), state, "DOP853", dense_output=True, rtol=1e-8, atol=1e-10
        )
        pieces.append(solution.sol)
        state = solution.y[:, -1]
        samples.append(state[0])
    return np.array(samples)


def natural_update(old, settings, spent, probes, action_space):
    """One agent's update in float64, as docs/model.md gives it. `old` holds the learner's arrays.

    It takes one discrete or any continuous actions. Returns the new critics and the new actor.
    """
    steps, copies, size = old["features"].shape
    x, played, number = old["features"].reshape(-1, size), old["played"].ravel() > 0, old["updates"]
    begins = np.pad((old["played"][1:] > 0) & (old["last"][:-1] == 0), ((0, 1), (0, 0))).ravel()
    mean, newest = x[played].mean(0), np.cov(x[played].T, bias=True)
    drift = mean - old["overall_mean"][0]
    overall_mean = old["overall_mean"][0] + drift / number
    overall = _symmetric(old["overall_covariance"]) + np.outer(drift, drift) / number
    overall += (newest - overall) / number
    recent = 0.7 * _symmetric(old["recent_covariance"]) + 0.3 * newest if number > 1 else newest
    ridge = np.diag(np.maximum(overall.diagonal(), recent.diagonal()) + 1e-6 * overall_mean**2)

    def scheduled(name):
        start, final = (getattr(settings, f"{name}_{end}") for end in ("start", "final"))
        return start * (final / start) ** spent

    def following(values):
        return np.roll(values.ravel(), -copies)

    def fit(targets, damping):
        weights = np.linalg.solve(recent + damping * ridge, (x - mean).T @ targets / played.sum())
        weights[-1] += targets.sum(0) / played.sum() - mean @ weights
        return weights

    def advantages(critic, reward, discount):
        errors = reward + discount * following(x @ critic) - x @ critic
        critic[-1] += errors[begins].mean() / (1 - discount[begins].mean())
        for is_fitted in True, True, False:
            sums = begins * (reward + discount * following(x @ critic) - x @ critic)
            for n in np.flatnonzero(begins)[::-1]:
                sums[n] += settings.gamma * settings.trace_decay * sums[n + copies]
            critic += is_fitted * 0.5 * fit(sums, settings.critic_damping)
        return begins * (sums - sums[begins].mean()) / sums[begins].std()

    critics, everywhere = old["critics"].copy(), np.full(len(x), settings.gamma)
    ends = following(old["terminated"])
    advantage = advantages(critics[0], following(old["rewards"]), everywhere * (1 - ends))
    if (weight := settings.novelty * (1 - spent / settings.novelty_until)) > 0:
        white = np.linalg.solve(np.linalg.cholesky(overall + 1e-3 * ridge), (x - overall_mean).T)
        rarity = following(np.linalg.norm(probes @ white, axis=0))
        advantage += weight * advantages(critics[1], rarity - rarity[begins].mean(), everywhere)

    outputs, choices = x @ old["actor"].T, old["choices"].reshape(steps * copies, -1)
    if is_discrete := hasattr(action_space, "count"):
        chances = softmax(outputs, 1)
        gradient = advantage[:, None] * ((choices == np.arange(action_space.count)) - chances)
    else:
        low, high = np.array([action_space.low, action_space.high])
        place = (2 * outputs - low - high) / (high - low)
        gradient = advantage[:, None] * choices - begins[:, None] * (place - place.clip(-1.6, 1.6))
    direction = 0.5 * old["direction"] + fit(gradient, settings.actor_damping).T
    change = x @ direction.T
    squares = (change**2).sum(1)
    squares = _variance(chances, change) + 0.01 * squares if is_discrete else squares
    length = np.sqrt(2 * scheduled("kl") / squares[begins].mean())
    actor = old["actor"] + length * old["units"].T * direction
    if is_discrete:
        chances = softmax(logits := x[begins] @ actor.T, 1)
        lacking = (
            scheduled("entropy") * np.log(action_space.count) - entropy(chances, axis=1).mean()
        )
        actor *= 1 - np.clip(lacking / _variance(chances, logits).mean(), 0, 0.1)
    return critics, actor


def _symmetric(matrix):
    return np.tril(matrix) + np.tril(matrix, -1).T


def _variance(chances, values):
    return (chances * values**2).sum(1) - (chances * values).sum(1) ** 2
