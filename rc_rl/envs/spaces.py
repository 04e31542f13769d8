"""Make a Gymnasium environment, and work out its `TaskSpec` from its spaces."""

import math
import warnings
from contextlib import closing
from functools import cache
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from rc_rl.config import EnvConfig
from rc_rl.config.schema import MAZE_ID
from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.errors import UserError

MAX_OBSERVATIONS = 4096
MAX_ACTIONS = 256
DEFAULT_MAX_STEPS = 1000
UNBOUNDED = 1e6  # environments write "no bound" as inf, or as the largest float
PROBE_STEPS = 2000


def is_registered(config: EnvConfig) -> bool:
    """Whether Gymnasium knows `env.id`, with or without its version."""
    name = config.id.rpartition(":")[2]
    return any(known == name or known.startswith(f"{name}-v") for known in gymnasium.registry)


def make(config: EnvConfig, render_mode: str | None = None) -> gymnasium.Env:
    """The environment with a time limit, and with `render_mode` if it has that mode."""
    options: dict[str, Any] = {}
    if config.id == MAZE_ID:
        options |= {key: getattr(config, key) for key in ("layout", "layout_file", "schedule")}
    elif config.max_steps:
        options["max_episode_steps"] = config.max_steps
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*out of date")  # the paper's CartPole-v0 is
            env = gymnasium.make(config.id, **options)
            if render_mode in env.metadata.get("render_modes", ()):
                env.close()
                env = gymnasium.make(config.id, render_mode=render_mode, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise UserError(f"env.id={config.id}: {error}") from None
    if env.spec is None or env.spec.max_episode_steps is None:
        env = gymnasium.wrappers.TimeLimit(env, DEFAULT_MAX_STEPS)
    return env


@cache
def inspect(name: str, max_steps: int | None) -> TaskSpec:
    with torch.device("cpu"), closing(make(EnvConfig(id=name, max_steps=max_steps))) as env:
        actions, seen = env.action_space, env.observation_space
        if not isinstance(actions, spaces.Discrete) or actions.n > MAX_ACTIONS:
            raise UserError(
                f"env.id={name} has the actions {actions}, but Q-learning needs one Discrete space "
                f"of at most {MAX_ACTIONS}. Continuous actions must be discretised in a wrapper."
            )
        if not seen.is_np_flattenable or spaces.flatdim(seen) > MAX_OBSERVATIONS:
            raise UserError(
                f"env.id={name} has observations that do not flatten to at most "
                f"{MAX_OBSERVATIONS:,} numbers. Reduce them in a wrapper."
            )
        offset, scale = _scaling(env)
        assert env.spec is not None
        threshold = env.spec.reward_threshold
        return TaskSpec(
            names=tuple(_names(seen, "obs")),
            offset=tuple(offset.tolist()),
            scale=tuple(scale.tolist()),
            actions=int(actions.n),
            max_steps=env.spec.max_episode_steps or DEFAULT_MAX_STEPS,
            criterion=None if threshold is None else Criterion(threshold),
        )


def _names(space: spaces.Space, prefix: str) -> list[str]:
    if isinstance(space, spaces.Dict):
        return [name for key, part in space.items() for name in _names(part, key)]
    size = spaces.flatdim(space)
    return [prefix] if size == 1 else [f"{prefix}_{index}" for index in range(size)]


def _one_hot(space: spaces.Space) -> list[bool]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [flag for part in parts for flag in _one_hot(part)]
    return [isinstance(space, spaces.Discrete | spaces.MultiDiscrete)] * spaces.flatdim(space)


def _scaling(env: gymnasium.Env) -> tuple[np.ndarray, np.ndarray]:
    """Map bounded numbers to [−1, 1], and others by their range under random play.

    One-hot codes stay as they are. Many numbers are shrunk together, so that their masked sum
    drives the modulator no harder than eight would.
    """
    box = spaces.flatten_space(env.observation_space)
    assert isinstance(box, spaces.Box)
    low, high = box.low.astype(float), box.high.astype(float)
    unbounded = np.maximum(np.abs(low), np.abs(high)) > UNBOUNDED
    if unbounded.any():
        seen = _random_play(env)
        low[unbounded], high[unbounded] = np.nanpercentile(seen[:, unbounded], [0.5, 99.5], axis=0)
    one_hot = np.array(_one_hot(env.observation_space))
    crowding = math.sqrt(max((~one_hot).sum() / 8, 1))
    scale = np.where(high > low, (high - low) / 2, 1) * crowding
    return np.where(one_hot, 0, (low + high) / 2), np.where(one_hot, 1, scale)


def _random_play(env: gymnasium.Env) -> np.ndarray:
    """Observations under a fixed seed, so that the scaling is the same for every agent."""
    env = gymnasium.wrappers.FlattenObservation(env)
    env.action_space.seed(0)
    seen = [env.reset(seed=0)[0]]
    for _ in range(PROBE_STEPS):
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        seen.append(observation)
        if terminated or truncated:
            seen.append(env.reset()[0])
    return np.array(seen, dtype=float)
