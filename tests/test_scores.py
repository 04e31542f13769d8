"""A score is an unbiased estimate of what the final agent earns, and any budget trains."""

import gymnasium
import numpy as np
import pytest
from support import BRIEF, SMALL, assert_same_run, preset, stop_after

import rc_rl
from rc_rl.analysis.evaluate import evaluate
from rc_rl.training.population import planned_episodes

TINY = {"reservoir.kind": "frame_stack", "reservoir.nodes": 3, "agent.novelty": 0}


@pytest.mark.parametrize("seed", range(8))
def test_the_scores_are_unbiased_for_any_copies_budget_and_lengths(seed):
    """No policy affects the task, whose episodes are short or long by a coin."""
    rng = np.random.default_rng(seed)
    short, long, copies = (int(rng.integers(*ends)) for ends in [(1, 10), (40, 150), (1, 13)])
    copies, size = copies if seed else 1, int(rng.integers(3, 40))
    budget = {"episodes": size} if seed % 3 == 2 else {"steps": 10 * copies + 8 * size}
    task = {"id": "probes:Lottery-v0", "short": short, "long": long, "processes": 1}
    settings = TINY | budget | {"agent.copies": copies, "agent.rollout": 50}
    results = rc_rl.train("general", seed=1000 * seed, num_seeds=250, env=task, **settings)
    for scores in results.final_return, results.mean_return, results.returns[:, 0]:
        assert abs(scores.mean() - (short + long) / 2) < 3.5 * scores.std() / np.sqrt(len(scores))
    if "steps" in budget:
        assert ((results.lengths.sum(1) <= budget["steps"]) | (results.played == 1)).all()


def test_the_final_return_is_that_of_the_trained_agent_and_not_of_its_training():
    settings = {"env.id": "probes:Switches-v0", "reservoir.nodes": 16, "agent.rollout": 50}
    results = rc_rl.train(
        "general", steps=20_000, agent={"entropy_final": 0.7, "kl_start": 0.01}, **settings
    )
    greedy = evaluate(results, {"episodes": 1000}).returns.mean()
    assert results.final_return[0] == pytest.approx(greedy, abs=0.03)
    assert results.recent_return[0] < greedy - 0.1


def test_a_run_with_learning_off_is_its_own_final_play():
    rc_rl.train("general", folder="first", **BRIEF)
    results = rc_rl.train("general", init="first", learning=False, steps=900)
    assert results.final_return == pytest.approx(results.mean_return)


def test_a_run_that_stops_in_its_final_play_ends_as_an_unbroken_one(command):
    words = ["train", "reservoir.nodes=8", "steps=50", "final_steps=900", "num_seeds=3"]
    command(*words, "env.processes=1", "hydra.run.dir=whole")
    assert stop_after(6, *words, "hydra.run.dir=run") > 128
    assert rc_rl.load("run").lengths.sum(1).min() > 0
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


@pytest.mark.parametrize(
    ("experiment", "budget"),
    [
        ("general", {"steps": 400, "env.id": "Pendulum-v1"}),
        ("general", {"episodes": 20}),
        ("cartpole_no_velocity", {"episodes": 2, "agent.fit_interval": 5000}),
    ],
)
def test_a_budget_below_one_update_trains_alike_alone_and_in_company(experiment, budget):
    settings = budget | {"reservoir.nodes": 8, "env.processes": 1}
    alone, together = (rc_rl.train(experiment, num_seeds=n, **settings) for n in (1, 5))
    assert np.abs(alone.policy(0)["weights"]).max() > 0
    np.testing.assert_equal(alone.policy(0), together.policy(0))
    assert alone.final_return[0] == together.final_return[0]
    assert alone.played[0] > 0


def test_a_budget_that_can_teach_nothing_is_refused(refusal):
    assert "Give steps=160 or more" in refusal("train", "experiment=general", "steps=30")


def test_memory_is_planned_for_the_tasks_own_episodes():
    assert planned_episodes(preset("general", {"env.id": "Pendulum-v1", "steps": 10**8})) == 10**6


def test_a_typed_criterion_applies_to_a_twin():
    short = SMALL | {"env.id": "CartPole-v1", "env.max_steps": 5, "episodes": 100}
    results = rc_rl.train(sweep={"env.solved_return": [4.5, 5.5]}, **short)
    assert results.status.tolist() == ["solved", "unsolved"]


def test_returns_are_the_tasks_own_under_a_wrapper_that_normalises_them():
    skip = {"class": "gymnasium.wrappers:MaxAndSkipObservation", "skip": 2}
    task = {"id": "Pendulum-v1", "max_steps": 20, "wrappers": [skip]}
    wrapped = task | {"wrappers": ["gymnasium.wrappers:NormalizeReward", skip]}
    plain, scaled = (rc_rl.train("general", env=each, **BRIEF) for each in (task, wrapped))
    assert scaled.random_return == plain.random_return
    np.testing.assert_array_equal(scaled.returns[0, :3], plain.returns[0, :3])
    assert not np.array_equal(scaled.policy(0)["weights"], plain.policy(0)["weights"])


def test_a_typed_time_limit_reaches_a_task_inside_another(capsys):
    def halved():
        return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda r: r / 2)

    gymnasium.register("Halved-v0", halved)
    for limit, length in (300, 300), (None, 200):
        results = rc_rl.train("general", env={"id": "Halved-v0", "max_steps": limit}, **BRIEF)
        assert set(results.lengths[0]) == {length}
    assert "note" not in capsys.readouterr().err
    own = [{"class": "gymnasium.wrappers:TimeLimit", "max_episode_steps": 30}]
    rc_rl.train("general", env={"id": "Pendulum-v1", "max_steps": 50, "wrappers": own}, **BRIEF)
    assert "here after 30 steps" in capsys.readouterr().err
