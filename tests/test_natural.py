"""The natural actor-critic: its parts against closed forms, and what it learns untuned."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist
from support import BRIEF, fingerprint, preset, trained
from torch.distributions import Categorical, kl_divergence

from rc_rl.agents.natural import policies
from rc_rl.agents.natural.settings import NaturalSettings
from rc_rl.envs import Continuous, MultiDiscrete
from rc_rl.kernels import tiles
from rc_rl.kernels.natural import LOGIT_COST, cpu, reference
from rc_rl.kernels.natural.policies import Softmax
from rc_rl.kernels.natural.regression import Regression
from rc_rl.kernels.natural.samples import Samples
from rc_rl.reservoirs.delay.loop import DelayLoop

QUICK = {"steps": 30_000, "agent.rollout": 50, "reservoir.nodes": 16}


def samples_with(last):
    """From [T, steps, copies]. All are played."""
    return Samples(torch.stack([last, last | True, last, last], 3).float())


def final_returns(population, count=200):
    returns, played = population.record.episodes("returns"), population.record.played
    return np.array([own[n - count : n].mean() for own, n in zip(returns, played, strict=True)])


def test_advantages_are_discounted_sums_within_each_episode():
    torch.manual_seed(0)
    last = torch.rand(2, 37, 3) < 0.1
    last[:, -1] = True
    errors, decay = torch.randn(2, 37, 3).double() * ~last, torch.tensor([[0.9], [0.3]]).double()
    expected = errors.clone()
    for t in reversed(range(36)):
        expected[:, t] += decay * ~last[:, t] * expected[:, t + 1]
    found = samples_with(last).discounted_sums(errors.flatten(1), decay)
    torch.testing.assert_close(found, expected.flatten(1))


def test_the_fit_is_a_ridge_regression_and_rarity_a_mahalanobis_distance():
    """With features far from 0, and rows that were not played."""
    rng, size = np.random.default_rng(0), 112
    statistics = torch.tensor([0]), torch.zeros(1, size).double()
    statistics += torch.zeros(2, 1, size, size).double().unbind()
    batches = (rng.normal(size=(2, 400, size)) + np.reshape([5, 6], (2, 1, 1))).astype(np.float32)
    batches[..., 7], played = 1, torch.arange(400)[None] < 350
    targets = torch.tensor(rng.normal(3, size=(1, 2, 400))) * played

    x = Regression(torch.tensor(batches[:1]), played, 7, *statistics)
    found = x.outputs(x.fit(x.factor(x.recent, 0.3), targets))[0, :, :350]
    a, y = np.delete(batches[0, :350], 7, 1).astype(float), targets[0, :, :350].numpy().T
    a = stats.zscore(a)
    slopes = np.linalg.solve(a.T @ a / 350 + 0.3 * np.eye(size - 1), a.T @ y / 350)
    np.testing.assert_allclose(found.T, a @ slopes + y.mean(0), atol=1e-3)

    x = Regression(torch.tensor(batches[1:]), played, 7, *statistics)
    every = np.delete(batches[:, :350].reshape(700, size), 7, 1).astype(float)
    inverse = np.linalg.inv(np.cov(every.T, bias=True))
    expected = cdist(every[350:], every.mean(0)[None], "mahalanobis", VI=inverse)[:, 0]
    found = x.rarity(torch.eye(size).double()[None], 1e-7)[0, :350]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_the_softmax_agrees_with_torchs_distributions():
    torch.manual_seed(0)
    counts = [2, 4, 3]
    policy = Softmax(torch.tensor(counts))

    def parts(logits):
        return [Categorical(logits=part.T) for part in logits[0].split(counts)]

    logits, advantage = torch.randn(1, 9, 50, requires_grad=True), torch.randn(1, 50)
    actions = torch.stack([part.sample() for part in parts(logits)])
    scores = [part.log_prob(own) for part, own in zip(parts(logits), actions, strict=True)]
    (expected,) = torch.autograd.grad((advantage * sum(scores)).sum(), logits)
    logits = logits.detach()
    torch.testing.assert_close(policy.gradient(logits, actions[None].float(), advantage), expected)

    change = 1e-3 * torch.randn(1, 9, 50).double()
    exact = sum(map(kl_divergence, parts(logits.double()), parts(logits + change)))
    found = policy.divergence(logits.double(), change) - LOGIT_COST * change.square().sum(1) / 2
    torch.testing.assert_close(found[0], exact, rtol=0.01, atol=0)

    everywhere = samples_with(torch.zeros(1, 50, 1, dtype=torch.bool))
    factor = policy.shrink(logits, everywhere, torch.tensor([[0.8]]))
    entropy = sum(part.entropy() for part in parts(logits * factor)).mean()
    assert factor < 1
    assert entropy == pytest.approx(0.8 * np.log(24), rel=0.01)

    one, policy = logits[0, :, 0], policies.Softmax(MultiDiscrete(counts), 1)
    drawn, _ = policy.sample(one.expand(20_000, 9), policy.noise(torch.rand(20_000, 9)))
    chances = one[2:6].double().softmax(0)
    assert stats.chisquare(drawn[:, 1].bincount(), 20_000 * chances).pvalue > 0.001


def test_gaussian_actions_have_their_deviation_and_keep_to_their_bounds():
    torch.manual_seed(0)
    space = Continuous([10, -np.inf, 5], [14, np.inf, np.inf])
    policy = policies.Gaussian(space, [NaturalSettings(deviation_start=0.1)])
    noise = policy.noise(torch.rand(5000, 6))
    actions, _ = policy.sample(policy.ranges[0].expand(5000, 3), noise)
    for own, normal in zip(actions.T, [(12, 0.2), (0, 0.1), (6, 0.1)], strict=True):
        assert stats.kstest(own, "norm", normal).pvalue > 0.001
    assert policy.best(torch.tensor([[99, -99, torch.nan]])).tolist() == [[14, -99, 5]]


def test_it_learns_multi_discrete_actions(device):
    population = trained(preset("general", QUICK | {"env.id": "probes:Switches-v0"}), [0], device)
    assert final_returns(population) > 0.9  # random play scores 0.42


def test_rewards_and_observations_of_any_scale_or_offset_learn_alike(device):
    units, shifts = np.array([1, 1e-6, 1e6, 1]), np.array([0, 0, -30, 1000])
    configs = [
        preset("general", QUICK | {"env.id": "probes:Aim-v0", "env.unit": u, "env.shift": s})
        for u, s in zip(units.tolist(), shifts.tolist(), strict=True)
    ]
    scores = final_returns(trained(configs, [3] * 4, device)) / units - 10 * shifts
    assert scores[0] > -1.2  # random play scores −5.5
    np.testing.assert_allclose(scores, scores[0], atol=0.03)


def test_novelty_finds_a_goal_that_the_rewards_lead_away_from():
    """The budget is short, so the steps are long and the novelty strong.

    With none, about one seed in seven comes upon the goal by chance.
    """
    changes = {"env.id": "MountainCarContinuous-v0", "env.max_steps": 400, "steps": 60_000}
    changes |= {"agent.rollout": 100, "agent.kl_start": 0.03, "agent.novelty_until": 0.7}
    changes |= {"reservoir.nodes": 16}
    configs = [
        preset("general", changes | {"agent.novelty": weight}) for weight in [2] * 5 + [0] * 7
    ]
    scores = final_returns(trained(configs, range(12)), 16)
    assert np.median(scores[:5]) > 80
    assert np.median(scores[5:]) < 1


def test_an_agent_fails_with_any_of_its_copies_and_harms_no_other():
    sound = preset("general", BRIEF | {"env.id": "probes:Aim-v0"})
    population = trained([sound.changed({"env.fails_beyond": 1.0}), sound], [0, 1])
    assert population.failures()[0].startswith("the reward was not finite")
    assert population.record.steps[:3].sum() < BRIEF["steps"] / 2
    assert fingerprint(population, 1) == fingerprint(trained(sound, [1]), 0)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_a_tile_gives_an_agent_the_same_update_in_any_slot(task, device, monkeypatch):
    """This is how a GPU updates. Its novelty has run out while its neighbours' has not."""
    config = preset("general", BRIEF | {"env.id": task})
    alone = trained(config, [5], device).learner.weights[0]
    monkeypatch.setattr(cpu, "run", reference.run)
    monkeypatch.setattr(tiles, "MAX_TILE", 3)
    monkeypatch.setattr(tiles, "for_agents", tiles.in_tiles)
    other = config.changed({"agent.novelty_until": 1.0})
    crowd = trained([config, other, other, other, config], [5, 1, 2, 3, 5], device).learner.weights
    assert torch.equal(crowd[0], crowd[4])
    torch.testing.assert_close(crowd[0], alone, rtol=0, atol=0.01 * alone.abs().max())


