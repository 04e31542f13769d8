"""The reservoir against SciPy's solution of Eqs. 7–8, and against closed forms."""

import math

import numpy as np
import pytest
import torch
from oracles import scipy_states
from scipy import signal

from rc_rl import ElectroOpticReservoir
from rc_rl.reservoirs.electro_optic import LoopSettings

TAU_LOW = LoopSettings().tau_low


def errors_against_scipy(substeps=(None,), points=None, periods=25, amplitude=1.0, **settings):
    config = LoopSettings(**settings)
    inputs = amplitude * np.random.default_rng(0).uniform(-1, 1, (periods, 2))
    schemes = {"substeps": substeps, "points": points}
    reservoir = ElectroOpticReservoir([3] * len(substeps), 2, **schemes, **settings)
    padded = np.column_stack([inputs, np.full(periods, config.bias)])
    levels = config.mu * padded @ reservoir.mask[0].numpy().T  # Eq. 1
    truth = scipy_states(levels.ravel(), config, lambda z: math.cos(z) ** 2)
    states = torch.cat([reservoir(torch.tensor(row).expand(len(substeps), 2)) for row in inputs], 1)
    return np.linalg.norm(states.numpy() - truth, axis=1) / np.linalg.norm(truth)


@pytest.mark.parametrize("width", [0.2, 1, 5, 31.4])
@pytest.mark.parametrize("delay_nodes", [1, 9, 10, 23])
def test_default_accuracy(width, delay_nodes):
    assert errors_against_scipy(nodes=10, delay_nodes=delay_nodes, theta=width * TAU_LOW) < 0.005


@pytest.mark.parametrize(
    ("width", "delay_nodes", "sample_phase"),
    [
        (0.2, 5.5, 0.5),
        (3.5, 4.4, 1),
        (3.5, 1.03, 0.975),
        (10, 7.97, 0.3),
        (31.4, 4, 0.05),
        (31.4, 4.6, 1),
    ],
)
def test_any_delay_and_sampling_phase_are_accurate(width, delay_nodes, sample_phase):
    timing = {"delay_nodes": delay_nodes, "sample_phase": sample_phase}
    assert errors_against_scipy(nodes=5, periods=15, theta=width * TAU_LOW, **timing) < 0.005


def test_the_papers_reservoir_is_accurate_with_one_step_per_node():
    assert ElectroOpticReservoir([0], 4).substeps == 1
    assert errors_against_scipy(periods=3) < 0.005


@pytest.mark.parametrize(
    "settings",
    [
        {"mu": 0.02, "periods": 60},
        {"bias": 0, "amplitude": 0.01, "kappa": 0.98, "periods": 60},
        {"phi": 0.3, "beta": 2.5, "kappa": -0.35, "mu": 2},
        {"theta": 2 * TAU_LOW, "tau_high": 5 * TAU_LOW},
        {"theta": 1e-3 * TAU_LOW},
        {"kappa": 0},
    ],
)
def test_accuracy_in_hard_corners(settings):
    assert errors_against_scipy(nodes=5, **settings) < 0.005


def test_random_parameters_match_a_finer_step():
    rng = np.random.default_rng(11)
    for _ in range(30):
        width, nodes = (
            math.exp(rng.uniform(math.log(0.1), math.log(60))),
            int(rng.choice([7, 40, 150])),
        )
        settings = {
            "nodes": nodes,
            "delay_nodes": int(rng.choice([2, nodes - 1, nodes, 2 * nodes + 1])),
            "theta": width * TAU_LOW,
            "kappa": rng.uniform(-0.98, 0.98),
            "phi": rng.uniform(-1.5, 1.5),
            "mu": rng.choice([0.05, 0.8, 2]),
        }
        pair = ElectroOpticReservoir([1, 1], 2, points=[None, 12 + int(3 * width**0.5)], **settings)
        inputs = torch.tensor(rng.uniform(-1, 1, (50, 1, 2))).expand(-1, 2, -1)
        default, fine = torch.cat([pair(each) for each in inputs], 1)
        assert (default - fine).norm() < 0.005 * fine.norm(), settings


def test_each_gauss_point_makes_the_error_several_times_smaller():
    errors = errors_against_scipy([None] * 4, [2, 3, 4, 5], nodes=10, theta=2 * TAU_LOW)
    assert (errors[1:] < errors[:-1] / 4).all()


@pytest.mark.parametrize("tau_high", [1.01, 6])
def test_a_strong_high_pass_at_the_edge_of_stability_is_accurate(tau_high):
    settings = {"kappa": -0.97, "mu": 3, "bias": 0, "tau_high": tau_high * LoopSettings().theta}
    assert errors_against_scipy(nodes=5, delay_nodes=1, **settings) < 0.005


