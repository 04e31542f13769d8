"""Tasks given as `env=`, and callbacks."""

import pickle
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from support import BRIEF, SMALL, after_chunks, assert_same_run, page_text

import rc_rl
from rc_rl.envs.gym import factories
from rc_rl.envs.gym.descriptions import describe_space, space_from


class Walk(gymnasium.Env):
    observation_space = spaces.Dict(place=spaces.Box(-9, 9), side=spaces.Discrete(2, start=5))
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.uniform(-3, 3), 0
        return self.seen(), {}

    def seen(self):
        return {"place": np.float32([self.place]), "side": 5 + int(self.place > 0)}

    def step(self, action):
        self.place, self.time = np.clip(self.place + action / 2, -9, 9), self.time + 1
        return self.seen(), -self.pay * abs(self.place), False, self.time == 12, {}


@pytest.fixture(autouse=True)
def brief_trials(monkeypatch):
    monkeypatch.setattr("rc_rl.envs.random_play.LEAST_STEPS", 200)
    monkeypatch.setattr("rc_rl.envs.gym.inspection.PROBE_STEPS", 200)


def many_walks(num_envs):
    return gymnasium.vector.SyncVectorEnv([Walk] * num_envs)


def test_a_class_a_function_and_an_instance_train_alike():
    first, *others = (
        rc_rl.train("general", env=e, **BRIEF) for e in (Walk, lambda: Walk(), Walk())
    )
    for other in others:
        assert_same_run(first, other)
    assert first["env.id"][0] == "python/Walk"
    assert others[0]["env.id"] == others[1]["env.id"]


def test_two_nameless_factories_are_two_tasks_and_each_run_keeps_its_own():
    small, large = (rc_rl.train(env=partial(Walk, pay), **SMALL) for pay in (1, 1000))
    assert small["env.id"] != large["env.id"]
    scores = [rc_rl.evaluate(run, episodes=3)["mean_return"][0] for run in (small, large)]
    assert scores[1] < -200 < scores[0]
    assert rc_rl.evaluate(small, env=partial(Walk, 0), episodes=3)["mean_return"][0] == 0
    assert rc_rl.evaluate(small, episodes=3)["mean_return"][0] == scores[0]


@pytest.mark.draws
def test_a_run_opens_without_its_code_and_goes_on_with_it(command, refusal):
    whole = rc_rl.train("general", env=lambda: Walk(), num_seeds=2, **BRIEF)
    with after_chunks(0):
        options = {"folder": "run", "callback": lambda progress: progress.share < 0.3}
        stopped = rc_rl.train("general", env=lambda: Walk(), num_seeds=2, **options, **BRIEF)
    assert set(stopped.status) == {"unfinished"}
    seen = Walk().reset(seed=0)[0]
    action = stopped.agent(1)(seen)
    factories.HANDED.clear()

    assert pickle.loads(pickle.dumps(rc_rl.load("run").agent(1)))(seen) == action
    assert "no episode or waveform" in command("export", "run")
    assert Path("run/export/player.py").exists()
    for arguments in ("resume", "run"), ("evaluate", "run"), ("train", "init=run"):
        assert "Hand it over again" in refusal(*arguments)
    rc_rl.evaluate("run", env=partial(Walk, 5), episodes=1)  # a variant does not become its task
    assert "Hand it over again" in refusal("resume", "run")
    assert_same_run(whole, rc_rl.resume("run", env=Walk))
    factories.HANDED.clear()
    assert "Inside the reservoir" in page_text(rc_rl.report("run"))
    command("evaluate", "run", "episodes=1", "--env", "test_given_tasks:Walk")


@pytest.mark.parametrize("name", [{}, {"env.id": "python/Windy"}])
def test_code_that_is_handed_over_again_with_init_keeps_the_tasks_settings(name):
    settings = {"env.kwargs.pay": 3, "env.max_steps": 5} | name
    first = rc_rl.train(env=lambda pay=1: Walk(pay), **settings, **SMALL)
    second = rc_rl.train(init=first.folder, env=lambda pay=1: Walk(pay))
    for key in "env.id", "env.kwargs.pay", "env.max_steps":
        assert second[key] == first[key]
    if not name:
        assert rc_rl.train(init=first.folder, env=lambda: Walk(7))["env.id"] != first["env.id"]


