"""Where layouts come from: the shipped files, a user's file, or the generator."""

import random
import re
from functools import cache, lru_cache
from pathlib import Path

from rc_rl.envs.maze.rules import MAX_STEPS, MOVES, Layout
from rc_rl.errors import UserError

SHIPPED = Path(__file__).with_name("layouts")
MAX_SIDE = 64
MAX_FILE_BYTES = 2**16


def load_layout(name: str, file: str | None = None, schedule: str | None = None) -> Layout:
    """The layout in `file`, else the one called `name`. `schedule` replaces its own."""
    if file:
        return _parse(_read(Path(file)), schedule, f"env.layout_file={file}")
    if match := re.fullmatch(r"random-(\d{1,18})", name):
        text = generate(int(match[1]))
    elif name in (names := sorted(path.stem for path in SHIPPED.iterdir())):
        text = _read(SHIPPED / f"{name}.txt")
    else:
        raise UserError(f"env.layout={name} is unknown; choose from {', '.join(names)}, random-N.")
    return _parse(text, schedule, f"env.layout={name}")


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(
                f"env.layout_file={path} is too large: a maze has at most {MAX_SIDE} rows of "
                f"{MAX_SIDE} cells."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"env.layout_file={path} is not UTF-8 text; save it as such.") from None
    except OSError as error:
        raise UserError(f"env.layout_file={path}: {error.strerror}.") from None


@lru_cache(maxsize=4096)
def _parse(text: str, schedule: str | None, source: str) -> Layout:
    def fault(cause: str) -> UserError:
        return UserError(f"{source}: {cause}.")

    rows: list[str] = []
    starts, own_schedule = [], None
    for number, line in enumerate(text.splitlines(), 1):
        row, indent = line.strip(), len(line) - len(line.lstrip())
        if match := re.fullmatch(r"schedule\s*[:=]\s*(.*)", row, re.IGNORECASE):
            if own_schedule is not None and schedule is None:
                raise fault(f"line {number}: a second schedule; keep one, which all gates follow")
            own_schedule = match[1]
        elif row:
            if bad := re.search(r"[^#.SGDsgd]", row):
                raise fault(
                    f"line {number}, column {indent + bad.end()}: {bad[0]!r} is not one of "
                    "# (wall), . (aisle), S (start), G (goal), D (gate)"
                )
            if rows and len(row) != len(rows[0]):
                raise fault(
                    f"line {number} has {len(row)} cells, but the first row has {len(rows[0])}"
                )
            starts += [
                f"line {number}, column {indent + s.end()}" for s in re.finditer("[Ss]", row)
            ]
            rows.append(row.upper())
    schedule = own_schedule if schedule is None else schedule
    if rows and max(len(rows), len(rows[0])) > MAX_SIDE:
        raise fault(f"a maze has at most {MAX_SIDE} rows of {MAX_SIDE} cells")
    if len(starts) != 1:
        raise fault(
            f"{starts[1]}: a second start; keep one S" if starts else "no start; mark one cell S"
        )
    if "G" not in "".join(rows):
        raise fault("no goal; mark a cell G")
    if schedule is None and "D" in "".join(rows):
        raise fault("the gate has no schedule; set env.schedule, or add a line `schedule: oooxxx`")
    if schedule is not None and not re.fullmatch("[oxOX]+", schedule):
        raise fault(f"the schedule {schedule!r} must be letters: o for open and x for closed")

    layout = Layout(tuple(rows), (schedule or "o").lower())
    if (layout.shortest_path or MAX_STEPS) >= MAX_STEPS:
        raise fault(
            f"no path leads from S to G in under {MAX_STEPS} steps without a collision, with the "
            f"schedule {layout.schedule}"
        )
    return layout


@cache
def generate(number: int) -> str:
    """Maze `number`: 5 to 8 cells a side, a gate that forces a wait, a best path of 6 to 16."""
    source = random.Random(number)

    def pick(count: int) -> int:
        return int(source.random() * count)  # Python keeps only `random()` the same for ever

    while True:
        height, width = 5 + pick(4), 5 + pick(4)
        cell = (1 + pick(height - 2), 1 + pick(width - 2))
        marks = {cell: "."}
        for _ in range(6 + pick(40)):  # a random walk digs corridors, and rooms where it lingers
            down, right = MOVES[pick(4)]
            for _ in range(1 + pick(3)):
                if 0 < cell[0] + down < height - 1 and 0 < cell[1] + right < width - 1:
                    cell = (cell[0] + down, cell[1] + right)
                    marks[cell] = "."
        free = list(marks)
        if len(free) < 6:
            continue
        for mark in "SGD":
            marks[free.pop(pick(len(free)))] = mark
        period = 2 + pick(11)
        opening, shift = 1 + pick(period - 1), pick(period)
        schedule = "".join("o" if (t + shift) % period < opening else "x" for t in range(period))
        rows = ["".join(marks.get((r, c), "#") for c in range(width)) for r in range(height)]
        layout = Layout(tuple(rows), schedule)
        if layout.forces_a_wait and 6 <= (layout.shortest_path or 0) <= 16:
            return "\n".join([f"schedule: {schedule}", *rows])
