"""The natural actor-critic: its parts against closed forms, and what it learns untuned."""

import numpy as np
import pytest
import torch
from oracles import natural_update
from scipy import stats
from scipy.spatial.distance import cdist
from support import BRIEF, ROOT, fingerprint, preset, trained
from torch.distributions import Categorical, kl_divergence

import rc_rl
from rc_rl.agents.natural import NaturalActorCritic, Regression, Samples, rollouts
from rc_rl.agents.natural.policies import LOGIT_COST, Gaussian, Softmax
from rc_rl.envs import Continuous, MultiDiscrete
from rc_rl.kernels import Launcher
from rc_rl.kernels.random.reference import uniform
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks, computing_on

QUICK = {"steps": 30_000, "agent.rollout": 50, "reservoir.nodes": 16}


def samples_with(last, choices=None):
    """From [B, steps, copies]. All are played."""
    choices = last[..., None] if choices is None else choices
    return Samples(
        Launcher(), slice(0, last.shape[1]), last | True, last, last.float(), last, choices
    )


def final_returns(population, count=200):
    episodes = population.record.episodes()
    returns, played = episodes["returns"], np.count_nonzero(episodes["lengths"], axis=1)
    return np.array([own[n - count : n].mean() for own, n in zip(returns, played, strict=True)])


def test_advantages_are_discounted_sums_within_each_episode():
    torch.manual_seed(0)
    last = torch.rand(2, 37, 3) < 0.1
    last[:, -1] = True
    errors, decay = torch.randn(2, 37, 3).double() * ~last, torch.tensor([[0.9], [0.3]]).double()
    expected = errors.clone()
    for t in reversed(range(36)):
        expected[:, t] += decay * ~last[:, t] * expected[:, t + 1]
    found = samples_with(last).discounted_sums(errors.view(2, 1, -1), decay[..., None])
    torch.testing.assert_close(found, expected.view(2, 1, -1))


def test_the_fit_is_a_ridge_regression_and_the_distance_is_mahalanobiss():
    """With features far from 0, and rows that were not played."""
    rng, size = np.random.default_rng(0), 111
    features = (rng.normal(size=(400, size)) @ rng.normal(size=(size, size)) + 50).astype("f4")
    played = torch.arange(400)[None, None] < 350
    targets = torch.tensor(rng.normal(3, size=(1, 2, 400))) * played
    rows, centre = torch.tensor(np.insert(features, size, 1, 1))[None], torch.zeros(1, 1, size + 1)
    x = Regression(Launcher(), rows, played, slice(None), centre.double())
    factor = x.factor(x.covariance, torch.full((1, 1, size + 1), 30.0))

    a, y = features[:350].astype(float), targets[0, :, :350].numpy().T
    centred, damped = a - a.mean(0), np.cov(a.T, bias=True) + 30 * np.eye(size)
    expected = centred @ np.linalg.solve(damped, centred.T @ y / 350) + y.mean(0)
    np.testing.assert_allclose(x.outputs(x.fit(factor, targets))[0, :, :350].T, expected, atol=1e-3)

    expected = cdist(a, a.mean(0)[None] + 1, "mahalanobis", VI=np.linalg.inv(damped))[:, 0]
    centre = x.mean + (torch.arange(size + 1) < size)
    found = x.distances(factor, centre, torch.eye(size + 1)[None])[0, :, :350].norm(dim=0)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_the_update_is_the_rule_in_float64(task, fast, monkeypatch):
    """`general` as shipped: its first update, one with novelty, and its last, which has none.

    The errors are those of the outputs' changes on the rollout. Triton's interpreter is slow, so
    it takes only the second.
    """
    (backend, device), compared = fast, []
    config = preset("general", {"env.id": task, "steps": 22_000, "env.max_steps": 200})
    config = config if task == "CartPole-v1" else config.changed({"steps": None, "episodes": 115})
    is_slow, update = (
        backend == "triton" and device.type == "cpu",
        NaturalActorCritic.update,
    )

    if is_slow and task != "Pendulum-v1":
        pytest.skip("one task is enough for the interpreter")

    def checked_update(own, newest, active, spent):
        old = {name: each[0].double().cpu().numpy().copy() for name, each in own.named_buffers()}
        if old["updates"] not in ([7] if is_slow else [1, 7, 24]):
            return update(own, newest, active, spent)
        own.launch = Launcher(backend)
        update(own, newest, active, spent)
        count = 16 * config.features
        draws = uniform(own.probe_keys.cpu(), int(old["updates"]) * count + torch.arange(count))
        probes = np.where(draws < 0.5, 1, -1).reshape(16, -1)
        given = config.learner_settings, float(spent), probes, config.spec.action_space
        critics, actor, x = natural_update(old, *given)
        pairs = [
            (own.critics[0, 0], critics[0], old["critics"][0]),
            (own.actor[0], actor, old["actor"]),
        ]
        for found, expected, before in pairs:
            error = x @ (found.cpu().numpy() - expected).T
            compared.append(np.sqrt((error**2).mean()) / (x @ (expected - before).T).std())
        return None

    monkeypatch.setattr(NaturalActorCritic, "update", checked_update)
    trained(config, [3], device.type)
    assert len(compared) == (2 if is_slow else 6)
    assert max(compared) < 0.005


