"""Independent solutions: the delay equation by SciPy, and the natural actor-critic by NumPy."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import softmax
from scipy.stats import entropy


def scipy_states(levels, loop, node, drifted=lambda n: {}):
    """x at each node's sampling phase, by the method of steps. Time is in units of τ_L.

    `drifted` gives any other β, κ or φ during the n-th level.
    """
    width, ratio = loop.theta / loop.tau_low, loop.tau_low / (loop.tau_high or np.inf)
    state, pieces, samples = [0.0, loop.beta * node(loop.phi) if ratio else 0], [], []
    whole, lag = int(loop.delay), loop.delay % 1 * width

    def past(n, t):
        n, t = (n - whole, t - lag) if t >= lag else (n - whole - 1, t - lag + width)
        return pieces[n](t)[0] if n >= 0 else 0.0

    for n, u in enumerate(levels):
        now = {"beta": loop.beta, "kappa": loop.kappa, "phi": loop.phi} | drifted(n)

        def slope(t, state, n=n, u=u, now=now):
            x, y = state
            z = now["kappa"] * past(n, t) + loop.drive_gain * u + now["phi"]
            return -(1 + ratio) * x - y + now["beta"] * node(z), ratio * x

        solution = solve_ivp(
            slope, (0, width), state, "DOP853", dense_output=True, rtol=1e-8, atol=1e-10
        )
        pieces.append(solution.sol)
        state = solution.y[:, -1]
        samples.append(solution.sol(loop.sample_phase * width)[0])
    return np.array(samples)


def natural_update(old, settings, spent, probes, action_space):
    """One agent's update in float64, as docs/model.md gives it. `old` holds the learner's arrays.

    It takes one discrete or any continuous actions. Returns the new critics, the new actor, and the
    features that were played.
    """
    (steps, copies, _), number = old["features"].shape, int(old["updates"])

    def in_time(name):
        return np.roll(old[name], -number * settings.rollout, 0).reshape(steps * copies, -1)

    def following(values):
        return np.roll(values.ravel(), -copies)

    def scheduled(name):
        start, final = (getattr(settings, f"{name}_{end}") for end in ("start", "final"))
        return start * (final / start) ** spent

    played, is_new = (
        in_time("played").ravel() > 0,
        np.arange(steps * copies) // copies >= steps - settings.rollout,
    )
    x = in_time("features") + np.outer(~is_new, old["centre"])
    begins = played & np.pad(played[copies:], (0, copies)) & (in_time("last").ravel() == 0)
    mean = x[played].mean(0)
    newest = (x - mean)[played & is_new].T @ (x - mean)[played & is_new] / (played & is_new).sum()
    drift = mean - old["overall_mean"][0]
    overall_mean = old["overall_mean"][0] + drift / number
    overall = _symmetric(old["overall_covariance"]) + np.outer(drift, drift) / number
    overall += (newest - overall) / number
    recent = _symmetric(old["recent_covariance"])
    recent += max(0.9 / settings.reuse, 1 / number) * (newest - recent)
    ridge = np.diag(np.maximum(overall.diagonal(), recent.diagonal()) + 1e-6 * overall_mean**2)

    def fit(targets, damping):
        weights = np.linalg.solve(recent + damping * ridge, (x - mean).T @ targets / played.sum())
        weights[-1] += targets.sum(0) / played.sum() - mean @ weights
        return weights

    outputs, choices, units = x @ old["actor"].T, in_time("choices"), old["units"]
    if is_discrete := hasattr(action_space, "count"):
        chances, chosen, excess = softmax(outputs, 1), choices == np.arange(action_space.count), 0
        log_chance, score = np.log(chances[chosen]), chosen - chances
    else:
        low, high = np.array([action_space.low, action_space.high])
        place, score = (2 * outputs - low - high) / (high - low), (choices - outputs) / units
        log_chance, excess = -(score**2 / 2 + np.log(units)).sum(1), place - place.clip(-1.6, 1.6)
    ratio = np.where(
        is_new, 1, np.exp((log_chance - in_time("log_chances")[:, 0]).clip(max=np.log(2)))
    )

    def centred(values):
        return begins * (values - values[begins].mean())

    def step_length(change, errors):
        change = change[begins]
        return np.clip(change @ errors[begins] / (change @ change + 1e-300), 0, 1)

    def advantages(critic, reward, discount):
        def summed(trace_decay):
            sums = begins * (reward + discount * following(x @ critic) - x @ critic)
            for n in np.flatnonzero(begins)[::-1]:
                sums[n] += (
                    settings.gamma * trace_decay * min(ratio[n + copies], 1) * sums[n + copies]
                )
            return sums

        critic[-1] += summed(0)[begins].mean() / (1 - discount[begins].mean())
        for _ in range(3):
            step = fit(sums := summed(settings.trace_decay), settings.critic_damping)
            critic += min(step_length(x @ step, sums), settings.critic_step) * step
        return centred(summed(settings.trace_decay))

    rewards = following(in_time("rewards"))
    at_once = centred(rewards - x @ old["next_reward"][0])
    change = x @ fit(at_once, settings.critic_damping)
    at_once = centred(at_once - step_length(change, at_once) * change)
    critics, everywhere = old["critics"].copy(), np.full(len(x), settings.gamma)
    whole = advantages(critics[0], rewards, everywhere * (1 - following(in_time("terminated"))))
    parts = np.array([at_once, whole - at_once]) / whole[begins].std()

    def whitened_gradient(part, half):
        terms = (part * is_new * (np.arange(len(x)) % 2 == half))[:, None] * score / played.sum()
        root = np.linalg.cholesky(recent + settings.critic_damping * ridge)
        return np.append(np.linalg.solve(root, (x - mean).T @ terms)[:-1], terms.sum(0))

    products = np.array([whitened_gradient(part, 0) * whitened_gradient(part, 1) for part in parts])
    now, later = 0.95 * old["evidence"][:2, 0] + products.sum(1)
    errors = np.sqrt(0.95**2 * old["evidence"][2:, 0] + (products**2).sum(1))
    foresight = np.clip(8 * (later - errors[1]) / now, 0.15, 1) if now > 4 * errors[0] else 1
    advantage = parts[0] + foresight * parts[1]

    spread = rewards[begins].var()
    unforeseen = np.clip(3 * at_once[begins].var() / spread - 1, 0, 1) if spread else 1
    if (weight := settings.novelty * unforeseen * (1 - spent / settings.novelty_until)) > 0:
        white = np.linalg.solve(np.linalg.cholesky(overall + 1e-3 * ridge), (x - overall_mean).T)
        rarity = following(np.linalg.norm(probes @ white, axis=0))
        for_novelty = advantages(critics[1], centred(rarity), everywhere)
        advantage += weight * for_novelty / for_novelty[begins].std()

    gradient = begins[:, None] * ((advantage * ratio)[:, None] * score - excess)
    direction = fit(gradient, settings.actor_damping).T
    change = x @ direction.T
    squares = (change**2).sum(1)
    squares = _variance(chances, change) + 0.01 * squares if is_discrete else squares
    length = np.sqrt(2 * scheduled("kl") / squares[begins].mean())
    actor = old["actor"] + length * units.T * direction
    if is_discrete:
        chances = softmax(logits := x[begins] @ actor.T, 1)
        lacking = (
            scheduled("entropy") * np.log(action_space.count) - entropy(chances, axis=1).mean()
        )
        actor *= 1 - np.clip(lacking / _variance(chances, logits).mean(), 0, 0.1)
    return critics, actor, x[played]


def _symmetric(matrix):
    return np.tril(matrix) + np.tril(matrix, -1).T


def _variance(chances, values):
    return (chances * values**2).sum(1) - (chances * values).sum(1) ** 2
