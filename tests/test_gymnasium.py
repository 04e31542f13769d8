"""A user's Gymnasium environment is learned as it is."""

import itertools
import random
from pathlib import Path

import gymnasium
import numpy as np
import probes
import pytest
import torch
from gymnasium import spaces
from probes import Cue
from support import SMALL, SMALL_ARGS, assert_same_run, preset, read_csv, stop_after, trained

import rc_rl
from rc_rl.analysis.evaluate import evaluate
from rc_rl.config import EnvConfig
from rc_rl.envs import GymnasiumTask, describe
from rc_rl.errors import UserError
from rc_rl.state import default_dtype

MATCHING = {
    "env.id": "probes:Matching-v0",
    "reservoir.nodes": 50,
    "agent.gamma": 0.5,
    "episodes": 60,
}
LEARN = {"episodes": 40, "reservoir.nodes": 32, "agent.gamma": 0.3, "agent.epsilon_rate": 0.3}
numbers = itertools.count()


def registered(limit=20, **changes):
    """The id of `Cue` with some attributes changed."""
    name = f"Cue{next(numbers)}-v0"
    gymnasium.register(name, type("Changed", (Cue,), changes), max_episode_steps=limit)
    return name


@pytest.mark.parametrize("learner", ["q_learning", "least_squares"])
def test_a_users_environment_is_learned(learner):
    record = trained(preset(changes=MATCHING | {"agent.learner": learner}), [0, 1]).record
    assert (record.episodes()["lengths"] == 20).all()
    assert record.episodes()["returns"][:, :3].mean() < 12
    assert record.episodes()["returns"][:, 50:60].mean() > 18


def test_frozen_lake_is_learned():
    """A random walk reaches the goal 1.4% of the time, and the best policy 74%."""
    config = preset(changes={"env.id": "FrozenLake-v1", "episodes": 300})
    assert trained(config, [10, 11, 12]).record.episodes()["returns"][:, 200:300].mean() > 0.3


@pytest.mark.filterwarnings("ignore:.*unversioned")
def test_scaling_of_one_hot_bounded_and_unbounded_observations():
    spec = describe(EnvConfig(id="probes:Matching-v0"))
    assert spec.names == ("card_0", "card_1", "card_2", "clutter_0", "clutter_1")
    assert (spec.offset[:3], spec.scale[:3]) == ((0, 0, 0), (1, 1, 1))
    np.testing.assert_allclose([spec.offset[3:], spec.scale[3:]], [[500] * 2, [258] * 2], rtol=0.1)
    bounded = describe(EnvConfig(id="MountainCar"))  # with no version, this is Gymnasium's own
    np.testing.assert_allclose([bounded.offset, bounded.scale], [[-0.3, 0], [0.9, 0.07]], atol=1e-6)


@pytest.mark.parametrize(
    ("bound", "offset", "size"),
    [(19, 0, 1), (1000, 0, 1), (1, 0, 1e-6), (np.inf, 1e9, 1), (1e10, -1e9, 1), (np.inf, 0, 1e20)],
)
def test_inputs_are_scaled_by_the_values_that_occur(bound, offset, size):
    name = registered(
        observation_space=spaces.Box(-bound, bound, (1,)),
        show=lambda env: offset + size * Cue.show(env),
    )
    assert (
        trained(preset(changes=LEARN | {"env.id": name}), [0])
        .record.episodes()["returns"][0, -10:]
        .mean()
        > 19
    )


@pytest.mark.parametrize(
    ("settings", "length"),
    [({}, 1500), ({"env.max_steps": 1200}, 1200), ({"env.default_max_steps": 30}, 30)],
)
def test_a_task_keeps_its_own_time_limit(settings, length):
    own = {"env.id": "probes:Endurance-v0", "env.kwargs.length": 1500, "episodes": 1}
    assert (
        trained(preset(changes=SMALL | own | settings), [0]).record.episodes()["lengths"].item()
        == length
    )


def test_a_task_that_never_ends_is_cut_and_says_so(command):
    name = registered(limit=None)
    assert "cut at 1,000" in command(
        "train", *SMALL_ARGS, "episodes=1", f"env.id={name}", "hydra.run.dir=run"
    )
    assert rc_rl.load("run").lengths.item() == 1000
    assert "Playing on" not in command("evaluate", "run", "episodes=1")


def test_nested_observations_get_distinct_names():
    place = spaces.Dict(pos=spaces.Box(0, 1, (1,)))
    name = registered(
        observation_space=spaces.Dict(agent=place, goal=place, fuel=spaces.Dict(left=place["pos"])),
        show=lambda env: {"agent": {"pos": [env.cue]}, "goal": {"pos": [0]}, "fuel": {"left": [1]}},
    )
    assert sorted(describe(EnvConfig(id=name)).names) == ["agent.pos", "goal.pos", "left"]