class Fenced(Walk):
    """Each entry of its action has a random mask, and a forbidden action is an error."""

    action_space = spaces.MultiDiscrete([3, 2], start=[-1, 0])

    def masks(self):
        self.allowed = tuple(self.np_random.permutation(n) != 0 for n in (3, 2))
        return {"action_mask": self.allowed}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.masks()

    def step(self, action):
        assert self.allowed[0][action[0] + 1] & self.allowed[1][action[1]]
        return *super().step(action[0])[:4], self.masks()


def test_spare_places_of_a_vector_environment_and_predict_heed_the_masks():
    env = gymnasium.vector.SyncVectorEnv([Fenced] * 3)
    results = rc_rl.train("general", env=env, **BRIEF)
    assert rc_rl.evaluate(results, episodes=2)["status"][0] == "finished"
    for own in env, Fenced():
        seen, info = own.reset(seed=0)
        for _ in range(8):
            action, _ = results.agent(0).predict(seen, action_masks=info["action_mask"])
            seen, *_, info = own.step(action)


def test_a_callback_sees_the_agents_and_its_exception_loses_nothing():
    seen = []

    def callback(progress):
        seen.append((progress.steps, progress.agents()))
        if len(seen) == 4:
            raise ZeroDivisionError

    settings = BRIEF | {"num_seeds": 2, "evaluate_every": 150, "env.processes": 1, "steps": 1500}
    with after_chunks(0), pytest.raises(ZeroDivisionError):
        rc_rl.train("general", folder="run", callback=callback, **settings)
    assert 0 < seen[0][0] < seen[-1][0] < 1500
    assert seen[-1][1]["seed"].tolist() == [0, 1]
    assert (seen[-1][1]["recent_return"] > 8).all()
    assert_same_run(rc_rl.resume("run"), rc_rl.train("general", **settings))


@pytest.mark.parametrize(
    "env", [many_walks, gymnasium.make_vec("CartPole-v1", 2)], ids=["factory", "batched"]
)
def test_a_vector_environment_gives_the_same_bits_alone_in_a_batch_and_resumed(env):
    whole = rc_rl.train("general", env=env, num_seeds=2, **BRIEF)
    alone = rc_rl.train("general", env=env, seed=1, **BRIEF)
    np.testing.assert_equal(alone.policy(0), whole.policy(1))
    with after_chunks(0):
        options = {"folder": "run", "callback": lambda progress: progress.share < 0.3}
        rc_rl.train("general", env=env, num_seeds=2, **options, **BRIEF)
    assert_same_run(whole, rc_rl.resume("run"))


def test_a_vector_environment_is_learned_and_its_returns_are_the_tasks():
    settings = {"steps": 6000, "reservoir.nodes": 16}
    results = rc_rl.train("general", env=many_walks(4), **settings)
    assert results["agent.copies"] == 4
    assert set(results.lengths.ravel()) == {12}
    assert results.final_return > -6 > -14 > results.random_return
    assert rc_rl.evaluate(results, episodes=20)["mean_return"][0] > -6


SHARED = Walk()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": lambda: SHARED}, "same object each time"),
        ({"env": lambda: 3}, "must give a gymnasium.Env"),
        ({"env": 3}, "must be a Gymnasium environment"),
        ({"env": Walk, "env.id": "CartPole-v1"}, "Give env or env.id"),
        ({"env": many_walks, "env.max_steps": 5}, "cannot reach into a vector"),
        ({"env": gymnasium.wrappers.vector.NormalizeReward(many_walks(2))}, "normalising"),
        (
            {"env": gymnasium.vector.SyncVectorEnv([Walk], autoreset_mode=AutoresetMode.SAME_STEP)},
            "NextStep",
        ),
        ({"env": Walk, "callback": print, "workers": 2}, "cannot watch workers"),
    ],
)
def test_a_bad_task_is_refused_before_any_work(settings, message):
    with pytest.raises(ValueError, match=message):
        rc_rl.train("general", folder="run", **BRIEF | settings)
    assert not Path("run").exists()


def test_a_space_comes_back_from_its_description():
    box = spaces.Box(np.array([[-np.inf, 0]]), np.array([[1, 2]]), dtype=np.float64)
    choices = spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), spaces.MultiBinary([2, 2])
    space = spaces.Tuple([Walk.observation_space, box, *choices])
    assert space_from(describe_space(space)) == space
