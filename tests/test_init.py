"""`init=DIR`: going on from trained agents."""

import math
import shutil

import numpy as np
import pytest
from support import BRIEF, SMALL, SMALL_ARGS, assert_same_run, stop_after

import rc_rl
from rc_rl.errors import UserError


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        ("cartpole", SMALL),
        ("cartpole_no_velocity", SMALL),
        ("general", BRIEF | {"env.id": "Pendulum-v1", "env.max_steps": 40}),
        ("maze", {"episodes": 8}),
    ],
)
def test_agents_are_matched_by_seed_and_stay_as_they_are_with_learning_off(experiment, settings):
    first = rc_rl.train(experiment, folder="first", num_seeds=3, **settings)
    again = rc_rl.train(experiment, seed=1, num_seeds=2, init="first", learning=False, **settings)
    for row in 0, 1:
        np.testing.assert_equal(again.policy(row), first.policy(row + 1))


def test_exploration_goes_on_from_where_it_was_left_unless_it_is_typed():
    rc_rl.train(folder="first", **SMALL)
    second = rc_rl.train(folder="second", init="first", **SMALL)
    third = rc_rl.train(init="second", **SMALL)
    for run, episodes in (second, 8), (third, 16):
        assert run["agent.epsilon_start"] == pytest.approx(0.01 + 0.99 * math.exp(-0.12 * episodes))
    typed = rc_rl.train(init="first", agent={"epsilon_start": 0.9}, **SMALL)
    assert typed["agent.epsilon_start"] == 0.9


def test_a_trained_agent_keeps_its_skill_as_it_learns_on_in_a_changed_task():
    settings = {"reservoir.substeps": 1, "num_seeds": 3}
    rc_rl.train("cartpole_no_velocity", folder="first", episodes=40, **settings)
    longer = {"episodes": 4, "env.id": "CartPole-v1", "agent.target_return": 500}
    more = rc_rl.train("cartpole_no_velocity", init="first", **longer, **settings)
    assert np.median(more.returns) > 200


def test_the_actor_critic_explores_from_its_trained_policy():
    settings = {"reservoir.nodes": 8, "agent.rollout": 50, "agent.kl_start": 0.05}
    first = rc_rl.train("general", folder="first", steps=30_000, **settings)
    more = rc_rl.train("general", init="first", steps=8000, **settings)
    assert more.returns[0, :8].mean() > 3 * first.random_return[0]


def test_the_scaling_comes_with_the_weights_and_other_changes_are_mentioned(command):
    command("train", *SMALL_ARGS, "env.scale=3", "reservoir.kappa=0.5", "hydra.run.dir=first")
    printed = command(
        "train", *SMALL_ARGS, "init=first", "reservoir.kappa=0.6", "hydra.run.dir=second"
    )
    assert rc_rl.load("second").policy(0)["scale"].tolist() == [3] * 4
    assert "another reservoir.kappa (it was 0.5)" in printed


def test_a_run_stands_alone_and_resumes_once_it_has_begun(command):
    rc_rl.train(folder="first", **SMALL)
    words = ["train", *SMALL_ARGS, "init=first"]
    command(*words, "hydra.run.dir=whole")
    assert stop_after(1, *words, "hydra.run.dir=run") > 128
    shutil.rmtree("first")
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


def test_each_point_of_a_sweep_goes_on_from_its_own():
    sweep = {"reservoir.kappa": [0.2, 0.6]}
    first = rc_rl.train(folder="first", sweep=sweep, **SMALL)
    frozen = SMALL | {"init": "first", "learning": False}
    np.testing.assert_equal(rc_rl.train(sweep=sweep, **frozen).policy(1), first.policy(1))
    np.testing.assert_equal(rc_rl.train(init_point=1, **frozen).policy(0), first.policy(1))
    with pytest.raises(UserError, match=r"init_point=0 \(kappa=0.2\), 1 \(kappa=0.6\)"):
        rc_rl.train(**frozen)


def test_what_does_not_fit_is_refused_before_training(refusal, tmp_path):
    rc_rl.train(folder="first", num_seeds=2, **SMALL)
    stop_after(1, "train", *SMALL_ARGS, "hydra.run.dir=stopped")
    (tmp_path / "stopped/batches/0000/checkpoint.pt").unlink()
    for words, message in {
        "init=nowhere": "init=nowhere is not a folder",
        "init=stopped": "rc-rl resume stopped",
        "init=first seed=2": "no agent with seed 2; its seeds run from 0 to 1",
        "init=first reservoir.nodes=30": "reservoir.nodes (it was 24)",
        "init=first reservoir.mask=binary": "another `mask`",
        "init=first agent.learner=least_squares": "agent.learner (it was q_learning)",
        "init=first env.id=MountainCar-v0": "env.id (it was CartPole-v0)",
        "init=first env.hide=[angle]": "its observation lacks angle",
        "learning=false": "Give init=DIR",
    }.items():
        assert message in refusal("train", *SMALL_ARGS, *words.split(), "hydra.run.dir=new")
        assert not (tmp_path / "new/run.json").exists()
