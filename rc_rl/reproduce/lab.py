"""`lab` on its tasks: as trained, with its loop shifted, and with few nodes and a learned mask."""

import importlib.util
from itertools import product

import numpy as np
import pandas as pd

from rc_rl.analysis.evaluate import evaluate_each
from rc_rl.analysis.evaluation_tables import write_evaluations
from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.reproduce.ours import SOURCE
from rc_rl.reproduce.study import Study
from rc_rl.reproduce.untuned import Row, Score, popgym, score

HARDEST = [
    Row(popgym("PositionOnlyPendulumHard"), 1_000_000, 0.77),
    Row(popgym("NoisyPositionOnlyCartPoleMedium"), 1_000_000, 0.50),
]
ROWS = [
    Row("CartPole-v1", 250_000, 495),
    Row("Acrobot-v1", 500_000, -85),
    Row("Pendulum-v1", 500_000, -175),
    Row("LunarLander-v3", 1_000_000, 220, control_seeds=2),
    Row(popgym("PositionOnlyCartPoleHard"), 500_000, 0.99),
    *HARDEST,
]
OF_MUJOCO = Row("InvertedDoublePendulum-v5", 400_000, 8500, seeds=6, control_seeds=2)
PHI_SHIFT, BETA_SHIFT, CORNER_EPISODES, KEPT = 0.05, 0.03, 20, 0.95
FEW_NODES = 50


def run(study: Study) -> None:
    rows = ROWS + [OF_MUJOCO] * bool(importlib.util.find_spec("mujoco"))
    study.page.heading("rc_rl: experiment=lab")
    study.page.text("Mean returns of greedy play in each task's own environment.")
    headings = ["task", "steps", "random play", "IQM [95%]", "worst seed", "worst corner", "ESN"]
    study.table("lab", headings, [_line(study, row) for row in rows[: study.size(len(rows), 1)]])
    headings = ["task", "256 nodes, fixed", "50 nodes, fixed", "50 nodes, learned", "gap closed"]
    lines = [_with_few_nodes(study, row) for row in HARDEST[: study.size(len(HARDEST), 1)]]
    study.table("lab-few-nodes", headings, lines)


def _line(study: Study, row: Row) -> list[str]:
    own, esn = score(study, "lab", row), score(study, "lab", row, "ESN")
    kept, measured = kept_in_the_worst_corner(study, own), own.estimate.text(own.digits)
    assert row.target is not None
    holds = bool(own.estimate.value >= row.target)
    study.claim(SOURCE, f"lab, {row.name}: ≥ {row.target}", measured, holds)
    claim = f"lab, {row.name}: each corner keeps {KEPT:.0%} of the gain"
    study.claim(SOURCE, claim, f"{kept:.1%}", kept >= KEPT)
    numbers = own.group.random_play[0], own.returns.min(), esn.estimate.value
    chance, worst, control = (f"{number:.{own.digits}f}" for number in numbers)
    steps = f"{own.group.point.budget:,}"
    return [row.name, steps, chance, measured, worst, f"{kept:.1%}", control]


def kept_in_the_worst_corner(study: Study, found: Score) -> float:
    """Return the share of the gain over random play that is left with φ and β both shifted.

    The stated loop plays the same episodes as each corner.
    """
    results, file = found.results, found.results.folder / "corners" / "evaluation.csv"
    keys = ["reservoir.phi", "reservoir.beta"]
    phi, beta = (results.setting(key)[0] for key in keys)
    shifts = [(0, 0), *product((-PHI_SHIFT, PHI_SHIFT), (-BETA_SHIFT, BETA_SHIFT))]
    if not file.exists():
        episodes = {"episodes": study.size(CORNER_EPISODES, 2)}
        loops = [dict(zip(keys, (phi + d, beta * (1 + b)), strict=True)) for d, b in shifts]
        write_evaluations(evaluate_each(results, [episodes | each for each in loops]), keys, file)
    returns = pd.read_csv(file).groupby(keys, sort=False)["mean_return"]
    stated, *corners = (iqm_estimate(each.to_numpy()).value for _, each in returns)
    chance = found.group.random_play[0]
    return float((np.min(corners) - chance) / (stated - chance))


def _with_few_nodes(study: Study, row: Row) -> list[str]:
    many, fixed, learned = (
        score(study, "lab", row, changes={"reservoir.nodes": nodes, "agent.learn_mask": learns})
        for nodes, learns in [(256, False), (FEW_NODES, False), (FEW_NODES, True)]
    )
    start = fixed.estimate.value
    closed = (learned.estimate.value - start) / (many.estimate.value - start)
    claim = f"lab, {row.name}: a learned mask closes half the gap from 50 nodes to 256"
    study.claim(SOURCE, claim, f"{closed:.0%}", bool(closed >= 0.5))
    scores = [each.estimate.text(many.digits) for each in (many, fixed, learned)]
    return [row.name, *scores, f"{closed:.0%}"]
