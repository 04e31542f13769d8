"""The maze in batched torch. Its rules are tabulated, so agents in one batch may differ in maze."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rc_rl.config import EnvConfig
from rc_rl.config.schema import MAZE_ID
from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.envs.maze.rules import MAX_STEPS, MOVES, VIEW, Layout
from rc_rl.envs.maze.sources import load_layout
from rc_rl.envs.task import Task


def layout_of(config: EnvConfig) -> Layout:
    return load_layout(config.layout, config.layout_file, config.schedule)


class Maze(Task, ids=[MAZE_ID]):
    """The state [B, 1] numbers a (maze, time, cell)."""

    spec = TaskSpec(tuple(VIEW), (0.5,) * 5, (0.5,) * 5, actions=len(MOVES), max_steps=MAX_STEPS)

    state_size, state_dtype = 1, torch.int64

    def __init__(self, configs: Sequence[EnvConfig], seeds: Sequence[int]) -> None:
        super().__init__(configs, seeds)
        layouts = {config: layout_of(config) for config in configs}
        starts: dict[Layout, int] = {}
        views: list[list[bool]] = []
        moves: list[tuple[int, float, bool]] = []
        for layout in dict.fromkeys(layouts.values()):
            states = [(time, cell) for time in range(MAX_STEPS + 1) for cell in layout.cells()]
            number = {state: len(views) + n for n, state in enumerate(states)}
            starts[layout] = number[0, layout.start]
            for time, cell in states:
                views.append(layout.view(cell, time))
                for action in range(len(MOVES)):
                    target, reward, at_goal = layout.move(cell, time, action)
                    moves.append((number[min(time + 1, MAX_STEPS), target], reward, at_goal))
        self.first_state = torch.tensor([[starts[layouts[config]]] for config in configs])
        self.views = torch.tensor(views, dtype=torch.float32)
        self.targets, self.rewards, self.goals = map(torch.tensor, zip(*moves, strict=True))

    @classmethod
    def describe(cls, config: EnvConfig) -> TaskSpec:
        shortest = layout_of(config).shortest_path or MAX_STEPS
        # The second term keeps an agent that never arrives from passing on a very long maze.
        threshold = min(11 * shortest / 10, (shortest + MAX_STEPS) / 2)
        return replace(cls.spec, criterion=Criterion(threshold, on_length=True))

    def start(self, draws: Tensor) -> Tensor:
        return self.first_state.expand_as(draws)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        move = state.view(-1) * len(MOVES) + action
        return self.targets.take(move).unsqueeze(1), self.rewards.take(move), self.goals.take(move)

    def observe(self, state: Tensor) -> Tensor:
        return self.views.index_select(0, state.view(-1))
