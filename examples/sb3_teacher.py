"""A Stable-Baselines3 policy as a teacher. It sees the velocities, and the student does not.

pip install stable-baselines3
python examples/sb3_teacher.py
PYTHONPATH=examples rc-rl train experiment=lab agent.learner=imitation steps=5000 \\
    agent.teacher=sb3_teacher:teach 'env.hide=[velocity,angular_velocity]'
"""

from functools import cache

import numpy as np
from stable_baselines3 import PPO

FILE = "ppo_cartpole.zip"


@cache
def policy() -> PPO:
    return PPO.load(FILE, device="cpu")


def teach(observation: np.ndarray) -> np.ndarray:
    action, _ = policy().predict(observation, deterministic=True)
    return action


if __name__ == "__main__":
    PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn(30_000).save(FILE)