def test_the_reservoir_sees_each_observation_once():
    """And so no dummy step: 20 steps give 21 observations and 20 transitions."""
    population = trained(preset(changes=MATCHING | {"episodes": 4, "reservoir.substeps": 1}), [0])
    assert (population.reservoir.elapsed, population.learner.memory.total) == (4 * 21 * 50, 4 * 20)


@pytest.mark.filterwarnings("ignore:.*Overriding")
def test_an_environment_that_is_registered_again_is_inspected_again():
    for limit, threshold in (3, 1), (4, 2):
        gymnasium.register(
            "Changing-v0", probes.Matching, max_episode_steps=limit, reward_threshold=threshold
        )
        results = rc_rl.train(env={"id": "Changing-v0"}, **SMALL)
        assert results.points[0].criterion.threshold == threshold


@pytest.mark.filterwarnings("ignore:.*Overriding")
@pytest.mark.parametrize("entry", [Cue, "gymnasium.envs.classic_control.cartpole:CartPoleEnv"])
def test_a_users_task_under_a_built_in_id_is_the_one_trained(entry, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(gymnasium.registry, "CartPole-v1")  # and put it back afterwards
        gymnasium.register("CartPole-v1", entry, max_episode_steps=7)
        results = rc_rl.train(env={"id": "CartPole-v1"}, **SMALL)
        assert (results.lengths == 7).all()
        assert (evaluate(results, {"episodes": 2}).lengths == 7).all()
    with pytest.raises(UserError, match="is CartPole here"):
        evaluate(results, {})


def test_keywords_and_wrappers_reach_the_environment():
    wrappers = ["gymnasium.wrappers:TimeAwareObservation"]
    wrappers += [{"class": "gymnasium.wrappers:FrameStackObservation", "stack_size": 3}]
    own = {"env.kwargs": {"sutton_barto_reward": True}, "env.wrappers": wrappers}
    results = rc_rl.train(**SMALL | own)
    assert results.policy(0)["scale"].shape == (3 * 5,)
    assert (results.returns == -1).all()  # that reward is for the fall alone
    assert (evaluate(results, {"episodes": 2}).returns == -1).all()


@pytest.mark.parametrize(
    "pick",
    [
        lambda _: np.random.randint(2),
        lambda _: random.randrange(2),
        lambda _: int(torch.randint(2, ())),
    ],
)
def test_a_task_that_uses_a_global_generator_is_still_a_function_of_its_seed(pick, command):
    words = ["train", *SMALL_ARGS, f"env.id={registered(pick=pick)}"]
    np.random.seed(1)
    expected = np.random.RandomState(1).random()
    assert "ignores its seed" not in command(*words, "num_seeds=3", "hydra.run.dir=crowd")
    assert np.random.random() == expected
    stop_after(1, *words, "seed=2", "hydra.run.dir=alone")
    command("resume", "alone")
    crowd = rc_rl.load("crowd")
    np.testing.assert_array_equal(rc_rl.load("alone").returns[0], crowd.returns[2])
    assert (crowd.returns[0] != crowd.returns[1]).any()


def test_a_task_that_ignores_its_seed_is_said_to(command):
    assert "ignores its seed" in command("train", *SMALL_ARGS, "env.id=probes:Unrepeatable-v0")


def with_autograd(env, action):
    weight = torch.ones((), requires_grad=True)
    assert weight.dtype == torch.float64
    return torch.autograd.grad(weight * (action == env.cue), weight)[0]


@pytest.mark.parametrize("pay", [with_autograd, lambda env, action: np.array([action == env.cue])])
def test_odd_rewards_and_torchs_default_type_change_nothing(pay):
    expected = rc_rl.train(env={"id": registered()}, **SMALL)
    with default_dtype(torch.float64):
        assert_same_run(rc_rl.train(env={"id": registered(pay=pay)}, **SMALL), expected)


def test_a_users_environment_is_built_on_the_cpu():
    """Whatever device the population is built on. `meta` stands in for a GPU."""
    devices = []
    name = registered(__init__=lambda env: devices.append(torch.ones(1).device.type))
    with torch.device("meta"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("rc_rl.envs.gym.batched.stream_keys", lambda *_: np.arange(2))
        GymnasiumTask([GymnasiumTask.Settings(name)] * 2, [0, 1])
    assert devices == ["cpu"] * 3


def is_unlucky(env):
    """At one step, for seed 1 alone: its first episode has this seed."""
    return env.np_random_seed == UNLUCKY and env.time == 5


def crash(error):
    def pay(env, action):
        if is_unlucky(env):
            raise error
        return Cue.pay(env, action)

    return {"pay": pay}


UNLUCKY = (
    trained(preset(changes=SMALL | {"env.id": registered(), "episodes": 1}), [1])
    .task.players.each[0]
    .seed
)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"show": lambda env: [np.nan] if is_unlucky(env) else Cue.show(env)},
            "observation obs was",
        ),
        (
            {"show": lambda env: [1e300] if is_unlucky(env) else Cue.show(env)},
            "observation obs was",
        ),
        ({"show": lambda env: [0, 0] if is_unlucky(env) else Cue.show(env)}, "has 2 numbers"),
        ({"pay": lambda env, a: np.inf if is_unlucky(env) else Cue.pay(env, a)}, "the reward was"),
        (crash(ValueError("no beam")), "ValueError: no beam (test_gymnasium.py:"),
        (crash(SystemExit(0)), "SystemExit"),
    ],
)
def test_one_agent_fails_by_name_and_harms_no_other(changes, cause, refusal):
    words = ["train", *SMALL_ARGS, f"env.id={registered(**changes)}"]
    stop_after(1, *words, "num_seeds=3", "hydra.run.dir=run")
    message = refusal("resume", "run")
    assert all(part in message for part in ("1 of 3 agents failed", "Seed 1:", cause, "episode 1"))
    rows = read_csv("run/summary.csv")
    assert [row["status"] for row in rows] == ["finished", "failed", "finished"]
    assert cause in rows[1]["failure"]
    results, sound = rc_rl.load("run"), rc_rl.train(env={"id": registered()}, num_seeds=3, **SMALL)
    np.testing.assert_array_equal(results.returns[[0, 2]], sound.returns[[0, 2]])
    assert evaluate(results, {"episodes": 1}).rows.tolist() == [0, 2]
    assert "Every agent failed" in refusal(*words, "seed=1")


