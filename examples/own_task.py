"""A task of one's own, in batched torch: keep a drifting point near the origin."""

import torch
from torch import Tensor

import rc_rl
from rc_rl.envs import Criterion, Task, TaskSpec


class Drift(Task, ids=["Drift-v0"]):
    spec = TaskSpec(
        names=("position",),
        offset=(0,),
        scale=(1,),
        actions=2,
        max_steps=50,
        criterion=Criterion(49, window=10),
    )
    state_size = 1

    def start(self, draws: Tensor) -> Tensor:
        return draws - 0.5

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, float, Tensor]:
        position = 1.1 * state[:, 0] + torch.where(action == 1, 0.2, -0.2)
        return position[:, None], 1.0, position.abs() > 1


if __name__ == "__main__":
    results = rc_rl.train(num_seeds=8, episodes=60, env={"id": "Drift-v0"}, reservoir={"nodes": 50})
    print("solved at episodes", results.solved_at)
