"""The maze as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from rc_rl.envs.maze.rules import MAX_STEPS, MOVES, VIEW
from rc_rl.envs.maze.sources import load_layout

CELL_PIXELS = 40
COLOURS = {
    "#": (40, 40, 48),
    ".": (255, 255, 255),
    "S": (200, 222, 245),
    "G": (0, 158, 115),
    "D": (225, 225, 225),
    "X": (213, 94, 0),  # a closed gate
    "A": (0, 114, 178),  # the agent
}


class MazeEnv(gymnasium.Env[np.ndarray, int]):
    """`gymnasium.make("rc_rl.envs:rc_rl/Maze-v0", layout="hook")`; keywords are as under `env.`."""

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        layout: str = "reconstruction",
        layout_file: str | None = None,
        schedule: str | None = None,
        render_mode: str | None = None,
        random_phase: bool = False,
    ) -> None:
        self.layout, self.render_mode = load_layout(layout, layout_file, schedule), render_mode
        self.variants = self.layout.phases() if random_phase else [self.layout]
        self.observation_space = gymnasium.spaces.MultiBinary(len(VIEW))
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))  # type: ignore[assignment]
        self.cell, self.time = self.layout.start, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.layout = self.variants[self.np_random.integers(len(self.variants))]
        self.cell, self.time = self.layout.start, 0
        return self._view(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.cell, reward, at_goal = self.layout.move(self.cell, self.time, int(action))
        self.time += 1
        return self._view(), reward, at_goal, self.time >= MAX_STEPS, {}

    def render(self) -> Any:
        grid = [list(row) for row in self.layout.rows]
        for row, column in self.layout.cells("D"):
            grid[row][column] = "D" if self.layout.gate_is_open(self.time) else "X"
        grid[self.cell[0]][self.cell[1]] = "A"
        if self.render_mode == "ansi":
            return "\n".join(map("".join, grid))
        if self.render_mode == "rgb_array":
            image = np.array([[COLOURS[mark] for mark in row] for row in grid], dtype=np.uint8)
            return image.repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1)
        return None

    def _view(self) -> np.ndarray:
        return np.array(self.layout.view(self.cell, self.time), dtype=np.int8)
