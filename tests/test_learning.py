"""The readout learners: known Q-values, what the memory holds, and real learning."""

from functools import partial

import numpy as np
import pytest
import torch
from support import SMALL, preset, step_once, trained

from rc_rl.agents.gram import Grams
from rc_rl.kernels import tiles
from rc_rl.results.measures import solved_at
from rc_rl.training.population import Population

PROBING = {
    "reservoir.nodes": 30,
    "reservoir.kappa": 0,  # with no memory, the nodes are a function of the probe's state
    "reservoir.tau_high": 1000,
    "agent.gamma": 0.8,
    "agent.epsilon_final": 1,
    "agent.action_gap": 0,
    "agent.return_steps": 1,
    "agent.fit_interval": 50,
    "episodes": 300,
}


def q_values(population, observations):
    """Of the first agent, along one episode."""
    yes, values = torch.tensor([True]), []
    with torch.inference_mode():
        for time, observation in enumerate(observations):
            inputs = torch.tensor(observation).view(1, -1)
            states = population.reservoir.step(inputs, yes, yes & (time > 0))
            features = torch.cat([states, torch.ones(1, 1)], 1)[:, : population.features]
            values.append(population.learner.outputs(features)[0].tolist())
    return np.array(values)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"agent.normalized": False},
        {"agent.learner": "least_squares"},
        {"reservoir.enabled": False},
    ],
)
def test_values_stop_at_a_true_end_and_pass_through_a_time_limit(changes):
    chain = trained(preset(changes=PROBING | changes | {"env.id": "probes:Chain-v0"}), [0])
    np.testing.assert_allclose(q_values(chain, [-1.0, 1.0]), [[0.8, 0.8], [-1, 1]], atol=0.01)
    endless = trained(preset(changes=PROBING | changes | {"env.id": "probes:Endless-v0"}), [0])
    np.testing.assert_allclose(q_values(endless, [-1.0, 1.0, 1.0]), 1 / (1 - 0.8), rtol=0.01)


@pytest.mark.parametrize("learner", ["q_learning", "least_squares"])
def test_values_of_five_actions(learner):
    doors = trained(
        preset(changes=PROBING | {"env.id": "probes:Doors-v0", "agent.learner": learner}), [0]
    )
    first, second = doors.task.prizes.numpy()
    np.testing.assert_allclose(q_values(doors, [-1.0, 1.0]), [first + 0.8 * 2, second], atol=0.02)


@pytest.mark.parametrize("best", range(5))
def test_the_best_action_is_taken_though_the_others_tie(best):
    greedy = {"env.id": "probes:Doors-v0", "agent.epsilon_start": 0, "agent.epsilon_final": 0}
    population = Population([preset(changes=greedy | {"reservoir.enabled": False})] * 9, range(9))
    population.learner.weights[:, best, -1] = 1
    step_once(population)
    assert (population.action == best).all()


@pytest.mark.parametrize("steps", [2, 3, 6])
def test_least_squares_sums_several_rewards_on_a_wrapped_ring(steps):
    """One iteration from W = 0 gives the rewards of `steps` steps, and never a later episode's.

    The ring has 23 rows and an episode 5, so an episode straddles the ring's end.
    """
    changes = PROBING | {"env.id": "probes:Corridor-v0", "agent.learner": "least_squares"}
    changes |= {"reservoir.enabled": False, "agent.memory_size": 22, "agent.return_steps": steps}
    changes |= {"agent.fit_iterations": 1, "agent.fit_interval": 10**6, "episodes": 10}
    population = trained(preset(changes=changes | {"agent.ridge": 1e-6, "agent.damping": 0}), [0])
    memory = population.learner.memory
    assert memory.written[0] > 2 * 23
    values, rewards = q_values(population, np.eye(5, dtype=np.float32)[:4]), np.arange(1, 5)
    rows = []
    for n in range(memory.oldest[0], memory.total[0]):
        row, action, reward, _ = memory.transitions[0, n % 23].long().tolist()
        ahead = rewards[reward - 1 :][:steps]
        assert values[reward - 1, action] == pytest.approx(
            ahead @ 0.8 ** np.arange(len(ahead)), abs=0.01
        )
        rows.append(row)
    assert 22 in rows  # whose x′ is row 0


def test_the_action_gap_lowers_only_the_worse_action():
    changes = {
        "env.id": "probes:Chain-v0",
        "agent.learner": "least_squares",
        "agent.action_gap": 0.2,
    }
    chain = trained(preset(changes=PROBING | changes), [0])
    np.testing.assert_allclose(q_values(chain, [-1.0, 1.0])[1], [1 - 2 / (1 - 0.2), 1], atol=0.01)


def test_every_remembered_transition_is_a_real_step():
    changes = {"reservoir.enabled": False, "agent.memory_size": 70, "agent.memory_dtype": "float32"}
    population = trained(preset(changes=changes | {"episodes": 12, "env.max_steps": 15}), [0, 1, 2])
    memory, scale, ends = population.learner.memory, population.inputs.scale, 0
    for b in range(3):
        assert 60 < memory.total[b] - memory.oldest[b] <= 70
        for n in range(memory.oldest[b], memory.total[b]):
            row, action, reward, discount = memory.transitions[b, n % 71]
            before, after = (memory.features[b, int(r) % 71, :4] * scale[b] for r in (row, row + 1))
            state, _, fell = population.task.move(before[None], action[None].long())
            torch.testing.assert_close(state[0].float(), after)
            assert (reward, discount) == (1, pytest.approx(0 if fell else 0.995))
            ends += int(fell)
    assert ends