class Unflattenable(spaces.Space):
    pass


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step": lambda env, action: (env.show(), 0, False, {})}, "old four-value"),
        ({"reset": lambda env, seed=None, options=None: np.zeros(1)}, "(observation, info)"),
        ({"pay": lambda env, action: [1, 2]}, "reward has 2 numbers"),
        ({"pay": lambda env, action: None}, "its reward is None"),
        ({"observation_space": spaces.Discrete(2), "show": lambda env: -1}, "not in its space"),
        ({"pay": lambda env, action: 1 / 0}, "ZeroDivisionError"),
        ({"__init__": lambda env, size: None}, "env.kwargs"),
        ({"observation_space": spaces.Dict(a=Unflattenable())}, "a is not made of numbers"),
        ({"action_space": spaces.Tuple([spaces.Discrete(2)])}, "in a wrapper"),
    ],
)
def test_an_unfit_environment_gets_one_line(changes, message, refusal):
    assert message in refusal("train", f"env.id={registered(**changes)}", "hydra.run.dir=run")
    assert not Path("run").exists()


def drawing(frame, fps=4):
    return {
        "metadata": {"render_modes": ["rgb_array"], "render_fps": fps},
        "__init__": lambda env, render_mode=None: setattr(env, "render_mode", render_mode),
        "render": lambda env: frame,
    }


@pytest.mark.filterwarnings("ignore:.*render")
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (drawing(np.zeros((8, 8, 3), np.uint8), fps=None), "episode.gif of seed"),
        (drawing(None), "no film: the task draws no pictures"),
        (drawing(np.zeros((8, 8, 3))), "no film: the task draws no pictures"),
        ({"metadata": {"render_modes": ["rgb_array"]}}, "no film: the task takes no render_mode"),
    ],
)
def test_evaluate_gives_its_figures_whatever_the_drawing_does(changes, said, command):
    rc_rl.train(folder="run", env={"id": registered(**changes)}, **SMALL)
    assert said in command("evaluate", "run", "episodes=1")
    assert Path("run/evaluation/episode.gif").exists() == ("no film" not in said)
    assert len(read_csv("run/evaluation/evaluation.csv")) == 1


def test_workers_get_an_environment_that_only_this_program_has_registered():
    pytest.importorskip("submitit")
    gymnasium.register(
        "Local-v0", "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv", max_episode_steps=3
    )
    results = rc_rl.train(env={"id": "Local-v0"}, workers=2, **SMALL)
    assert results.lengths.max() == 3
    with pytest.raises(UserError, match="module:Env-v0"):
        rc_rl.train(folder="run", env={"id": "Chain-v0"}, workers=2, **SMALL)
    assert not Path("run").exists()
