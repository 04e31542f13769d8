"""Tasks, reservoirs and learners from outside the package, as in `examples/`."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import probes
import pytest
import torch
from scipy import stats
from support import (
    ROOT,
    SMALL,
    assert_same_run,
    page_text,
    preset,
    read_csv,
    step_once,
    stop_after,
    trained,
)

import rc_rl
from rc_rl.agents.q_learning import QLearning
from rc_rl.analysis.evaluate import evaluate
from rc_rl.envs import CartPole
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys
from rc_rl.reservoirs import FrameStack
from rc_rl.training.population import Population

EXAMPLES = {  # the words, the swept key with a bad and a good value, and what the good one scores
    "reservoir": (
        "experiment=cartpole_no_velocity episodes=60 reservoir.kind=own_reservoir:SineRing "
        "reservoir.nodes=64 reservoir.washout=2",
        "reservoir.coupling=0,0.9",
        80,
    ),
    "learner": (
        "episodes=120 agent.learner=own_learner:Sarsa reservoir.nodes=100 reservoir.kappa=0.5 "
        "reservoir.mu=3",
        "agent.rate=0,0.4",
        80,
    ),
    "task": (
        "episodes=40 env.id=own_stochastic_task:Glider-v0 reservoir.nodes=50",
        "env.gusts=0.6,0.1",
        80,
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_sweeps_resumes_and_is_evaluated_and_reported(name, command, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    words, swept, score = EXAMPLES[name]
    sweep = ["train", "-m", *words.split(), swept, "seed=500", "num_seeds=2"]
    command(*sweep, "hydra.sweep.dir=whole")
    assert stop_after(5, *sweep, "hydra.sweep.dir=run") > 128
    command("resume", "run")
    results = rc_rl.load("run")
    assert len(results.run.plan.batches) == 1
    assert_same_run(results, rc_rl.load("whole"))

    command("evaluate", "run", "episodes=5")
    played = [float(row["mean_return"]) for row in read_csv("run/evaluation/evaluation.csv")]
    assert max(played[:2]) < 60 < score < max(played[2:])

    # In a process that cannot find the example, so `load` and `report` cannot have imported it.
    subprocess.run([sys.executable, "-m", "rc_rl", "report", "run"], check=True)
    assert swept.partition("=")[0] in page_text("run/report/report.html")


def test_the_sweep_example():
    results = runpy.run_path(ROOT / "examples/sweep.py")["results"]
    assert results.returns.shape == (12, 30)
    assert results.returns[:, -10:].mean() > 2 * results.returns[:, :3].mean()


def test_the_own_task_example():
    results = runpy.run_path(ROOT / "examples/own_task.py", run_name="__main__")["results"]
    assert np.count_nonzero(results.solved_at) >= 6


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("reservoir.kind=esnn", "choose from electro_optic, mackey_glass"),
        ("reservoir.kind=nowhere:Mine", "PYTHONPATH"),
        ("reservoir.kind=probes:Cue", "no subclass of Reservoir"),
        ("agent.learner=rc_rl.agents:Learner", "must define greedy, policy, step"),
        ("agent.learner=broken:Mine", "importing broken raised NameError"),
        ("env.wrappers=[TimeLimit]", "Write module:Class"),
        ("env.kwargs.pay={1:2}", "only keys that are text"),
        ("env.kwargs.max_episode_steps=9", "as env.max_steps"),
        ("env.id=probes:Chain-v0 env.kwargs.a=1", "is a batched task"),
        ("reservoir.kind=parallel reservoir.thrid.kappa=0", "Did you mean"),
        ("reservoir.kind=parallel reservoir.loops=[a,a]", "different names"),
        ("reservoir.kind=series reservoir.second.theta=1", "reservoir.second.tau_high"),
        ("reservoir.kind=frame_stack reservoir.frames=151", "Raise it to 604"),
    ],
)
def test_a_bad_choice_of_component_gets_one_line(word, message, refusal, monkeypatch, tmp_path):
    Path("broken.py").write_text("misspelt")
    monkeypatch.syspath_prepend(tmp_path)
    assert message in refusal("train", *word.split())


def task_with(move):
    name = f"Moving{id(move)}-v0"
    type("Moving", (probes.Probe,), {"move": move}, ids=[name])
    return name


def ends_never(state):
    return torch.zeros(len(state), dtype=torch.bool)


OWN_GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (lambda _, s, a: (s + np.random.rand(), 1.0, ends_never(s)), "noise_size"),
        (lambda _, s, a: (s + torch.rand_like(s), 1.0, ends_never(s)), "noise_size"),
        (
            lambda _, s, a: (s + OWN_GENERATOR.random(), 1.0, ends_never(s)),
            "take random numbers from",
        ),
        (lambda _, s, a: (s, s.sum(), ends_never(s)), "otherwise in a batch than alone"),
        (lambda _, s, a: (s, float(torch.equal(s, s)), ends_never(s)), r"on the host \(equal\)"),
        (lambda _, s, a: (s[:, 0], 1.0, ends_never(s)), "move gives the shape"),
    ],
)
def test_a_move_that_a_replay_would_get_wrong_is_refused(move, message):
    with pytest.raises(UserError, match=message):
        rc_rl.train(env={"id": task_with(move)}, **SMALL | {"episodes": 30})


class Unseeded(FrameStack):
    def build(self, settings, seeds):
        super().build(settings, seeds)
        self.weights = torch.randn(self.nodes)


class Listed(FrameStack):
    def build(self, settings, seeds):
        super().build(settings, seeds)
        self.totals = [torch.zeros_like(self.states)]

    def update(self, states, inputs):
        return self.totals[0].add_(super().update(states, inputs)).sin()


class Shared(FrameStack):
    def build(self, settings, seeds):
        super().build([settings[0]] * len(seeds), seeds)


class Copying(QLearning):
    def policy(self):
        return {"weights": self.weights.clone()}


class Overreaching(QLearning):
    def step(self, seen, draw):
        return super().step(seen, draw) + 3


@pytest.mark.parametrize("task", ["CartPole-v0", "probes:Matching-v0"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reservoir.kind": Unseeded}, "reservoir.weights comes out differently"),
        ({"reservoir.kind": Listed}, "A resumed agent would differ"),
        ({"reservoir.kind": Shared, "sweep": {"reservoir.fade": [1, 0]}}, "in a batch than alone"),
        ({"agent.learner": Copying}, "not as a copy"),
        ({"agent.learner": Overreaching}, "Overreaching chose"),
    ],
)
def test_a_mistake_that_would_go_unnoticed_is_refused(settings, message, task):
    with pytest.raises(UserError, match=message):
        rc_rl.train(env={"id": task}, **SMALL | settings)


def test_a_start_that_takes_the_steps_for_the_agents_is_refused():
    class Resting(probes.Endless, ids=["Resting-v0"]):
        def start(self, draws):
            draws[:, 0] = 0
            return draws

    with pytest.raises(UserError, match="Index the last axis"):
        rc_rl.train(env={"id": "Resting-v0"}, num_seeds=3, **SMALL)


def test_a_move_sees_only_valid_states():
    def move(task, state, action):
        assert (state.abs() == 1).all()  # neither the zeros before the start, nor the end
        ending = state[:, 0] > 0
        return torch.where(ending[:, None], 7.0, -state), state[:, 0].abs().log() + 1, ending

    config = preset(changes=SMALL | {"env.id": task_with(move), "backend": "reference"})
    assert (trained(config, [0, 1]).record.episodes()["returns"] == 2).all()


def test_a_tasks_value_that_is_not_finite_fails_that_agent():
    unlucky_key = stream_keys([1], Purpose.ENVIRONMENT)

    def move(task, state, action):
        unlucky = (task.keys == unlucky_key) & (task.time == 3)
        return state / ~unlucky[:, None], 1.0, ends_never(state)

    results = rc_rl.train(env={"id": task_with(move)}, num_seeds=3, **SMALL)
    assert results.status.tolist() == ["finished", "failed", "finished"]
    assert results.failure[1] == "the observation place was not finite in episode 1"


def test_a_subclass_of_a_twin_is_evaluated_as_itself():
    class Falling(CartPole, ids=["Falling-v0"]):
        def move(self, state, action):
            return state, 1.0, torch.ones_like(action, dtype=torch.bool)

    results = rc_rl.train(env={"id": "Falling-v0"}, **SMALL)
    assert (evaluate(results, {"episodes": 2}).lengths == 1).all()


def test_observation_noise_has_its_deviation_and_comes_before_the_scaling():
    noisy = {"env.id": "probes:Endless-v0", "env.observation_noise": 0.3, "env.scale": 2}
    population = Population([preset(changes=SMALL | noisy)] * 40, range(40))
    noise = []
    for draws in zip(*population.next_draws(), strict=True):
        inputs, seen = population.step(*draws)
        noise += (2 * inputs - seen.now.observation).flatten().tolist()
    assert stats.kstest(noise, stats.norm(0, 0.3).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("task", "action", "encoded"),
    [
        ("CartPole-v1", 1, [-0.5, 0.5]),
        ("Pendulum-v1", [1.0], [0.5]),
        ("probes:Dials-v0", [1, 2], [-0.5, 0.5, -1 / 3, -1 / 3, 2 / 3]),
        ("probes:Thrust-v0", [3.0, 9.0], [0.5, 1]),
    ],
)
def test_every_action_space_reaches_the_task_and_comes_back_as_an_input(task, action, encoded):
    changes = {"env.id": task, "env.last_action": True, "agent.learner": "probes:Steady"}
    population = Population([preset(changes=SMALL | changes | {"agent.action": action})], [0])
    first, second = (step_once(population)[0][0, -len(encoded) :].tolist() for _ in range(2))
    assert first == [0] * len(encoded)
    assert second == pytest.approx(encoded)


@pytest.mark.parametrize(
    ("task", "action", "each_step"),
    [
        ("probes:Dials-v0", "[1,2]", 14),
        ("probes:Thrust-v0", "[3,0.5]", 3.5),
        ("LunarLanderContinuous-v3", "[9,0]", 0),
    ],
)
def test_a_learner_of_ones_own_acts_in_any_space_and_resumes(task, action, each_step, command):
    words = ["train", f"env.id={task}", "agent.learner=probes:Steady", f"agent.action={action}"]
    words += ["episodes=9", "env.max_steps=11", "reservoir.nodes=8", "env.last_action=true"]
    command(*words, "hydra.run.dir=whole")
    stop_after(1, *words, "hydra.run.dir=run")
    assert "begin again" not in command("resume", "run")
    results = rc_rl.load("run")
    assert_same_run(results, rc_rl.load("whole"))
    assert not each_step or (results.returns == 11 * each_step).all()


def test_the_time_series_example_predicts(capsys):
    runpy.run_path(ROOT / "examples/time_series.py")
    assert float(capsys.readouterr().out.split()[-1]) < 0.01
