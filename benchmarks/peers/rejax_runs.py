"""Rejax on CartPole, with many seeds under `vmap`. It runs in a Python environment of its own.

    python rejax_runs.py NAME STEPS FIRST_SEED SEEDS [hidden]

prints one line of JSON. The settings are those of Rejax's configs/gymnax/cartpole.yaml.
"""

import json
import sys
import time
from typing import Any

import jax
import numpy as np
import rejax
from gymnax.environments import spaces
from gymnax.environments.classic_control import CartPole
from rejax.evaluate import evaluate

PPO = {
    "agent_kwargs": {"activation": "tanh"},
    "num_envs": 5,
    "num_steps": 100,
    "num_epochs": 5,
    "num_minibatches": 5,
    "learning_rate": 0.00075,
    "max_grad_norm": 0.5,
}
DQN = {
    "agent": "DuelingQNetwork",
    "agent_kwargs": {"activation": "swish"},
    "num_envs": 10,
    "buffer_size": 50_000,
    "fill_buffer": 5000,
    "batch_size": 100,
    "max_grad_norm": 10,
    "learning_rate": 0.001,
    "num_epochs": 5,
    "polyak": 0.98,
    "exploration_fraction": 0.5,
}
RUNS = {
    "ppo": (rejax.PPO, PPO),
    "dqn": (rejax.DQN, DQN),
    "dqn_64": (rejax.DQN, DQN | {"batch_size": 128}),  # 64 samples for each step, as ours
}
MARKS, EPISODES = 20, 10  # evaluations, and the episodes of each


class NoVelocities(CartPole):
    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> Any:
        return super().get_obs(state)[::2]

    def observation_space(self, params: Any) -> Any:
        return spaces.Box(-np.inf, np.inf, (2,))


def measure(name: str, steps: int, seeds: range, hidden: bool) -> dict[str, Any]:
    """Its evaluations only hand out the state, and are played afterwards, off the clock."""
    kind, settings = RUNS[name]
    env = NoVelocities() if hidden else CartPole()
    algorithm = kind.create(
        env=env,
        total_timesteps=steps,
        eval_freq=steps // MARKS,
        skip_initial_evaluation=True,
        **settings,
    )
    without_memory = {"replay_buffer": None} if kind is rejax.DQN else {}
    algorithm = algorithm.replace(
        eval_callback=lambda _, state, key: state.replace(**without_memory)
    )
    keys = jax.vmap(jax.random.PRNGKey)(np.array(seeds))

    train = jax.jit(jax.vmap(algorithm.train)).lower(keys).compile()
    compiled = time.time()
    last, states = jax.block_until_ready(train(keys))
    ended = time.time()

    def play(state: Any) -> Any:
        act = algorithm.make_act(state)
        return evaluate(act, state.rng, env, algorithm.env_params, EPISODES, 500)[1].mean()

    return {
        "compiled_at": compiled,
        "seconds": ended - compiled,
        "steps": int(last.global_step.sum()),
        "returns": jax.jit(jax.vmap(jax.vmap(play)))(states).tolist(),  # [seeds, MARKS]
    }


if __name__ == "__main__":
    name, steps, first, count, *hidden = sys.argv[1:]
    seeds = range(int(first), int(first) + int(count))
    print(json.dumps(measure(name, int(steps), seeds, bool(hidden))))
