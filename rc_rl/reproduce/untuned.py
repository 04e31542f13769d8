"""`general` and `long_memory` on many tasks, beside their controls and the published figures."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rc_rl.analysis.evaluate import EPISODES
from rc_rl.analysis.groups import Group
from rc_rl.analysis.statistics import Estimate, iqm_estimate
from rc_rl.analysis.tables import digits_for
from rc_rl.config.keys import own_name
from rc_rl.reproduce.ours import SOURCE
from rc_rl.reproduce.study import Study, labelled
from rc_rl.results import Results
from rc_rl.results.measures import above_random

SEEDS = 16
STACK_NODES = {"general": 128, "long_memory": 400}
ZOO, MORAD, LU = "RL Zoo", "Morad et al.", "Lu et al."


class Row(NamedTuple):
    task: str
    steps: int
    target: float | None = None  # the least that we claim
    published: str = "–"  # the best that we know of; docs/untuned.md gives the sources
    stack_nodes: int | None = None  # for a task whose frames are too wide for `STACK_NODES`
    control_seeds: int = 4
    seeds: int = SEEDS
    masked: bool = True  # false hides the task's action masks

    @property
    def name(self) -> str:
        name = re.sub(r"popgym:popgym-(.*)-v0", r"\1", self.task).replace("/", "-")
        return name + "-unmasked" * (not self.masked)


def popgym(name: str) -> str:
    return f"popgym:popgym-{name}-v0"


GENERAL = [
    Row("CartPole-v1", 250_000, 495, f"500 ({ZOO})"),
    Row("Acrobot-v1", 500_000, -90, f"−69 ({ZOO})"),
    Row("MountainCar-v0", 1_000_000, -120, f"−101 ({ZOO})"),
    Row("Pendulum-v1", 1_000_000, -165, f"−151 ({ZOO})"),
    Row("LunarLander-v3", 1_000_000, 200, f"242 ({ZOO}, v2)", control_seeds=2),
    Row("LunarLanderContinuous-v3", 1_000_000, 200, f"278 ({ZOO}, v2)", control_seeds=2),
    Row("MountainCarContinuous-v0", 500_000, 90, f"96.7 ({ZOO})"),
    Row("Taxi-v4", 500_000, 0, stack_nodes=1012, masked=False),
    Row(popgym("PositionOnlyCartPoleHard"), 500_000, 0.99, f"1.00 ({MORAD})"),
    Row(popgym("PositionOnlyPendulumHard"), 1_000_000, 0.79, f"0.79 ({LU})"),
    Row(popgym("NoisyPositionOnlyCartPoleEasy"), 1_000_000, 0.95, f"0.995 ({MORAD})"),
    Row(popgym("NoisyPositionOnlyCartPoleMedium"), 1_000_000, 0.52, f"0.66 ({MORAD})"),
    Row(popgym("NoisyPositionOnlyCartPoleHard"), 1_000_000, 0.30, f"0.40 ({MORAD})"),
]
LONG_MEMORY = [
    Row(popgym("RepeatPreviousMedium"), 500_000, 0.99),
    Row(popgym("RepeatPreviousHard"), 500_000, 0.99, f"0.91 ({LU})"),
    Row(popgym("RepeatFirstHard"), 250_000),
    Row(popgym("CountRecallEasy"), 500_000),
    Row(popgym("AutoencodeEasy"), 250_000),
]
HELD_OUT = [  # no setting was chosen with these
    Row("FrozenLake-v1", 250_000),
    Row("Blackjack-v1", 100_000),
    Row(popgym("VelocityOnlyCartpoleHard"), 250_000),
    Row(popgym("NoisyPositionOnlyPendulumHard"), 250_000, published=f"0.61 ({LU})"),
    Row(popgym("HigherLowerEasy"), 250_000, published=f"0.53 ({MORAD})"),
    Row(popgym("MineSweeperEasy"), 250_000),
    Row(popgym("MultiarmedBanditEasy"), 250_000),
]
CONTROLS: dict[str, tuple[str, dict[str, Any]]] = {  # a label; a folder's name and reservoir.*
    "κ = 0": ("open", {"kappa": 0}),
    "ESN": ("esn", {"kind": "esn", "reset": True}),
    "frame stack": ("stack", {"kind": "frame_stack"}),
    "8 bits, noise": ("adc", {"adc_bits": 8, "adc_range": 0.5, "detection_noise": 0.002}),
}


class Score(NamedTuple):
    results: Results
    group: Group  # its training
    returns: np.ndarray  # [seeds]: each agent's mean in greedy play

    @property
    def estimate(self) -> Estimate:
        return iqm_estimate(self.returns)

    @property
    def digits(self) -> int:
        return 3 if np.abs(self.returns).max() < 1.001 else digits_for(self.returns)


def score(
    study: Study,
    preset: str,
    row: Row,
    control: str | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Score:
    """Train and play a row's agents, with the reservoir of a `control` or with other `changes`."""
    folder, reservoir = CONTROLS[control] if control else ("preset", {})
    if folder == "stack":
        reservoir = reservoir | {"nodes": row.stack_nodes or STACK_NODES[preset]}
    folder += "".join(f"-{own_name(key)}={value}" for key, value in (changes or {}).items())
    results = study.train(
        f"{row.name}-{row.steps}-{preset}-{folder}",
        preset,
        study.size(row.control_seeds if control else row.seeds, 2),
        steps=study.size(row.steps, 20_000),
        env={"id": row.task} | ({} if row.masked else {"action_masks": False}),
        **{f"reservoir.{key}": value for key, value in reservoir.items()},
        **(changes or {}),
    )
    (group,) = labelled(results, [control or preset])
    return Score(results, group, study.greedy_play(results)["mean_return"])