@pytest.mark.parametrize("experiment", ["general", "long_memory"])
def test_the_presets_loops_keep_their_accuracy_in_one_substep(experiment):
    inputs = torch.randn(60, 1, 4, generator=torch.Generator().manual_seed(0)) / 2
    for _, part in preset(experiment).reservoir.settings.named_parts():
        kind, settings = part.component, part.settings
        if issubclass(kind, DelayLoop):
            fast, fine = (kind([0], 4, configs=[settings], substeps=n) for n in (None, 4096))
            found, exact = (torch.cat([loop(each) for each in inputs]) for loop in (fast, fine))
            assert fast.substeps == 1
            assert (found - exact).norm() < 0.005 * exact.norm()


def test_copies_share_their_masks_but_not_their_noise():
    changes = BRIEF | {"reservoir.kind": "electro_optic", "reservoir.noise": 0.01}
    reservoir = trained(preset("general", changes | {"steps": 1}), [0, 1]).reservoir
    same, yes = torch.ones(6, reservoir.inputs), torch.ones(6, dtype=torch.bool)
    with torch.inference_mode():
        states = reservoir.step(same, yes, ~yes)
    distances = torch.cdist(states, states)[0]
    assert 0 < distances[1] < distances[3] / 5


def test_bad_settings_are_refused(refusal):
    assert "multiple of 50" in refusal("train", "experiment=general", "agent.rollout=70")
    assert "experiment=general" in refusal("train", "env.id=Pendulum-v1")
    assert "without_last_action" in refusal("train", "experiment=general", "reservoir.loops=[a,b]")
