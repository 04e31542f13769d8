"""The loop as a researcher would write it: in NumPy, or for a general solver."""

import contextlib
import math
import tempfile
import time
import warnings

import gymnasium
import numpy as np

NODES, THETA, TAU_LOW, TAU_HIGH = 600, 5e-8, 1 / (2e8 * math.pi), 1 / (1e4 * math.pi)


def cartpole() -> gymnasium.Env:
    return gymnasium.make("CartPole-v1", max_episode_steps=200)


def numpy_loop(steps: int) -> float:
    """Steps per second of one agent, with the same scheme and rule as the `cartpole` preset."""
    from scipy.signal import lfilter

    rng, env, rate = np.random.default_rng(0), cartpole(), THETA / TAU_HIGH
    mask, weights = rng.uniform(-1, 1, (NODES, 5)), np.zeros((2, NODES))
    high = np.zeros(1)

    def reservoir(observation: np.ndarray, last: np.ndarray) -> np.ndarray:
        nonlocal high
        phase = math.pi / 4 * (0.8 * mask @ np.append(observation / [2.4, 2, 0.209, 1], 1) - 1)
        x = np.empty(NODES)
        for nodes, delayed in (slice(-1), last[1:]), (slice(-1, None), x[:1]):
            f = np.cos(0.9 * delayed + phase[nodes]) ** 2 - 0.5
            slow, high = lfilter([rate], [1, rate - 1], f, zi=high)
            x[nodes] = f - slow
        return x

    memory, episode, began = [], 0, time.perf_counter()
    x = reservoir(env.reset(seed=0)[0], np.zeros(NODES))
    for _ in range(steps):
        exploring = rng.random() < 0.01 + 0.99 * math.exp(-0.12 * episode)
        action = int(rng.integers(2) if exploring else np.argmax(weights @ x))
        observation, reward, fell, late, _ = env.step(action)
        following = reservoir(observation, x)
        memory = [*memory[-1999:], (x, action, reward, 0 if fell else 0.995, following)]
        for pick in rng.integers(len(memory), size=64):
            old, a, r, discount, new = memory[pick]
            error = r + discount * (weights @ new).max() - weights[a] @ old
            weights[a] += 0.02 * error / (old @ old) * old
        x = reservoir(env.reset()[0], following) if fell or late else following
        episode += fell or late
    return steps / (time.perf_counter() - began)


def jitcdde_states(levels: np.ndarray, tolerance: float) -> tuple[np.ndarray, float]:
    """The paper's node states for the drive `levels`, and the seconds taken after compiling."""
    import symengine
    from jitcdde import jitcdde, t, y

    width, ratio, u = THETA / TAU_LOW, TAU_LOW / TAU_HIGH, symengine.Symbol("u")  # time in τ_L
    delay = (NODES - 1) * width
    forcing = symengine.cos(0.9 * y(0, t - delay) + math.pi / 4 * (u - 1)) ** 2
    equations = [-(1 + ratio) * y(0) - y(1) + forcing, ratio * y(0)]
    with warnings.catch_warnings(action="ignore"):
        solver = jitcdde(equations, control_pars=[u], max_delay=delay, verbose=False)
        with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty):
            solver.compile_C()  # its setuptools would otherwise read our pyproject.toml
        solver.constant_past([0, 0.5])
        solver.set_parameters(0.0)
        solver.set_integration_parameters(
            atol=tolerance, rtol=tolerance, max_step=width, min_step=1e-14
        )
        solver.initial_discontinuities_handled = True  # it starts at rest
        states, began = [], time.perf_counter()
        for node, level in enumerate(levels):
            solver.set_parameters(level)
            states.append(solver.integrate((node + 1) * width)[0])
    return np.array(states), time.perf_counter() - began
