"""The batched tasks against Gymnasium's own."""

import warnings

import gymnasium
import numpy as np
import pytest
import torch

from rc_rl.config import EnvConfig
from rc_rl.envs import describe, task_part

IDS = ["CartPole-v0", "CartPole-v1", "MountainCar-v0", "Acrobot-v1"]


def gym_make(name):
    with warnings.catch_warnings(action="ignore"):
        return gymnasium.make(name)


def batched(name, agents, **settings):
    task = task_part({"env.id": name} | {f"env.{key}": value for key, value in settings.items()})
    return task.component([task.settings] * agents, range(agents))


YES = torch.tensor([True])


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("CartPole-v1", [-2.5, -3, -0.25, -3], [2.5, 3, 0.25, 3]),
        ("MountainCar-v0", [-1.2, -0.07], [0.6, 0.07]),
        ("Acrobot-v1", [-np.pi, -np.pi, -12, -28], [np.pi, np.pi, 12, 28]),
    ],
)
def test_one_step_from_anywhere_matches_gymnasium(name, low, high):
    rng, theirs, ours = np.random.default_rng(0), gym_make(name).unwrapped, batched(name, 1500)
    states = rng.uniform(low, high, (1500, len(low)))
    actions = rng.integers(theirs.action_space.n, size=1500)
    ours.state.copy_(torch.tensor(states))
    ours.last.fill_(False)
    now = ours.step(torch.tensor(actions), YES, ours.state.clone())
    for b, (state, action) in enumerate(zip(states, actions, strict=True)):
        theirs.reset()
        theirs.state = state
        observation, reward, terminated, _, _ = theirs.step(int(action))
        np.testing.assert_allclose(ours.state[b], theirs.state, rtol=1e-9, atol=1e-9)
        np.testing.assert_allclose(now.observation[b], observation, atol=1e-6)
        assert (now.reward[b], now.terminated[b]) == (reward, terminated)
    assert 0 < now.terminated.sum() < 1500


@pytest.mark.parametrize("name", IDS)
def test_episodes_match_gymnasium_step_for_step(name):
    theirs, ours, rng = gym_make(name), batched(name, 1), np.random.default_rng(1)
    spec, ended, episodes = describe(EnvConfig(id=name)), True, 0
    assert (spec.max_steps, spec.actions) == (theirs.spec.max_episode_steps, theirs.action_space.n)
    for draw in torch.cat([ours.draw(torch.tensor([step])) for step in range(0, 600, 50)]):
        action, before = int(rng.integers(spec.actions)), ours.state[0].numpy().copy()
        now = ours.step(torch.tensor([action]), YES, draw)
        assert now.continuing != ended
        if ended:
            theirs.reset()
            ended, episodes = False, episodes + 1
            assert (now.reward, now.time, now.last) == (0, 0, False)
            continue
        theirs.unwrapped.state = before
        observation, reward, terminated, truncated, _ = theirs.step(action)
        ended = terminated or truncated
        np.testing.assert_allclose(now.observation[0], observation, atol=1e-6)
        assert (now.reward, now.terminated, now.last) == (reward, terminated, ended)
    assert episodes > 1


@pytest.mark.parametrize("name", IDS[1:])
def test_first_states_cover_gymnasiums_range(name):
    theirs = gym_make(name).unwrapped
    expected = np.array([(theirs.reset(seed=seed), theirs.state)[1] for seed in range(2000)])
    starts = batched(name, 40).draw(torch.tensor([0])).flatten(0, 1).numpy()
    quantiles = [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(
        np.quantile(starts, quantiles, 0), np.quantile(expected, quantiles, 0), atol=0.01
    )


def test_a_time_limit_is_not_a_fall():
    ours = batched("CartPole-v0", 1, max_steps=3)
    steps = [
        (int(now.time), bool(now.last), bool(now.terminated))
        for draw in ours.draw(torch.tensor([0]))[:5]
        for now in [ours.step(torch.tensor([0]), YES, draw)]
    ]
    assert steps == [
        (0, False, False),
        (1, False, False),
        (2, False, False),
        (3, True, False),
        (0, False, False),
    ]
