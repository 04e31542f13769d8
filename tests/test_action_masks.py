"""`info["action_mask"]`, in training, random play, evaluation and the trained agent."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from support import BRIEF, SMALL, assert_same_run, preset, stop_after, trained

import rc_rl
from rc_rl.analysis.evaluate import evaluate
from rc_rl.envs import MultiDiscrete


class Gates(gymnasium.Env):
    """Each step costs 4 less the gate's number. Gate 0 is open, and any other only at times."""

    observation_space = spaces.Box(0, 1, (4,))

    def __init__(self, twice=False):
        self.twice = twice
        self.action_space = spaces.MultiDiscrete([4, 4]) if twice else spaces.Discrete(4)

    def look(self):
        self.open = np.int8([1, *(self.np_random.random(3) < 0.5)])
        return np.float32(self.open), {"action_mask": (self.open,) * 2 if self.twice else self.open}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look()

    def step(self, action):
        assert self.open[action].all(), "that gate is shut"
        observation, info = self.look()
        return observation, float(np.mean(action)) - 4, False, False, info


gymnasium.register("ShutGates-v0", Gates, max_episode_steps=10)
OPEN = [np.flatnonzero([1, *others]) for others in np.ndindex(2, 2, 2)]
BEST, RANDOM = (10 * (np.mean(list(map(choice, OPEN))) - 4) for choice in (np.max, np.mean))
Q = SMALL | {"episodes": 150, "reservoir.enabled": False, "agent.gamma": 0.5}
LEARNERS = {
    "natural": ("general", BRIEF | {"steps": 4000}),
    "two entries": ("general", BRIEF | {"steps": 4000, "env.kwargs.twice": True}),
    "q_learning": ("cartpole", Q),
    "least_squares": ("cartpole", Q | {"agent.learner": "least_squares", "agent.return_steps": 1}),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_no_forbidden_action_is_ever_taken_and_the_best_allowed_is_learned(name):
    experiment, settings = LEARNERS[name]
    results = rc_rl.train(experiment, env={"id": "ShutGates-v0"}, **settings)
    assert results.random_return[0] == pytest.approx(RANDOM, abs=1)
    assert evaluate(results, {"episodes": 100}).returns.mean() == pytest.approx(BEST, abs=1.2)
    agent = results.agent(0)
    env = agent.make_env()
    observation, info = env.reset(seed=0)
    for _ in range(9):
        action = agent(observation, info)
        assert np.max(action) == np.flatnonzero(observation)[-1]
        observation, *_, info = env.step(action)
    assert np.max(agent(observation, action_mask=[1, 0, 0, 0] * np.size(action))) == 0
    with pytest.raises(ValueError, match="action_mask has 3 values"):
        agent(observation, action_mask=[1, 1, 1])


@pytest.mark.parametrize("name", ["q_learning", "least_squares"])
def test_values_count_only_the_actions_that_are_allowed_next(name):
    changes = LEARNERS[name][1] | {"env.id": "ShutGates-v0", "agent.memory_size": 1500}
    changes |= {"agent.epsilon_final": 1, "agent.action_gap": 0, "agent.alpha": 0.005}
    population = trained(preset("cartpole", changes), [0])
    all_open = torch.ones(1, population.features)
    expected = np.arange(4) - 4 + BEST / 10  # r + ½ V, and V is twice the best mean reward
    np.testing.assert_allclose(population.learner.outputs(all_open)[0], expected, atol=0.25)


def test_random_choices_are_uniform_among_the_allowed():
    allowed = torch.tensor([[1, 0, 1, 1, 0, 1]]).bool().expand(9000, -1)
    draws = torch.rand(9000, 6, generator=torch.Generator().manual_seed(0))
    first, second = MultiDiscrete([4, 2]).allowed_at_random(draws, allowed).T
    assert stats.chisquare(first.bincount()[[0, 2, 3]], [3000] * 3).pvalue > 0.001
    assert (second == 1).all()


@pytest.mark.parametrize("experiment", ["general", "cartpole"])
def test_a_masked_run_resumes_to_the_same_bits(experiment, command):
    words = ["train", f"experiment={experiment}", "env.id=ShutGates-v0", "reservoir.nodes=8"]
    words += ["steps=3000" if experiment == "general" else "steps=300", "num_seeds=2"]
    command(*words, "env.processes=1", "hydra.run.dir=whole")
    assert stop_after(2, *words, "hydra.run.dir=run") > 128
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


def test_masks_can_be_ignored(refusal):
    assert "that gate is shut" in refusal("train", "env.id=ShutGates-v0", "env.action_masks=false")
