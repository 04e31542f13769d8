"""Every figure means what its label says."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from support import SMALL, SMALL_ARGS, page_text, preset, read_board, read_csv, stop_after, trained

import rc_rl
from rc_rl import plot
from rc_rl.analysis import comparison
from rc_rl.analysis.groups import groups
from rc_rl.analysis.tables import cells
from rc_rl.config import EnvConfig
from rc_rl.envs import Criterion, describe
from rc_rl.figures.curves import learning_curves
from rc_rl.figures.style import Look
from rc_rl.results.measures import solved_at

QUICK = {"env.max_steps": 5, "reservoir.nodes": 8, "agent.memory_size": 20}  # every agent solves it


def train(folder, **settings):
    return rc_rl.train(folder=folder, **QUICK | settings)


@pytest.mark.parametrize(("task", "limit"), [("MountainCar-v0", 200), ("FrozenLake-v1", 100)])
def test_a_threshold_holds_only_for_its_own_time_limit(task, limit):
    criteria = [describe(EnvConfig(task, steps)).criterion for steps in (None, limit, limit // 2)]
    assert criteria[0] == criteria[1] is not None
    assert criteria[2] is None


def test_no_verdict_without_a_criterion_or_the_episodes_for_it(command):
    for folder, words in {"short": [], "none": ["env.id=probes:Chain-v0", "episodes=120"]}.items():
        printed = command("train", *SMALL_ARGS, *words, "num_seeds=4", f"hydra.run.dir={folder}")
        command("report", folder)
        assert "0/4 [" not in printed + page_text(f"{folder}/report/report.html")
        assert set(rc_rl.load(folder).status) == {"finished"}
        assert not Path(folder, "report/solved.png").exists()
        assert "summary/solved" not in read_board(next(Path(folder, "tensorboard").iterdir()))


def test_rounding_does_not_keep_an_exact_threshold_from_being_met():
    returns = np.full((2, 100), [[0.7], [0.6999]], np.float32)
    assert solved_at(returns, np.ones((2, 100)), Criterion(0.7)).tolist() == [1, 0]


def test_agents_that_did_not_play_are_shown_apart():
    results = train("run", num_seeds=8, episodes=100, memory_gb=0.0001)
    last = len(results.run.plan.batches) - 1
    played = int((results.batch != last).sum())
    shutil.rmtree(results.run.batch(last).path)
    (group,) = groups(rc_rl.load("run"))
    _, solved, median, final, _, _, notes = cells(group)
    assert solved.startswith(f"{played}/{played} ")
    assert (median, final, notes) == ("1", "5.00", f"{8 - played} unfinished, near random")


def test_the_solved_curve_ends_where_the_last_window_can_begin():
    axes = plot.solved(train("run", episodes=130), Figure().subplots())
    assert axes.lines[0].get_xdata()[-1] == 31


def test_values_far_beyond_the_rewards_are_diverged_and_large_rewards_are_not():
    population = trained(preset(changes=SMALL), [0, 1, 2])
    with torch.inference_mode():
        population.learner.weights *= torch.tensor([1, 1e7, -1e7])[:, None, None]
        diverged = population.diverged()
    assert diverged.tolist() == [False, True, True]
    rich = {"env.wrappers": ["probes:Rich"], "env.id": "probes:Matching-v0"}
    results = rc_rl.train(folder="rich", **SMALL | rich)
    assert results.status.tolist() == ["finished"]
    assert np.abs(results.policy(0)["weights"]).max() > 1e12


def compared(*runs):
    first, other = comparison.comparable_groups(runs)
    return comparison.compare(other, first)[1:]


def test_runs_are_compared_after_the_same_episodes_and_shared_seeds_are_paired():
    short, long = (
        rc_rl.train(folder=f"{episodes}", num_seeds=3, **SMALL | {"episodes": episodes})
        for episodes in (6, 20)
    )
    assert compared(short, long) == [
        "+0",
        "0.50",
        "–",
        "training after 6 episodes, paired by 3 shared seeds",
    ]
    others = rc_rl.train(folder="others", seed=2, num_seeds=4, **SMALL | {"agent.alpha": 0})
    assert compared(short, others)[-1] == "training after 6 episodes, 3 against 3 other seeds"


def test_points_are_compared_within_their_task_and_each_task_has_its_axes(command):
    sweep = {"env.id": ["CartPole-v0", "MountainCar-v0"], "reservoir.kappa": [0.2, 0.8]}
    results = rc_rl.train(folder="run", sweep=sweep, num_seeds=3, **SMALL | {"episodes": 2})
    command("report", "run", "--formats", "svg")
    text = page_text("run/report/report.html")
    assert text.count("Comparison with") == text.count("final play after 2 episodes") == 2
    assert "not compared" not in text
    for file, rows in ("sweep", slice(0, 3)), ("sweep-2", slice(6, 9)):
        first, _ = read_csv(f"run/report/{file}.csv")
        seeds = [float(first[f"seed_{seed}"]) for seed in range(3)]
        np.testing.assert_allclose(seeds, results.final_return[rows])
    figure, _ = learning_curves(groups(results), 85).figure(Look())
    limits = [axes.get_ylim() for axes in figure.axes]
    assert limits[1][1] < 0 < limits[0][1]


def test_a_title_names_a_typed_value_that_the_preset_has_only_for_a_baseline():
    results = rc_rl.train("general", steps=160, reservoir={"nodes": 256})
    assert "N = 256" in rc_rl.plot.curves(results, Figure().subplots()).get_title()


def test_a_barely_started_run_does_not_cut_the_curve_of_a_finished_one(command):
    words = ["train", *SMALL_ARGS, "episodes=30", "num_seeds=2"]
    command(*words, "hydra.run.dir=whole")
    stop_after(1, *words, "seed=2", "hydra.run.dir=begun")
    (group,) = comparison.comparable_groups([rc_rl.load("whole"), rc_rl.load("begun")])
    assert group.curves("returns", 100, in_steps=False)[1].shape == (2, 30)
    assert "2 unfinished" in cells(group)[-1]


def legend_of(runs):
    legend = plot.curves(runs, Figure().subplots()).get_legend()
    return [text.get_text().strip() for text in legend.get_texts()]


def test_folders_get_labels_that_tell_them_apart():
    runs = [train(name, episodes=2, agent={"alpha": n}) for n, name in enumerate(["s/a", "s2/a"])]
    assert legend_of(runs) == ["s/a", "s2/a"]
    runs[1] = train("_base", episodes=2)
    assert legend_of(runs) == ["a", "_base"]


@pytest.mark.draws
def test_many_points_are_drawn_from_best_to_worst_and_a_cut_table_says_so(command):
    results = rc_rl.train(folder="run", **SMALL, sweep={"reservoir.mu": np.linspace(0.5, 3, 41)})
    every = groups(results)
    scores = {group.label: group.score for group in every}
    drawn = [scores[panel.name] for panel in learning_curves(every, 85).panels]
    assert drawn == sorted(drawn, reverse=True)
    assert (drawn[0], drawn[-1]) == (max(scores.values()), min(scores.values()))
    assert "first 40 of 41 points" in command("evaluate", "run", "episodes=1", "env.max_steps=3")