def test_a_covariance_that_rounding_has_spoilt_gets_more_damping():
    config = preset("general", QUICK | {"agent.actor_damping": 1e-5, "agent.critic_damping": 1e-5})
    with computing_on():
        population = Population([config], [0])
        running, own = chunks(population), population.learner
        next(running)
        own.recent_covariance[0].diagonal().mul_(1 - 1e-3)
        actors = [own.actor.clone() for _ in zip(range(12), running, strict=False)]
    assert 0 < own.spare_damping < 1e-3
    assert actors[-1].isfinite().all()
    assert not torch.equal(actors[-1], actors[-2])


def test_the_softmax_agrees_with_torchs_distributions():
    torch.manual_seed(0)
    counts = [2, 4, 3]
    policy = Softmax(MultiDiscrete(counts))

    def parts(logits):
        return [Categorical(logits=part.T) for part in logits[0].split(counts)]

    logits, advantage = torch.randn(1, 9, 50, requires_grad=True), torch.randn(1, 50)
    actions = torch.stack([part.sample() for part in parts(logits)])
    scores = [part.log_prob(own) for part, own in zip(parts(logits), actions, strict=True)]
    (expected,) = torch.autograd.grad((advantage * sum(scores)).sum(), logits)
    logits = logits.detach()
    samples = samples_with(torch.zeros(1, 50, 1, dtype=torch.bool), actions.T[None, :, None])
    log_chance, score = policy.score(samples, logits, None)
    torch.testing.assert_close(advantage[None] * score, expected)
    torch.testing.assert_close(log_chance[0, 0], sum(scores).detach())

    change = 1e-3 * torch.randn(1, 9, 50).double()
    exact = sum(map(kl_divergence, parts(logits.double()), parts(logits + change)))
    exact += LOGIT_COST * change[0].square().sum(0) / 2
    found = policy.divergence(samples, logits, change.float())
    assert float(found) == pytest.approx(float(exact[:-1].mean()), rel=0.01)

    factor, _ = policy.keep_random(samples, logits, logits, None, 0.8)
    entropy = sum(part.entropy() for part in parts(logits * factor)).mean()
    assert factor < 1
    assert entropy == pytest.approx(0.8 * np.log(24), rel=0.01)

    one = logits[0, :, 0]
    drawn, _ = policy.sample(one.expand(20_000, 9), policy.noise(torch.rand(20_000, 9)), None)
    chances = one[2:6].double().softmax(0)
    assert stats.chisquare(drawn[:, 1].bincount(), 20_000 * chances).pvalue > 0.001