def test_the_waveform_ends_each_interval_at_the_nodes_state():
    reservoir = ElectroOpticReservoir([0], 1, nodes=9, delay_nodes=7, theta=4 * TAU_LOW)
    states = reservoir.run(torch.ones(1, 3, 1))[0, -1]
    np.testing.assert_allclose(reservoir.waveform(0, 5)[4::5], states[-7:], atol=1e-6)


def test_equal_substeps_are_second_order():
    substeps = [2, 4, 8, 16, 32]
    errors = errors_against_scipy(substeps, nodes=10, theta=TAU_LOW)
    assert np.polyfit(np.log(substeps), np.log(errors), 1)[0] == pytest.approx(-2, abs=0.1)


def test_a_new_reservoir_stays_at_rest():
    reservoir = ElectroOpticReservoir([0], 1, bias=0, phi=0.4)
    assert not any(reservoir(torch.zeros(1, 1)).any() for _ in range(3))


def quiet_states(periods, seeds=(0, 1), **settings):
    reservoir = ElectroOpticReservoir(seeds, 1, bias=0, **settings)
    return (
        torch.cat([reservoir(torch.zeros(len(seeds), 1)) for _ in range(periods)], 1)
        .double()
        .numpy()
    )


@pytest.mark.parametrize(
    ("width", "substeps", "separation"),
    [(31.4, 1, 2e4), (31.4, 5, 2e4), (1, 1, 2e4), (1, 8, 3), (2, 1, 3), (1, None, 3), (1, 99, 3)],
)
def test_noise_has_the_stated_deviation_and_spectrum(width, substeps, separation):
    x = quiet_states(
        100,
        kappa=0,
        noise=0.03,
        theta=width * TAU_LOW,
        substeps=substeps,
        tau_high=separation * TAU_LOW,
    )
    assert x.std() == pytest.approx(0.03, rel=0.015)
    # White noise through two poles: the autocorrelation at a lag of one node.
    expected = (separation * math.exp(-width) - math.exp(-width / separation)) / (separation - 1)
    assert np.corrcoef(x[0, 1:], x[0, :-1])[0, 1] == pytest.approx(expected, abs=0.015)


def test_noise_is_gaussian_and_independent_between_seeds_and_periods():
    x = quiet_states(100, kappa=0, noise=1.0)
    assert abs(np.corrcoef(x)[0, 1]) < 0.015
    assert abs(np.corrcoef(x[0, 600:], x[0, :-600])[0, 1]) < 0.015
    assert (x**4).mean() == pytest.approx(3, abs=0.1)


def test_the_loop_amplifies_noise_as_the_linear_theory_says():
    """Each trip multiplies by κβ and passes the low-pass again: Σ g²ᵏ C(2k, k)/4ᵏ = 1/√(1 − g²)."""
    x = quiet_states(150, kappa=0.9, noise=1e-3)[:, 30_000:]
    assert x.std() == pytest.approx(1e-3 * (1 - 0.9**2) ** -0.25, rel=0.025)


def finely_simulated_noise(loop, periods, per_node=200):
    """x at the nodes' ends with no input, from SciPy's filter with a normal ξ at each step."""
    rng, step = np.random.default_rng(0), loop.theta / per_node
    low, high = step / loop.tau_low, step / loop.tau_high
    # The bilinear transform of the band-pass (1 + τ_L s)(1 + τ_H s) x = τ_H s f.
    band = signal.bilinear([1 / high, 0], np.polymul([1 / low, 1], [1 / high, 1]))
    deviation = loop.noise * math.sqrt(2 * (low + high)) / low
    x, state, ends = np.zeros(loop.delay * per_node), np.zeros(2), []
    for _ in range(periods):
        f = loop.beta * (np.cos(loop.kappa * x + loop.phi) ** 2 - math.cos(loop.phi) ** 2)
        x, state = signal.lfilter(*band, f + deviation * rng.normal(size=len(x)), zi=state)
        ends.append(x[::per_node])
    return np.concatenate(ends)


@pytest.mark.parametrize(
    ("width", "kappa", "separation"), [(10, 0.9, 2e4), (1, 0.9, 2e4), (3, -0.8, 20)]
)
def test_noise_in_a_closed_loop_matches_a_fine_simulation(width, kappa, separation):
    settings = {"nodes": 101, "kappa": kappa, "noise": 0.005, "theta": width * TAU_LOW}
    settings["tau_high"] = separation * TAU_LOW
    expected = finely_simulated_noise(LoopSettings(**settings), 2000)[3000:]
    found = quiet_states(2000, seeds=[0], **settings)[0, 3000:]
    assert found.var() == pytest.approx(expected.var(), rel=0.04)
    for lag in 1, 2, 100, 101, 200:  # the delay is 100
        own, fine = (np.corrcoef(x[lag:], x[:-lag])[0, 1] for x in (found, expected))
        assert own == pytest.approx(fine, abs=0.02)