def test_one_least_squares_iteration_is_ridge_regression():
    changes = PROBING | {"agent.learner": "least_squares", "agent.fit_iterations": 1, "episodes": 6}
    changes |= {
        "agent.gamma": 0,
        "agent.ridge": 0.5,
        "agent.damping": 0,
        "agent.fit_interval": 10**6,
    }
    population = trained(preset(changes=changes), [0])
    agent, memory = population.learner, population.learner.memory
    with torch.inference_mode():
        agent.between_chunks(10**6, torch.tensor([True]), torch.zeros(1))
    entries = memory.transitions[0, : memory.total[0]].numpy()
    for action in range(2):
        own = entries[entries[:, 1] == action]
        x = memory.features[0, own[:, 0].astype(int)].double().numpy()
        expected = np.linalg.solve(x.T @ x + 0.5 * np.eye(31), x.T @ own[:, 2])
        np.testing.assert_allclose(agent.weights[0, action], expected, atol=1e-3)


@pytest.mark.parametrize("alignment", [1, tiles.ALIGNMENT])
def test_the_kept_gram_matrices_are_those_of_the_memory(alignment, monkeypatch):
    """The ring wraps several times, and one agent skips some of its fits."""
    if alignment > 1:
        monkeypatch.setattr(tiles, "MAX_TILE", 3)
        monkeypatch.setattr(tiles, "for_agents", tiles.in_tiles)
    original, readiness = Grams.at, []

    def checked(self, steps, are_ready, agents, x, taken):
        grams, rows = original(self, steps, are_ready, agents, x, taken), x.double().numpy()
        expected = np.einsum("tar,tri,trj->taij", taken.numpy(), rows, rows)
        np.testing.assert_allclose(grams, expected, atol=1e-10)
        readiness.append(are_ready)
        return grams

    monkeypatch.setattr(Grams, "at", checked)
    changes = {
        "reservoir.nodes": 9,
        "agent.memory_size": 170,
        "agent.fit_interval": 50,
        "steps": 900,
    }
    trained(
        [preset("cartpole_no_velocity", changes | {"agent.target_return": t}) for t in (20, 999)],
        [0, 1],
    )
    assert sum(readiness) > 15
    assert not all(readiness[2:])


def test_a_singular_system_fails_no_one():
    healthy = preset("cartpole_no_velocity", SMALL | {"episodes": 30})
    silent = {"reservoir.mu": 0, "agent.ridge": 0, "agent.damping": 0, "agent.epsilon_start": 0}
    population = trained(
        [preset("cartpole_no_velocity", SMALL | silent | {"episodes": 30}), healthy], [0, 1]
    )
    assert not population.diverged().any()
    assert torch.equal(population.learner.weights[1], trained(healthy, [1]).learner.weights[0])


def test_a_tile_gives_an_agent_the_same_fit_in_any_slot(device, monkeypatch):
    """This is how a GPU fits. The sizes are odd, so that unpadded slots would be misaligned."""
    monkeypatch.setattr(tiles, "MAX_TILE", 7)
    changes = {"agent.memory_size": 200, "reservoir.nodes": 22, "episodes": 30}
    population = trained(preset("cartpole_no_velocity", changes), range(3), device)
    agent, steps = population.learner, int(population.steps)
    order = torch.tensor([0, 1, 1, 0, 2, 0, 0, 1, 0], device=device)
    with torch.inference_mode():
        fits = tiles.in_tiles(partial(agent._fit, steps, False), order, 1)
        weights, errors = map(torch.cat, zip(*fits, strict=True))
        alone, alone_error = agent._fit(steps, False, order[:1], 1)
    for slot in 3, 5, 6, 8:
        assert torch.equal(weights[slot], weights[0])
        assert errors[slot] == errors[0]
    torch.testing.assert_close(weights[0], alone[0], rtol=0, atol=1e-3 * alone.abs().max())
    torch.testing.assert_close(errors[0], alone_error[0], rtol=1e-3, atol=0)


def test_updates_pause_only_while_the_memory_is_all_full_marks():
    changes = SMALL | {"env.id": "probes:Endless-v0", "agent.memory_size": 20, "episodes": 40}
    never = {"agent.pause_at_full_marks": False}
    population = trained([preset(changes=changes), preset(changes=changes | never)], [0, 0])
    assert (population.record.episodes()["td_sums"][:, -1] > 0).tolist() == [False, True]
    agent = population.learner
    with torch.inference_mode():
        for reward, discount, rows, paused in [
            (1, 0, 1, False),  # a true end
            (0.5, 0.995, 1, False),  # a lesser reward
            (-1, 0.995, 21, False),  # a steady cost, as in MountainCar: it must go on looking
            (2, 0.995, 21, True),
        ]:
            agent.memory.transitions[0, :, 2:] = torch.tensor([1, 0.995])
            agent.memory.transitions[0, :rows, 2:] = torch.tensor([reward, discount])
            agent.between_chunks(0, population.record.active, torch.zeros(2))
            assert agent.paused.tolist() == [paused, False]


def test_cartpole_is_solved_and_stays_solved(device):
    population = trained(preset(), range(500, 508), device)
    returns, lengths = map(population.record.episodes().get, ("returns", "lengths"))
    at = solved_at(returns, lengths, preset().spec.criterion)
    assert np.count_nonzero(at) >= 7
    assert np.sort((lengths[:, 60:] < 200).sum(1))[-2] <= 2


def test_hidden_velocities_need_the_loop():
    configs = [
        preset("cartpole_no_velocity", {"episodes": 80, "reservoir.kappa": k}) for k in (0.9, 0)
    ]
    with_loop, without = trained(configs, [500, 500]).record.episodes()["returns"][:, 60:80].mean(1)
    assert with_loop > 150
    assert without < 60