def test_gaussian_actions_have_their_deviation_and_keep_to_their_bounds():
    torch.manual_seed(0)
    space = Continuous([10, -np.inf, 5], [14, np.inf, np.inf])
    policy = Gaussian(space)
    noise = policy.noise(torch.rand(5000, 6))
    actions, _ = policy.sample(
        policy.first_outputs.expand(5000, 3), noise, policy.units(torch.tensor([[[0.1]]]))
    )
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


def test_an_unbounded_action_finds_its_scale():
    sizes = [1e-3, 1, 300]
    changes = QUICK | {"env.id": "probes:Far-v0", "steps": 40_000, "agent.novelty": 0}
    population = trained(
        [preset("general", changes | {"env.size": size}) for size in sizes], [0] * 3
    )
    assert (final_returns(population) > -0.3).all()  # it would be −1 or less at a fixed scale


def test_init_hands_on_the_scale_of_an_unbounded_action():
    changes = {"env.id": "probes:Far-v0", "env.size": 1e-3, "steps": 40_000, "agent.novelty": 0}
    rc_rl.train("general", folder="first", **QUICK | changes)
    assert np.nanmean(rc_rl.train(init="first", steps=2000).returns) > -0.3


def test_later_rewards_count_little_only_where_the_task_pays_at_once():
    def run(task, **changes):
        settings = {"env.id": task, "steps": 8000, "final_steps": 0, "num_seeds": 4}
        return rc_rl.train("general", **settings | changes)

    answers = "popgym-RepeatPreviousEasy-v0"
    found, fixed = run(answers), run(answers, **{"agent.foresight": 1})
    assert found.diagnostics()["foresight"].median() < 0.5
    assert np.nanmean(found.returns) > np.nanmean(fixed.returns) + 0.05
    assert (run("CartPole-v1").diagnostics()["foresight"] == 1).all()


@pytest.mark.parametrize("steps", [300_000, 1_000_000, 10_000_000])
def test_the_steps_of_any_budget_add_up_to_the_same_kl(steps):
    own = preset("general", {"steps": steps}).learner_settings
    updates = steps // (own.rollout * own.copies)
    assert updates >= 25
    total = np.geomspace(own.kl_start, own.kl_final, updates).sum()
    assert total == pytest.approx(own.kl_total, rel=0.3)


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
def test_an_agent_gets_the_same_update_in_any_group(task, device, monkeypatch):
    """Its novelty has run out while its neighbours' has not, and groups are of three."""
    config = preset("general", BRIEF | {"env.id": task})
    alone = trained(config, [5], device).learner
    monkeypatch.setitem(rollouts.GROUP_BYTES, device, 3 * alone._update_bytes)
    other = config.changed({"agent.novelty_until": 1.0})
    crowd = trained([config, other, other, other, config], [5, 1, 2, 3, 5], device).learner.weights
    assert torch.equal(crowd[0], crowd[4])
    assert torch.equal(crowd[0], alone.weights[0])


def test_the_example_changes_one_step_of_the_rule(command, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    words = ["train", "-m", "experiment=general", *(f"{k}={v}" for k, v in QUICK.items())]
    command(
        *words, "agent.learner=own_update:ClippedActorCritic", "agent.clip=0,1", "hydra.run.dir=a"
    )
    results = rc_rl.load("a")
    assert not results.policy(0)["weights"].any()
    assert results.final_return[1] > 3 * results.final_return[0]


@pytest.mark.parametrize("experiment", ["general", "long_memory"])
def test_the_presets_loops_keep_their_accuracy_with_one_point(experiment):
    inputs = torch.randn(60, 1, 4, generator=torch.Generator().manual_seed(0)) / 2
    for _, part in preset(experiment).reservoir.settings.named_parts():
        kind, settings = part.component, part.settings
        if issubclass(kind, DelayLoop):
            fast, fine = (kind([0], 4, configs=[settings], points=n) for n in (None, 256))
            found, exact = (torch.cat([loop(each) for each in inputs]) for loop in (fast, fine))
            assert fast.points == 1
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
