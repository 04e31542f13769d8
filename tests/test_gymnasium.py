"""Training through `env.id`."""

import gymnasium
import numpy as np
import probes
import pytest
from support import SMALL, fingerprint, preset, trained

import rc_rl
from rc_rl.config import EnvConfig
from rc_rl.envs import describe

MATCHING = {
    "env.id": "probes:Matching-v0",
    "reservoir.nodes": 50,
    "agent.gamma": 0.5,
    "episodes": 60,
}


@pytest.mark.parametrize("learner", ["q_learning", "least_squares"])
def test_a_users_environment_is_learned(learner):
    population = trained(preset(changes=MATCHING | {"agent.learner": learner}), [0, 1])
    assert (population.record.lengths == 20).all()
    assert population.record.returns[:, :3].mean() < 12
    assert population.record.returns[:, 50:60].mean() > 18


def test_frozen_lake_is_learned():
    """A random walk reaches the goal 1.4% of the time, and the best policy 74%."""
    config = preset(changes={"env.id": "FrozenLake-v1", "episodes": 300})
    assert trained(config, [10, 11, 12]).record.returns[:, 200:300].mean() > 0.3


@pytest.mark.filterwarnings("ignore:.*unversioned")
def test_scaling_of_one_hot_bounded_and_unbounded_observations():
    spec = describe(EnvConfig(id="probes:Matching-v0"))
    assert spec.names == ("card_0", "card_1", "card_2", "clutter_0", "clutter_1")
    assert (spec.offset[:3], spec.scale[:3]) == ((0, 0, 0), (1, 1, 1))
    np.testing.assert_allclose([spec.offset[3:], spec.scale[3:]], [[500] * 2, [258] * 2], rtol=0.1)
    assert describe(EnvConfig(id="Blackjack-v1")).max_steps == 1000
    bounded = describe(EnvConfig(id="MountainCar"))  # with no version, this is Gymnasium's own
    np.testing.assert_allclose([bounded.offset, bounded.scale], [[-0.3, 0], [0.9, 0.07]], atol=1e-6)


def test_same_bits_alone_and_in_a_batch():
    config = preset(changes=MATCHING | {"episodes": 5})
    crowd = trained(config, [3, 4, 5])
    assert fingerprint(crowd, 1) == fingerprint(trained(config, [4]), 0) != fingerprint(crowd, 2)


def test_the_reservoir_sees_each_observation_once():
    """And so no dummy step: 20 steps give 21 observations and 20 transitions."""
    agent = trained(preset(changes=MATCHING | {"episodes": 4, "reservoir.substeps": 1}), [0]).agent
    assert (agent.features.reservoir.clock, agent.memory.total) == (4 * 21 * 50, 4 * 20)


@pytest.mark.filterwarnings("ignore:.*Overriding")
def test_an_environment_that_is_registered_again_is_inspected_again():
    for limit, threshold in (3, 1), (4, 2):
        gymnasium.register(
            "Changing-v0", probes.Matching, max_episode_steps=limit, reward_threshold=threshold
        )
        results = rc_rl.train(env={"id": "Changing-v0"}, **SMALL)
        assert results.points[0].criterion.threshold == threshold
