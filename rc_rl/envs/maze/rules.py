"""A maze's rules, stated once: what is seen, where a move leads, and the shortest path."""

from dataclasses import dataclass, replace
from functools import cached_property

Cell = tuple[int, int]  # row, column

MAX_STEPS = 50
MOVES = ((0, -1), (-1, 0), (0, 1), (1, 0))  # left, front, right, back; the front is always up
VIEW = {
    "left": (0, -1),
    "left_front": (-1, -1),
    "front": (-1, 0),
    "right_front": (-1, 1),
    "right": (0, 1),
}


@dataclass(frozen=True)
class Layout:
    """`#` wall, `.` aisle, `S` start, `G` goal, `D` gate. Beyond the rows there is wall.

    `time` counts the moves made in this trial; letter `time mod length` of the schedule is the
    gate that the agent then sees and moves against.
    """

    rows: tuple[str, ...]
    schedule: str

    def cells(self, marks: str = ".SGD") -> list[Cell]:
        return [(r, c) for r, row in enumerate(self.rows) for c, m in enumerate(row) if m in marks]

    @cached_property
    def start(self) -> Cell:
        return self.cells("S")[0]

    def mark(self, cell: Cell) -> str:
        row, column = cell
        inside = 0 <= row < len(self.rows) and 0 <= column < len(self.rows[0])
        return self.rows[row][column] if inside else "#"

    def gate_is_open(self, time: int) -> bool:
        return self.schedule[time % len(self.schedule)] == "o"

    def phases(self) -> list["Layout"]:
        """The same maze with its schedule begun at each letter in turn."""
        letters = self.schedule
        return [replace(self, schedule=letters[n:] + letters[:n]) for n in range(len(letters))]

    def blocked(self, cell: Cell, time: int) -> bool:
        mark = self.mark(cell)
        return mark == "#" or (mark == "D" and not self.gate_is_open(time))

    def view(self, cell: Cell, time: int) -> list[bool]:
        """The five cells of Fig. 7: true for a wall or a closed gate."""
        return [self.blocked((cell[0] + r, cell[1] + c), time) for r, c in VIEW.values()]

    def move(self, cell: Cell, time: int, action: int) -> tuple[Cell, float, bool]:
        """The next cell, the reward, and whether it is the goal."""
        target = (cell[0] + MOVES[action][0], cell[1] + MOVES[action][1])
        if self.blocked(target, time):
            return cell, -1.0, False
        if self.mark(target) == "G":
            return target, 1.0, True
        return target, -1.0 if time + 1 == MAX_STEPS else 0.0, False

    @cached_property
    def shortest_path(self) -> int | None:
        """The fewest moves to the goal with no collision, by breadth-first search over time."""
        reachable = {self.start}
        for time in range(MAX_STEPS):
            moves = [(cell, self.move(cell, time, a)) for cell in reachable for a in range(4)]
            if any(at_goal for _, (_, _, at_goal) in moves):
                return time + 1
            reachable = {target for cell, (target, _, _) in moves if target != cell}
        return None

    @property
    def forces_a_wait(self) -> bool:
        """The goal lies behind the gate, and the direct way finds the gate closed."""
        never, always = replace(self, schedule="x"), replace(self, schedule="o")
        return never.shortest_path is None and self.shortest_path not in (
            None,
            always.shortest_path,
        )