def general(study: Study) -> None:
    _table(study, "general", "general", GENERAL, list(CONTROLS))


def long_memory(study: Study) -> None:
    _table(study, "long-memory", "long_memory", LONG_MEMORY, list(CONTROLS))


def held_out(study: Study) -> None:
    _table(study, "held-out", "general", HELD_OUT, [])


def _table(study: Study, name: str, preset: str, rows: list[Row], controls: list[str]) -> None:
    of_controls = [*controls, "seeds of each"] if controls else []
    headings = [
        "task",
        "steps",
        "random play",
        "IQM [95%]",
        "worst seed",
        *of_controls,
        "published",
    ]
    lines, curves = [], {}
    for row in rows[: study.size(len(rows), 1)]:
        own, others = score(study, preset, row), [score(study, preset, row, c) for c in controls]
        chance, digits = own.group.random_play, own.digits
        numbers = [chance[0], own.returns.min(), *(each.estimate.value for each in others)]
        random, worst, *controlled = (f"{number:.{digits}f}" for number in numbers)
        steps, measured = f"{own.group.point.budget:,}", own.estimate.text(digits)
        if others:
            controlled.append(str(len(others[0].returns)))
        lines.append([row.name, steps, random, measured, worst, *controlled, row.published])
        curves[row.name] = [each.group for each in (own, *others)]

        if row.target is not None:
            claim = f"{preset}, {row.name}: ≥ {row.target}"
            study.claim(SOURCE, claim, measured, bool(own.estimate.value >= row.target))
        poor = int((own.returns <= above_random(chance, study.size(EPISODES, 10))).sum())
        claim = f"{preset}, {row.name}: ≤ 1 seed near random play"
        study.claim(SOURCE, claim, f"{poor} of {len(own.returns)}", poor <= 1)

    study.page.heading(f"rc_rl: experiment={preset}" + ("" if controls else ", on held-out tasks"))
    study.page.text("Mean returns of greedy play in each task's own environment.")
    study.table(name, headings, lines)
    for task, every in curves.items():
        study.curves(every, f"{name}-{task}", f"{task}: returns in training.")
