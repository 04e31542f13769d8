"""Gymnasium environments with no agent, and ReservoirPy's echo state network."""

import time

import gymnasium
import numpy as np


def environments(name: str, copies: int, steps: int) -> float:
    """Steps per second of `copies` environments in turn, with actions that were drawn before."""
    envs = [gymnasium.make(name, disable_env_checker=True) for _ in range(copies)]
    envs[0].action_space.seed(0)
    actions = [envs[0].action_space.sample() for _ in range(1009)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    began = time.perf_counter()
    for step in range(steps):
        env = envs[step % copies]
        _, _, terminated, truncated, _ = env.step(actions[step % len(actions)])
        if terminated or truncated:
            env.reset()
    return steps / (time.perf_counter() - began)


def reservoirpy(nodes: int, seeds: int, steps: int) -> float:
    """Steps per second, seed after seed, with its default sparse matrix or a dense one."""
    from reservoirpy.nodes import Reservoir

    inputs, rates = np.random.default_rng(0).uniform(-1, 1, (steps, 4)), []
    for connectivity in 0.1, 1.0:
        nets = [
            Reservoir(nodes, sr=0.9, rc_connectivity=connectivity, seed=n) for n in range(seeds)
        ]
        for net in nets:
            net.run(inputs[:2])  # which makes its matrices
        began = time.perf_counter()
        for net in nets:
            net.run(inputs)
        rates.append(seeds * steps / (time.perf_counter() - began))
    return max(rates)
