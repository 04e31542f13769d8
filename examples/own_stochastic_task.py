"""A task with noise and settings of its own: hold a glider's height in gusts.

PYTHONPATH=examples rc-rl train -m env.id=own_stochastic_task:Glider-v0 num_seeds=4 episodes=60 \\
    env.gusts=0.1,0.4
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.config import per_agent
from rc_rl.envs import Criterion, Task, TaskSpec
from rc_rl.state import column, constant


class Glider(Task, ids=["Glider-v0"]):
    """Each step within ±1 of the wanted height pays 1. The actions dive, glide and climb."""

    class Settings(Task.Settings):  # these become env.gusts and env.lift
        gusts: float = per_agent(
            0.2, "The greatest push of a gust.", within=(0, 2), in_evaluation=True
        )
        lift: float = per_agent(0.15, "The push of a dive or a climb.", within=(0, 1))

    spec = TaskSpec(
        names=("height", "climb_rate"),
        offset=(0, 0),
        scale=(1, 0.3),
        actions=3,
        max_steps=100,
        criterion=Criterion(95, window=20),
    )
    state_size = 2
    noise_size = 1  # so `move` gets one uniform number per agent, drawn from that agent's seed

    def __init__(self, settings: Sequence[Settings], seeds: Sequence[int]) -> None:
        super().__init__(settings, seeds)
        self.gusts = constant(column(settings, "gusts", torch.float64))  # [B]
        self.lift = constant(column(settings, "lift", torch.float64))

    def start(self, draws: Tensor) -> Tensor:
        return 0.2 * (draws - 0.5)

    def move(self, state: Tensor, action: Tensor, noise: Tensor) -> tuple[Tensor, float, Tensor]:
        height, rate = state.unbind(1)
        gust = self.gusts * (2 * noise[:, 0] - 1)
        rate = 0.7 * rate + self.lift * (action - 1) + gust
        height = height + rate
        return torch.stack([height, rate], 1), 1.0, height.abs() > 1
