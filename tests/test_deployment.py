"""`predict`, and the exported player."""

import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import BRIEF, ROOT, SMALL
from test_given_tasks import Walk

import rc_rl

SHORT = {"env.max_steps": 30, "final_steps": 0}
FEW = {"episodes": 6, "agent.memory_size": 150}
FULL_SIZE = {"steps": 600, "agent.copies": 2}
SLOW = {"reservoir.theta": 3e-9, "reservoir.delay_nodes": 7.4, "reservoir.sample_phase": 0.6}
NOISY = {"reservoir.noise": 0.01, "reservoir.detection_noise": 0.01, "reservoir.washout": 2}
CURVE = {"reservoir.kind": "measured", "reservoir.curve_file": ROOT / "examples/transfer_curve.csv"}
LASER = {"reservoir.kind": "laser", "reservoir.spontaneous_emission": 1e-5}
EQUATION = {"reservoir.kind": "equation", "reservoir.model": "equations:Modulator"}
RUNS = [
    *(
        (name, FEW)
        for name in ("cartpole", "cartpole_paper", "cartpole_no_velocity", "cartpole_v1")
    ),
    *((name, FEW) for name in ("mountain_car", "acrobot")),
    ("general", FULL_SIZE | {"env.id": "Pendulum-v1"}),
    ("lab", FULL_SIZE),
    ("control", FULL_SIZE | {"env.id": "Taxi-v4"}),
    ("long_memory", FULL_SIZE | {"env": Walk}),
    ("general", BRIEF | {"env.id": "probes:Matching-v0", "reservoir.kind": "esn"}),
    ("cartpole", SMALL | SLOW | NOISY),
    ("cartpole", SMALL | {"reservoir.kind": "mackey_glass", "reservoir.substeps": 3}),
    ("cartpole", SMALL | CURVE | {"reservoir.mu": 0.1}),
    ("cartpole", SMALL | {"reservoir.kind": "series", "reservoir.first.kind": "frame_stack"}),
    ("cartpole", SMALL | {"reservoir.enabled": False}),
    ("general", BRIEF | LASER | {"env.id": "Pendulum-v1"}),
    ("cartpole", SMALL | EQUATION | {"reservoir.delay_nodes": 6.3, "reservoir.theta": 3e-9}),
]
REPLAY = """
import pathlib, pickle, runpy, sys
sys.modules.update(dict.fromkeys(["torch", "rc_rl", "gymnasium", "scipy", "numba"]))
taken = []
for file, episodes in pickle.load(sys.stdin.buffer):
    agent, own = runpy.run_path(file)["Agent"](), []
    for episode in episodes:
        agent.reset()
        own += [agent(*step) for step in episode]
    taken.append(own)
pickle.dump(taken, sys.stdout.buffer)
"""


def play(agent, seed):
    """Return what the agent was given in one episode, and what it did."""
    env, given, actions, is_over = agent.make_env(), [], [], False
    agent.reset()
    observation, info = env.reset(seed=seed)
    while not is_over:
        given.append((observation, info))
        actions.append(agent(observation, info))
        observation, _, terminated, truncated, info = env.step(actions[-1])
        is_over = terminated or truncated
    return given, actions


def test_the_player_takes_the_agents_actions_with_numpy_alone():
    questions, expected = [], []
    for number, (experiment, settings) in enumerate(RUNS):
        results = rc_rl.train(experiment, **SHORT | settings)
        alone = Path(rc_rl.export(results), "player.py").rename(f"player_{number}.py")
        agent = results.agent(0)
        episodes, actions = zip(*(play(agent, seed) for seed in range(2)), strict=True)
        questions.append((str(alone), episodes))
        expected.append([action for own in actions for action in own])
    answer = subprocess.run(
        [sys.executable, "-c", REPLAY], input=pickle.dumps(questions), stdout=subprocess.PIPE
    )
    for run, found, wanted in zip(RUNS, pickle.loads(answer.stdout), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3, err_msg=str(run))
        assert (type(found[0]), np.array(found).dtype) == (type(wanted[0]), np.array(wanted).dtype)


def test_an_agent_with_code_of_the_users_gets_no_player(command, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    rc_rl.train(folder="run", **SMALL | {"reservoir.kind": "own_reservoir:SineRing"})
    assert "There is no player.py" in command("export", "run")
    assert {"agent.npz", "player.py"} & {f.name for f in Path("run/export").iterdir()} == {
        "agent.npz"
    }


@pytest.mark.parametrize("env", [Walk, "Pendulum-v1"])
def test_predict_plays_a_batch_as_the_agent_plays_each_alone(env):
    agent = rc_rl.train("general", env=env, **BRIEF | SHORT).agent(0)
    episodes, actions = zip(*(play(agent, seed) for seed in range(3)), strict=True)
    space, state = agent.make_env().observation_space, None
    for time in [*range(5), *range(4)]:  # a second episode begins half way
        seen = [episode[time][0] for episode in episodes]
        batch = gymnasium.vector.utils.create_empty_array(space, 3)
        batch = gymnasium.vector.utils.concatenate(space, seen, batch)
        agent.predict(batch, state, np.zeros(3, bool))  # a state is not used up
        found, state = agent.predict(batch, state, np.full(3, time == 0), deterministic=True)
        np.testing.assert_array_equal(found, [own[time] for own in actions])

    agent.reset()
    for (observation, _), action in zip(episodes[0], actions[0], strict=True):
        np.testing.assert_array_equal(agent.predict(observation)[0], action)
    with pytest.raises(ValueError, match="another number of observations"):
        agent.predict(seen[0], state)
    explored = [agent.predict(batch, state, deterministic=False)[0] for _ in range(20)]
    assert len(np.unique(explored, axis=0)) > 1
