"""`results.agent(row)`, and `export` for the natural actor-critic."""

import gymnasium
import numpy as np
import pytest
from support import BRIEF, SMALL, read_csv

import rc_rl
from rc_rl.analysis.episode import first_episode
from rc_rl.analysis.evaluate import trained_agents

RUNS = {
    "q_learning": ("cartpole", SMALL | {"env.hide": ["velocity"]}),
    "least_squares": ("cartpole_no_velocity", SMALL),
    "actor_critic": ("maze", {"episodes": 30}),
    "paper_actor_critic": ("maze_paper", {"episodes": 30}),
    "awkward spaces": ("general", BRIEF | {"env.id": "probes:Matching-v0", "env.max_steps": 30}),
    "continuous": ("general", BRIEF | {"env.id": "Pendulum-v1", "env.max_steps": 30}),
    "cards": ("long_memory", BRIEF | {"env.id": "popgym-AutoencodeEasy-v0"}),
}


@pytest.mark.parametrize("name", RUNS)
def test_an_agent_plays_gymnasium_as_evaluate_does(name):
    experiment, settings = RUNS[name]
    results = rc_rl.train(experiment, num_seeds=2, **settings)
    with trained_agents(results, [1], {}) as population:
        expected = [seen.now.observation[0].tolist() for _, seen in first_episode(population)]
        (player,) = population.task.players.each
    agent, env = results.agent(1), gymnasium.make(player.env.unwrapped.spec.id)
    for _ in range(2):  # `reset` leaves nothing of the episode before
        agent.reset()
        observation, _ = env.reset(seed=player.seed)
        for following in expected[1:]:
            action = agent(observation)
            assert action in env.action_space
            observation, *_ = env.step(action)
            flat = gymnasium.spaces.flatten(env.observation_space, observation)
            np.testing.assert_allclose(flat, following, atol=1e-5)


def test_an_agent_of_a_batched_task_takes_arrays_and_refuses_what_it_cannot_read():
    results = rc_rl.train("general", **BRIEF | {"env.id": "probes:Switches-v0"})
    agent = results.agent(0)
    assert agent([0.5]).shape == (2,)
    for bad, cause in ([1, 2], "takes 1 numbers"), ([np.nan], "not finite"), (([1], {}), "info"):
        with pytest.raises(ValueError, match=cause):
            agent(bad)
    with pytest.raises(ValueError, match="rows are 0 to 0"):
        results.agent(1)


def test_the_exported_files_alone_give_the_actions(command):
    rc_rl.train("general", folder="run", **BRIEF | {"env.id": "Pendulum-v1", "env.max_steps": 30})
    command("export", "run")
    agent = np.load("run/export/agent.npz")
    scaled = (agent["observations"] - agent["offset"]) / agent["scale"]
    assert agent["compress"]
    np.testing.assert_allclose(agent["inputs"][:, :3], np.arcsinh(2 * scaled) / 2, atol=1e-6)
    weights = np.array([float(row["action_0"]) for row in read_csv("run/export/weights.csv")])
    torque = agent["node_states"] @ weights + agent["policy_offset"]
    np.testing.assert_allclose(agent["actions"][:, 0], torque.clip(-2, 2), atol=1e-4)
    assert "last_action_0" in read_csv("run/export/memory.mask.csv")[0]
    assert "last_action_0" not in read_csv("run/export/nonlinear.mask.csv")[0]
