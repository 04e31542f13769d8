"""The maze in batched torch. Its rules are tabulated, so agents in one batch may differ in maze."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rc_rl.config import EnvConfig, Need, per_agent, structural
from rc_rl.envs.base import Criterion, TaskSpec
from rc_rl.envs.maze.rules import MAX_STEPS, MOVES, VIEW, Layout
from rc_rl.envs.maze.sources import load_layout
from rc_rl.envs.task import Task
from rc_rl.errors import UserError
from rc_rl.state import constant

MAZE_ID = "rc_rl/Maze-v0"
SOLVED_RETURN = 0.9  # with a random phase, where the shortest path differs from trial to trial


class MazeSettings(EnvConfig):
    max_steps: int | None = structural(
        None,
        f"A trial always has {MAX_STEPS} steps.",
        needs=Need("a task other than the maze", lambda maze: False),
    )
    layout: str = per_agent(
        "reconstruction",
        "A shipped maze, or random-N for the Nth generated one.",
        needs=Need("no env.layout_file", lambda maze: not maze.layout_file),
        in_evaluation=True,
    )
    layout_file: str | None = per_agent(None, "Your own maze.", is_file=True, in_evaluation=True)
    schedule: str | None = per_agent(
        None, "The gate, a letter per step: o is open, x is closed.", in_evaluation=True
    )
    random_phase: bool = per_agent(
        False, "Begin each trial at a random letter of the schedule.", in_evaluation=True
    )

    def load(self) -> Layout:
        return load_layout(self.layout, self.layout_file, self.schedule)

    def variants(self) -> tuple[Layout, ...]:
        """The mazes, equally likely, in which a trial may be."""
        layout = self.load()
        if self.random_phase and len(layout.schedule) > MAX_STEPS:
            raise UserError(
                f"env.random_phase takes a schedule of at most {MAX_STEPS} letters, and this has "
                f"{len(layout.schedule):,}. Give one period of it."
            )
        return tuple(layout.phases()) if self.random_phase else (layout,)


class Maze(Task, ids=[MAZE_ID]):
    """The state [B, 1] numbers a (maze, time, cell).

    The last step is a true end for every learner: it has its own penalty, and nothing follows.
    """

    Settings: ClassVar[type[Any]] = MazeSettings
    spec = TaskSpec(tuple(VIEW), (0.5,) * 5, (0.5,) * 5, len(MOVES), MAX_STEPS, dtype=torch.float32)
    state_size, state_dtype = 1, torch.int64
    state_is_per_agent = False
    twin_of = "rc_rl.envs.maze.single:MazeEnv"

    def __init__(self, settings: Sequence[MazeSettings], seeds: Sequence[int]) -> None:
        super().__init__(settings, seeds)
        variants = {each: each.variants() for each in dict.fromkeys(settings)}
        starts: dict[Layout, int] = {}
        views: list[list[bool]] = []
        moves: list[tuple[int, float, bool]] = []
        for layout in dict.fromkeys(layout for own in variants.values() for layout in own):
            states = [(time, cell) for time in range(MAX_STEPS + 1) for cell in layout.cells()]
            number = {state: len(views) + n for n, state in enumerate(states)}
            starts[layout] = number[0, layout.start]
            for time, cell in states:
                views.append(layout.view(cell, time))
                for action in range(len(MOVES)):
                    target, reward, at_goal = layout.move(cell, time, action)
                    following = min(time + 1, MAX_STEPS)
                    ended = at_goal or following == MAX_STEPS
                    moves.append((number[following, target], reward, ended))
        own = [[starts[layout] for layout in variants[each]] for each in settings]
        self.phases = constant(torch.tensor([[len(each)] for each in own]))
        self.first_states = constant(pad_sequence(list(map(torch.tensor, own)), batch_first=True))
        self.views = constant(torch.tensor(views, dtype=torch.float32))
        tables = (constant(torch.tensor(table)) for table in zip(*moves, strict=True))
        self.targets, self.rewards, self.ends = tables

    @classmethod
    def describe(cls, settings: MazeSettings) -> TaskSpec:
        if len(settings.variants()) > 1:
            return replace(cls.spec, criterion=Criterion(SOLVED_RETURN))
        shortest = settings.load().shortest_path or MAX_STEPS
        # The second term keeps an agent that never arrives from passing on a very long maze.
        threshold = min(11 * shortest / 10, (shortest + MAX_STEPS) / 2)
        return replace(cls.spec, criterion=Criterion(threshold, on_length=True))

    def start(self, draws: Tensor) -> Tensor:
        return self.first_states.expand(*draws.shape[:-1], -1).gather(
            -1, (draws * self.phases).long()
        )

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        move = state.view(-1) * len(MOVES) + action
        return self.targets.take(move).unsqueeze(1), self.rewards.take(move), self.ends.take(move)

    def observe(self, state: Tensor) -> Tensor:
        return self.views.index_select(0, state.view(-1))
