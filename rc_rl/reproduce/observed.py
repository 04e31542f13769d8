"""`control` and `general` side by side, on tasks whose observation is their whole state."""

import importlib
import importlib.util

from rc_rl.output import note
from rc_rl.reproduce.ours import SOURCE
from rc_rl.reproduce.study import Study
from rc_rl.reproduce.untuned import ZOO, Row, Score, score

FEW_STEPS = [
    Row("CartPole-v1", 40_000, 475),
    Row("Pendulum-v1", 60_000, -190),
    Row("CartPole-v1", 20_000),
    Row("Pendulum-v1", 20_000),
    Row("Taxi-v4", 500_000, 0, control_seeds=2),
]


def _slow(task: str, steps: int, target: float | None = None, published: str = "–") -> Row:
    return Row(task, steps, target, published, seeds=6, control_seeds=2)


MUJOCO = [
    _slow("InvertedDoublePendulum-v5", 300_000, 9000),
    _slow("InvertedDoublePendulum-v5", 100_000),
    _slow("HalfCheetah-v5", 1_000_000, 4000, f"5,819 ({ZOO}, v3)"),
    _slow("Hopper-v5", 1_000_000, 2400, f"2,410 ({ZOO}, v3)"),
    _slow("Walker2d-v5", 1_000_000, 2300, f"3,479 ({ZOO}, v3)"),
    _slow("Reacher-v5", 200_000),  # no setting was chosen with these two
    _slow("Swimmer-v5", 300_000),
]
BIPEDAL_WALKER = Row(
    "BipedalWalker-v3", 1_000_000, None, f"288 ({ZOO}, in 5 M steps)", seeds=4, control_seeds=2
)
BREAKOUT = Row("MinAtar/Breakout-v1", 1_000_000, seeds=4, control_seeds=2)
HEADINGS = [
    *("task", "steps", "random play", "seeds"),
    *("control: IQM [95%]", "control: range", "general: IQM [95%]", "general: range"),
    *("ESN", "its seeds", "published PPO"),
]


def few_steps(study: Study) -> None:
    _table(study, "few-steps", FEW_STEPS)


def mujoco(study: Study) -> None:
    if _is_installed("mujoco", "mujoco"):
        _table(study, "mujoco", MUJOCO)


def harder(study: Study) -> None:
    rows = [BIPEDAL_WALKER] if _is_installed("Box2D", "tasks") else []
    if _is_installed("minatar", "minatar"):
        importlib.import_module("minatar.gym").register_envs()
        rows.append(BREAKOUT)
    if rows:
        _table(study, "harder", rows)


def _is_installed(module: str, extra: str) -> bool:
    if not (found := importlib.util.find_spec(module)):
        note(f"{module} is not installed, so its tasks are left out. rc-rl[{extra}] has it.")
    return bool(found)


def _table(study: Study, name: str, rows: list[Row]) -> None:
    study.page.heading(f"rc_rl: experiment=control and experiment=general, {name}")
    study.page.text("Mean returns of greedy play in each task's own environment.")
    lines, curves = [], {}
    for row in rows[: study.size(len(rows), 1)]:
        control, general = score(study, "control", row), score(study, "general", row)
        esn, digits = score(study, "control", row, "ESN"), control.digits
        steps, chance = f"{control.group.point.budget:,}", control.group.random_play[0]
        line = [row.name, steps, f"{chance:.{digits}f}", str(len(control.returns))]
        line += [*_cells(control, digits), *_cells(general, digits)]
        lines.append([*line, esn.estimate.text(digits), str(len(esn.returns)), row.published])
        curves[f"{row.name}-{row.steps}"] = [each.group for each in (control, general, esn)]
        if row.target is not None:
            claim = f"control, {row.name}, {steps} steps: ≥ {row.target}"
            holds = bool(control.estimate.value >= row.target)
            study.claim(SOURCE, claim, control.estimate.text(digits), holds)
    study.table(name, HEADINGS, lines)
    for task, every in curves.items():
        study.curves(every, f"{name}-{task}", f"{task}: returns in training.")


def _cells(found: Score, digits: int) -> list[str]:
    least, most = found.returns.min(), found.returns.max()
    return [found.estimate.text(digits), f"{least:.{digits}f} to {most:.{digits}f}"]
