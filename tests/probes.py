"""Small tasks whose right answers are known. Tests name them as `env.id=probes:Name-v0`."""

import itertools

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from rc_rl.envs import Task, TaskSpec


class Probe(Task):
    """The observation is −1, and then +1."""

    spec = TaskSpec(names=("place",), offset=(0,), scale=(1,), actions=2, max_steps=5)
    state_size = 1

    def start(self, draws):
        return torch.full_like(draws, -1)


class Chain(Probe, ids=["Chain-v0"]):
    """Two steps to a true end. Only the second pays: 1 for action 1, −1 for action 0."""

    def move(self, state, action):
        end = state[:, 0] > 0
        return torch.ones_like(state), end * (2.0 * action - 1), end


class Endless(Probe, ids=["Endless-v0"]):
    """Every step pays 1, and only the time limit ends it."""

    def move(self, state, action):
        return state.abs(), 1.0, torch.zeros_like(action, dtype=torch.bool)


class Peeking(Endless, ids=["Peeking-v0"]):
    def observe(self, state):
        return state if state.sum() > 0 else -state


class Matching(gymnasium.Env):
    """Say the card that is shown. Its spaces are as awkward as Gymnasium allows."""

    observation_space = spaces.Dict(
        card=spaces.Discrete(3, start=5), clutter=spaces.Box(-np.inf, np.inf, (2, 1))
    )
    action_space = spaces.Discrete(3, start=-1)

    def deal(self):
        self.card = int(self.np_random.integers(3))
        clutter = self.np_random.normal(500, 100, (2, 1)).astype(np.float32)
        return {"card": 5 + self.card, "clutter": clutter}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal(), {}

    def step(self, action):
        assert action in self.action_space
        reward = float(action + 1 == self.card)
        return self.deal(), reward, False, False, {}


class Unrepeatable(Matching):
    """It ignores its seed, as a piece of hardware would."""

    resets = itertools.count()

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=next(self.resets))

    def step(self, action):
        return self.deal(), 1.0, False, False, {}


class Fragile(Matching):
    broken = False

    def reset(self, *, seed=None, options=None):
        if Fragile.broken and seed:  # in training, and not while it is being inspected
            raise RuntimeError("the laser is off")
        return super().reset(seed=seed)


for kind in Matching, Unrepeatable, Fragile:
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=20, reward_threshold=18)


class Rebinding(Endless, ids=["Rebinding-v0"]):
    wind = 0.0

    def move(self, state, action):
        self.wind = self.wind + 1
        return super().move(state, action)


class Misshapen(Endless, ids=["Misshapen-v0"]):
    def observe(self, state):
        return state.repeat(1, 2)


class Transposed(Endless, ids=["Transposed-v0"]):
    spec = TaskSpec(names=("a", "b"), offset=(0, 0), scale=(1, 1), actions=2, max_steps=5)
    state_dtype = torch.float32

    def observe(self, state):
        return torch.stack([state[:, 0], -state[:, 0]]).T
