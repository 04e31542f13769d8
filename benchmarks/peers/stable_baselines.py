"""Stable-Baselines3 on CartPole-v1, with RL Zoo's settings. One thread is its fastest."""

import time
from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.peers import EPISODES, LEARNED

LOOK_EVERY = 2000  # steps
OF_PPO = {
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
    "learning_rate": lambda left: 0.001 * left,
    "clip_range": lambda left: 0.2 * left,
}
OF_THE_LSTM = {
    "ortho_init": False,
    "activation_fn": torch.nn.ReLU,
    "lstm_hidden_size": 64,
    "net_arch": {"pi": [64], "vf": [64]},
}
OF_DQN = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}
RUNS = {  # the class, its policy, its settings, its environments and its steps
    "DQN": (DQN, "MlpPolicy", OF_DQN, 1, 50_000),
    "PPO": (PPO, "MlpPolicy", OF_PPO, 8, 100_000),
    "RecurrentPPO": (
        RecurrentPPO,
        "MlpLstmPolicy",
        OF_PPO | {"policy_kwargs": OF_THE_LSTM},
        8,
        100_000,
    ),
}


def cartpole(hidden: bool) -> gymnasium.Env:
    env = gymnasium.make("CartPole-v1")
    if not hidden:
        return env
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[::2], space)


class UntilLearned(BaseCallback):
    """Its greedy play is off the clock."""

    def __init__(self, hidden: bool) -> None:
        super().__init__()
        self.env, self.learned, self.playing_seconds = cartpole(hidden), False, 0.0
        self.env.reset(seed=0)

    def _on_step(self) -> bool:
        if self.num_timesteps % LOOK_EVERY == 0:
            began, allowed = time.perf_counter(), EPISODES * (500 - LEARNED)
            for _ in range(EPISODES):
                allowed -= 500 - self._episode() if allowed >= 0 else 0
            self.learned = allowed >= 0
            self.playing_seconds += time.perf_counter() - began
        return not self.learned

    def _episode(self) -> int:
        (seen, _), state, steps, over = self.env.reset(), None, 0, False
        scaling = self.model.get_vec_normalize_env()
        while not over:
            seen = scaling.normalize_obs(seen) if scaling else seen
            action, state = self.model.predict(seen, state, deterministic=True)
            seen, _, fell, late, _ = self.env.step(int(action))
            steps, over = steps + 1, fell or late
        return steps


def train(name: str, hidden: bool, seeds: list[int]) -> list[dict[str, Any]]:
    """Each seed in turn, until it has learned or has spent its published budget."""
    torch.set_num_threads(1)
    (kind, policy, settings, copies, steps), records = RUNS[name], []
    for seed in seeds:
        began, watch = time.perf_counter(), UntilLearned(hidden)
        env = make_vec_env(lambda: cartpole(hidden), copies, seed)
        env = VecNormalize(env, gamma=settings["gamma"]) if kind is RecurrentPPO else env
        model = kind(policy, env, device="cpu", seed=seed, **settings).learn(steps, watch)
        seconds = time.perf_counter() - began - watch.playing_seconds
        records.append({"steps": model.num_timesteps, "seconds": seconds, "learned": watch.learned})
    return records
