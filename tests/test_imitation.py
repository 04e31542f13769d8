"""Learning from a teacher: in a simulation, on a bench, and from a recording."""

import numpy as np
import probes
import pytest
import torch
from support import assert_same_run, preset, stop_after

import rc_rl
from rc_rl.agents import Experience
from rc_rl.agents.imitation import PRIOR_SAMPLES
from rc_rl.controllers import Controllers
from rc_rl.envs import TimeStep

STUDENT = {"agent.learner": "imitation", "reservoir.nodes": 40, "steps": 2000, "env.max_steps": 100}
TAUGHT = STUDENT | {"agent.teacher": "probes:push_under_the_pole"}
BLIND = {"env.hide": ["velocity", "angular_velocity"]}
BENCH = {"reservoir.kind": "bench", "reservoir.bench": "probes:Bench", "reservoir.fade_periods": 12}
BENCH |= {"reservoir.bench_kwargs.kappa": 0.7, "reservoir.kappa": 0.7}


def words(settings):
    return [f"{key}={value}".replace(" ", "") for key, value in settings.items()]


def switches(observation):
    return np.array([2 * observation[0], 3 * observation[0]], int)


def to_the_goal(square):
    """Down, and then right, on a frozen lake with no holes."""
    assert isinstance(square, np.integer)
    return 1 if square < 6 else 2


def stumbles(observation):
    raise KeyError("velocity")


def test_the_fit_is_a_ridge_regression_on_all_steps_so_far():
    config = preset(
        "lab", TAUGHT | {"env.id": "Pendulum-v1", "agent.copies": 2, "agent.ridge": 0.1}
    )
    learner, random = Controllers([config], [0]).learner, torch.Generator().manual_seed(0)
    x = torch.randn(150, 2, 41, generator=random) + torch.linspace(20, 22, 150)[:, None, None]
    x[..., -1], y = 1, torch.randn(150, 2, 1, generator=random)
    yes = torch.ones(2, dtype=torch.bool)
    now = TimeStep(x[0], x[0, :, 0], yes.long(), yes, ~yes, ~yes)
    for t in range(150):
        learner.step(Experience(x[t], y[t], now, now.time, yes, advice=y[t]), torch.zeros(2, 3))
        if t % 50 == 49:
            learner.between_chunks(t + 1, yes[:1], torch.zeros(1))
    rows, targets = x.flatten(0, 1).double().numpy(), y.double().numpy().ravel()
    centred = rows[:, :-1] - rows[:, :-1].mean(0)
    damped = centred.T @ centred + (300 * 0.1 + PRIOR_SAMPLES) * np.diag(centred.var(0))
    expected = centred @ np.linalg.solve(damped, centred.T @ targets) + targets.mean()
    np.testing.assert_allclose(rows @ learner.weights[0, 0].numpy(), expected, atol=1e-3)


def test_a_student_learns_what_is_hidden_from_it_and_goes_on_by_reward():
    student = rc_rl.train("lab", folder="student", **TAUGHT | BLIND)
    assert student.final_return[0] > 95
    assert student.diagnostics()["agreement"].iloc[-1] > 0.6
    onward = rc_rl.train(init="student", agent={"learner": "natural_actor_critic"}, steps=3200)
    assert np.nanmean(onward.returns) > 80


@pytest.mark.parametrize(
    ("changes", "least"),
    [
        ({"env.id": "probes:Switches-v0", "agent.teacher": switches}, 0.85),
        (
            {"env.id": "FrozenLake-v1", "agent.teacher": to_the_goal, "reservoir.kind": "esn"}
            | {"env.kwargs": {"desc": ["SFF", "FFF", "FFG"], "is_slippery": False}},
            1,
        ),
    ],
)
def test_it_takes_any_actions_observations_and_reservoir(changes, least):
    assert rc_rl.train("lab", **STUDENT | changes).final_return[0] >= least


def test_a_run_teaches_and_is_not_needed_afterwards(command, refusal, tmp_path):
    rc_rl.train("general", folder="teacher", **TAUGHT)
    run = [
        "train",
        "experiment=lab",
        *words(STUDENT | BLIND),
        "agent.teacher=teacher",
        "num_seeds=2",
    ]
    command(*run, "hydra.run.dir=whole")
    assert (rc_rl.load("whole").final_return > 90).all()
    assert stop_after(2, *run, "hydra.run.dir=stopped") > 128
    command("resume", "stopped")
    assert_same_run(rc_rl.load("stopped"), rc_rl.load("whole"))
    assert "is of another task" in refusal(*run[:4], *run[-2:], "env.id=Pendulum-v1")
    (tmp_path / "teacher").rename("gone")
    command("evaluate", "whole", "episodes=1")


def test_a_bench_gets_the_demonstration_in_one_call_and_its_recording_serves_again(
    command, monkeypatch
):
    monkeypatch.setattr(probes.Bench, "log", log := [])
    taught = rc_rl.train(
        "lab", folder="run", **TAUGHT | BENCH | {"steps": 800, "agent.demonstration": 0.5}
    )
    sizes = [len(each) for each in log if isinstance(each, np.ndarray)]
    assert sizes[0] > 400
    assert len(sizes) < 60

    log.clear()
    command("fit", "run", "agent.teacher=probes:push_under_the_pole", "--out", "fitted")
    assert not log
    x = np.concatenate([np.load(f)["samples"] for f in taught.run.recordings("0000").iterdir()])
    outputs = [x @ run.policy(0)["weights"][0, :-1] for run in (taught, rc_rl.load("fitted"))]
    np.testing.assert_allclose(*outputs, atol=0.02 * outputs[0].std())
    command("fit", "run", "--out", "cloned")
    assert "100.0" in command("evaluate", "cloned", "episodes=1")


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        ("null", "must be a run's folder"),
        ("test_imitation:stumbles", "stumbles raised KeyError: 'velocity' (test_imitation.py"),
        ("builtins:len", "len gave 4, which is outside the task's actions, Discrete(count=2)"),
        ("builtins:str", "which is outside"),
        ("numpy:sign", "which is outside"),
        ("probes:nobody", "no function or class"),
        (".", "agent.teacher="),
    ],
)
def test_a_bad_teacher_is_named(teacher, message, refusal):
    assert message in refusal(
        "train", "experiment=lab", *words(STUDENT), f"agent.teacher={teacher}"
    )


def test_a_fit_needs_a_recording(command, refusal):
    rc_rl.train("lab", folder="run", **TAUGHT | {"steps": 100})
    assert "no recording with observations" in refusal("fit", "run")
    assert "fixed by the recording" in refusal("fit", "run", "reservoir.mu=2")
