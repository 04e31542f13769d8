"""The twins of the continuous tasks and of POPGym's, played beside their originals."""

import gymnasium
import numpy as np
import popgym  # noqa: F401  which registers the originals
import pytest
import torch
from scipy import stats

from rc_rl.envs import GymnasiumTask, task_part
from rc_rl.envs.gym.spaces import Observations, our_actions

YES = torch.tensor([True])
LEVELS = ["Easy", "Medium", "Hard"]


def ids(*names):
    return [f"popgym-{name}{level}-v0" for name in names for level in LEVELS]


def twin(name, agents=1):
    part = task_part({"env.id": name})
    assert part.component is not GymnasiumTask
    return part.component([part.settings] * agents, range(agents))


def pair(name):
    ours, theirs = twin(name), gymnasium.make(name, disable_env_checker=True)
    theirs.action_space.seed(0)
    assert ours.spec.action_space == our_actions(theirs.action_space, np.zeros(1))
    return ours, theirs


@pytest.mark.parametrize(
    "name",
    [
        "Pendulum-v1",
        "MountainCarContinuous-v0",
        *ids("PositionOnlyCartPole", "PositionOnlyPendulum"),
    ],
)
def test_a_whole_episode_of_control_matches(name):
    """The actions balance the pole or rock the car, so as to reach the time limit or the goal."""
    ours, theirs = pair(name)
    theirs.reset(seed=0)
    draw = ours.draw(torch.tensor([0]))[0]
    now = ours.step(ours.spec.action_space.idle(1), YES, draw)
    while not now.last:
        theirs.unwrapped.state = state = ours.state[0].numpy().copy()
        action = theirs.action_space.sample() * 1.2
        if "CartPole" in name:
            action = int(state @ [0.1, 0.3, 5, 1] > 0)
        elif "Car" in name:
            action = np.float32([1.1 * np.sign(state[1])])
        now = ours.step(torch.tensor(action)[None], YES, draw)
        seen, reward, terminated, truncated, _ = theirs.step(action)
        np.testing.assert_allclose(now.observation[0], seen, atol=2e-6)
        assert float(now.reward) == pytest.approx(reward, rel=1e-5, abs=1e-8)
        assert (now.terminated, now.last) == (terminated, terminated or truncated)
    assert now.terminated if "MountainCar" in name else now.time == ours.max_steps


@pytest.mark.parametrize("name", ["Pendulum-v1", *ids("NoisyPositionOnlyCartPole")])
def test_observations_are_distributed_alike(name):
    """At an episode's start and one step on. The noisy angle is often clipped."""
    ours, theirs, seen = twin(name, 600), gymnasium.make(name, disable_env_checker=True), []
    action = ours.spec.action_space.idle(600)
    for seed in range(600):
        seen.append([theirs.reset(seed=seed)[0], theirs.step(action[0].numpy()[()])[0]])
    draws = ours.draw(torch.tensor([0]))[:2]
    found = np.stack([ours.step(action, YES, draw).observation.clone() for draw in draws], 1)
    assert stats.ks_2samp(found, np.array(seen)).pvalue.min() > 0.001
    changes = (np.diff(each, axis=1) for each in (found, np.array(seen)))
    assert stats.ks_2samp(*changes).pvalue.min() > 0.001


def draw_for(card, deck):
    """The uniform number with which a twin deals `card` from `deck`, which loses it."""
    if not deck.any():
        return 0.5
    draw = (deck[:card].sum() + 0.5) / deck.sum()
    deck[card] -= 1
    return draw


@pytest.mark.parametrize("name", ids("RepeatPrevious", "RepeatFirst", "CountRecall", "Autoencode"))
def test_a_whole_game_matches_when_dealt_the_same_cards(name):
    ours, theirs = pair(name)
    observations = Observations(theirs.observation_space)
    assert ours.spec.names == observations.names
    decks = np.full((ours.noise_size, ours.kinds), ours.cards // ours.kinds)
    seen, action, over = theirs.reset(seed=1)[0], 0, None
    outcome = (0, False)
    while not over:
        cards = np.ravel(seen)[-ours.noise_size :]
        noise = torch.tensor([list(map(draw_for, cards, decks))], dtype=torch.float64)
        now = ours.step(torch.tensor([action]), YES, torch.cat([ours.start(noise), noise], 1))
        np.testing.assert_array_equal(now.observation[0], observations.flatten(seen))
        assert (float(now.reward), bool(now.terminated)) == pytest.approx(outcome)
        if not (over := now.last):
            action = int(theirs.action_space.sample())
            seen, *outcome, _, _ = theirs.step(action)
    assert now.terminated
    assert not decks.any()


def test_cards_are_dealt_as_from_a_shuffled_deck():
    """The second card has the suit of the first in 12 cases of 51."""
    ours = twin("popgym-RepeatFirstEasy-v0", 40_000)
    draws, action = ours.draw(torch.tensor([0]))[:2], torch.zeros(40_000, dtype=torch.int64)
    first, second = (ours.step(action, YES, draw).observation.argmax(1) for draw in draws)
    chances = (13 - np.eye(4).ravel()) / (4 * 51)
    assert stats.chisquare((4 * first + second).bincount(), 40_000 * chances).pvalue > 0.001


def test_the_original_can_be_asked_for_and_its_own_length_is_kept():
    name = {"env.id": "popgym:popgym-PositionOnlyPendulumHard-v0"}
    assert task_part(name | {"env.use_twin": False}).component is GymnasiumTask
    for asked, limit in (500, 100), (30, 30):
        part = task_part(name | {"env.max_steps": asked})
        assert part.component.describe(part.settings).max_steps == limit
