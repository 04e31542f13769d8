"""Reservoirs from a user's equation, and the laser, against closed forms and SciPy."""

import math
import pickle
from functools import partial

import equations
import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, curve_fit
from support import SMALL, SMALL_ARGS, read_csv

import rc_rl
from rc_rl import ElectroOpticReservoir, LaserReservoir
from rc_rl.characterize.capacity import consistency
from rc_rl.reservoirs import EquationReservoir
from rc_rl.reservoirs.kinds import reservoir_part
from rc_rl.reservoirs.laser import Laser

G, N0, TAU_P, TAU_S, ALPHA, I_D = 8.4e-13, 1.4e24, 1.927e-12, 2.04e-9, 3, 6.56e20
J_TH = (N0 + 1 / (G * TAU_P)) / TAU_S
SOLITARY = {"injection": 0, "feedback": 0, "detuning": 0, "saturation": 0, "nodes": 100}


def random_inputs(*shape):
    return 2 * torch.rand(shape, generator=torch.Generator().manual_seed(0)) - 1


def relative_error(found, expected):
    return np.linalg.norm(np.ravel(found) - np.ravel(expected)) / np.linalg.norm(expected)


def test_the_laser_has_its_threshold():
    pumps = np.array([0.995, 1.005, 1.05, 1.3])
    laser = LaserReservoir(range(4), 1, pump=pumps, **SOLITARY)
    laser.solver.state[:, 0] *= 0.9  # away from its rest
    found = laser.run(torch.zeros(4, 12, 1))[:, -1, -1] * I_D
    np.testing.assert_allclose(found, TAU_P * J_TH * (pumps - 1).clip(0), rtol=0.005, atol=1e10)


@pytest.mark.parametrize(("pump", "gigahertz"), [(1.05, 1.0248), (1.11, 1.5206), (1.3, 2.5115)])
def test_the_laser_relaxes_at_its_frequency(pump, gigahertz):
    laser = LaserReservoir([0], 1, pump=pump, substeps=4, theta=5e-11, **SOLITARY)
    laser.solver.state[:, 0] *= 1.005
    found = laser(torch.zeros(1, 1))[0].double().numpy() * I_D / (TAU_P * J_TH * (pump - 1)) - 1

    def ringing(t, size, damping, frequency, phase):
        return size * np.exp(-damping * t) * np.cos(math.tau * frequency * t + phase)

    fit, _ = curve_fit(ringing, 0.05 * np.arange(1, 101), found, (0.01, 0.3, gigahertz * 1.03, 0))
    assert fit[2] == pytest.approx(gigahertz, rel=0.005)


def test_the_laser_settles_in_a_cavity_mode():
    rate, delay, phase = 5e8, 3.3e-10, 0.7
    settings = SOLITARY | {"feedback": rate, "delay": delay, "phase": phase, "pump": 1.3}
    laser = LaserReservoir([0], 1, **settings | {"nodes": 1, "theta": 5e-11, "substeps": 4})
    laser.run(torch.zeros(1, 6000, 1))
    before = complex(*laser.solver.state[0, :2])
    laser(torch.zeros(1, 1))
    found = np.angle(complex(*laser.solver.state[0, :2]) / before) / 5e-11

    def mismatch(omega):
        return omega + rate * math.hypot(1, ALPHA) * math.sin(
            phase + omega * delay + math.atan(ALPHA)
        )

    assert found == pytest.approx(brentq(mismatch, -2e9, 2e9), rel=0.005)


@pytest.mark.parametrize(
    "settings",
    [
        {"pump": 1.05, "feedback": 1e10, "injection": 1.243e10, "detuning": -4e9, "delay": 1.1e-9},
        {"pump": 1.4, "feedback": 4e9, "injection": 5e10, "detuning": -9e9, "delay": 4.37e-10},
    ],
)
def test_the_driven_laser_matches_scipy(settings):
    pump, feedback, injection, detuning, delay = settings.values()
    laser, inputs = LaserReservoir([3], 2, nodes=10, mu=0.4, **settings), random_inputs(1, 6, 2)
    levels = 0.4 * np.pad(inputs[0], ((0, 0), (0, 1)), constant_values=1) @ laser.mask[0].numpy().T
    first = np.array([math.sqrt(TAU_P * J_TH * (pump - 1)), J_TH * TAU_S], complex)
    state, pieces, expected = first, [], []

    def slope(t, state, u):
        (field, carriers), then = state, t - delay
        echo = pieces[int(then / 1e-10)](then)[0] if then > 0 else first[0]
        gain = G * (carriers - N0) / (1 + 2e-23 * abs(field) ** 2)
        own = ((1 + 1j * ALPHA) / 2 * (gain - 1 / TAU_P) - 2j * math.pi * detuning) * field
        light = own + feedback * echo + injection * math.sqrt(I_D) * np.exp(1j * math.pi * u)
        return light, pump * J_TH - carriers / TAU_S - gain * abs(field) ** 2

    for n, u in enumerate(levels.ravel()):
        span = n * 1e-10, (n + 1) * 1e-10
        solved = solve_ivp(slope, span, state, "DOP853", dense_output=True, args=(u,), rtol=1e-8)
        pieces.append(solved.sol)
        state = solved.y[:, -1]
        expected.append(abs(state[0]) ** 2 / I_D)
    assert relative_error(laser.run(inputs), expected) < 0.005


@pytest.mark.parametrize(
    "own", [{}, {"theta": 2e-9, "delay_nodes": 6.3, "kappa": 0.7, "dac_bits": 4}]
)
def test_the_electro_optic_loop_as_an_equation_matches_it(own):
    settings, inputs = {"nodes": 10, "delay_nodes": 9} | own, random_inputs(2, 40, 3)
    found = EquationReservoir([4, 5], 3, model=equations.Modulator, **settings).run(inputs)
    assert (
        relative_error(found, ElectroOpticReservoir([4, 5], 3, points=30, **settings).run(inputs))
        < 0.005
    )


@pytest.mark.parametrize("delay", [0.0371, 0.3, 1.0, 1.23456, 70.0])
def test_a_delay_of_any_length_gives_the_series(delay):
    times = 0.3 * np.arange(1, 21)
    terms = [
        (-np.maximum(times - (k - 1) * delay, 0)) ** k / float(math.factorial(k)) for k in range(60)
    ]
    reservoir = EquationReservoir([0], 1, model=equations.Decay, delay=delay)
    assert relative_error(reservoir.run(torch.zeros(1, 2, 1)), sum(terms)) < 0.005


def test_arithmetic_is_pythons_on_every_backend(fast):
    backend, device = fast
    settings = {
        "model": equations.Assorted,
        "substeps": 1,
        "rate": [0.53, 0.71],
        "backend": backend,
    }
    reservoir = EquationReservoir([0, 1], 1, **settings).to(device)
    inputs = torch.ones(2, 1, device=device)
    levels = reservoir.drive(inputs).cpu().double().tolist()
    expected = [
        [equations.assorted(u, s) for u in own] for own, s in zip(levels, (0.53, 0.71), strict=True)
    ]
    np.testing.assert_allclose(
        reservoir(inputs).cpu(), 1 + np.cumsum(expected, 1), rtol=1e-6, atol=1e-6
    )


def test_the_kernels_agree_with_the_reference(fast):
    settings = {"nodes": 3, "substeps": [2, 3, 2], "delay": [1e-10, 1.7e-10, 9e-10], "theta": 5e-11}
    settings |= {"spontaneous_emission": 1e-4, "washout": [0, 1, 0], "reset": [True, True, False]}
    inputs, found = random_inputs(4, 3, 1), []
    continuing = torch.tensor([[0, 0, 0], [1, 1, 1], [1, 0, 0], [0, 1, 1]]).bool()
    for backend, device in fast, ("reference", torch.device("cpu")):
        laser = LaserReservoir(range(3), 1, backend=backend, **settings).to(device)
        steps = (each.to(device) for each in (inputs, torch.arange(12).view(4, 3) != 5, continuing))
        found.append(laser.play_episodes(*steps).cpu())
    torch.testing.assert_close(*found, rtol=1e-5, atol=1e-7)


def test_noise_has_its_variance():
    reservoir = EquationReservoir(range(64), 1, model=equations.Diffusion, rate=2.0)
    assert reservoir.run(torch.zeros(64, 200, 1))[:, 5:].var() == pytest.approx(
        0.5**2 / 4, rel=0.03
    )


def test_the_steps_are_enough_for_noise_that_nothing_else_would_show():
    reservoir = EquationReservoir(range(64), 1, model=equations.Coloured)
    found = reservoir.run(torch.zeros(64, 100, 1))[:, 2:].var()
    assert found == pytest.approx(1 / 11, rel=0.02)


@pytest.mark.parametrize(("name", "rate"), [("pump", -0.02), ("detuning", 8e8)])
def test_the_steps_are_enough_for_where_a_setting_drifts(name, rate):
    settings = {"nodes": 20, "drift_of": name, "drift_rate": rate, "drift_limit": 5 * abs(rate)}
    found, expected = (
        LaserReservoir([0], 1, substeps=steps, **settings).run(random_inputs(1, 30, 1))[:, 10:]
        for steps in (None, 256)
    )
    assert relative_error(found, expected) < 0.005


def test_the_steps_are_enough_for_a_pump_that_varies_below_the_threshold():
    inputs, active = random_inputs(30, 16, 1), torch.ones(30, 16, dtype=torch.bool)
    continuing = active & (torch.arange(30)[:, None] > 0)
    found, expected = (
        LaserReservoir(range(16), 1, nodes=20, vary={"pump": 0.2}, substeps=steps)
        .play_episodes(inputs, active, continuing)
        .transpose(0, 1)
        for steps in (None, 256)
    )
    assert max(map(relative_error, found, expected)) < 0.005


def test_a_chaotic_laser_with_no_injection_is_accepted():
    assert LaserReservoir([0], 1, nodes=20, injection=0).run(torch.zeros(1, 5, 1)).std() > 0


def test_noise_may_drift_up_from_nothing():
    settings = {"size": 0, "drift_of": "size", "drift_rate": 0.1, "drift_limit": 1}
    reservoir = EquationReservoir([0], 1, model=equations.Coloured, **settings)
    assert reservoir.run(torch.zeros(1, 30, 1))[:, 10:].std() == pytest.approx(11**-0.5, rel=0.3)


def test_a_cached_property_follows_a_drift_and_a_global_constant_is_read_anew(monkeypatch):
    def last_state(**settings):
        reservoir = EquationReservoir([0], 1, model=equations.Remembering, **settings)
        return float(reservoir.run(torch.zeros(1, 8, 1))[0, -1, -1])

    assert last_state() == pytest.approx(2)
    assert last_state(drift_of="rate", drift_rate=1, drift_limit=1) == pytest.approx(4)
    monkeypatch.setattr(equations, "LEVEL", 3.0)
    assert last_state() == pytest.approx(6)


def test_a_signal_that_grows_too_large_is_named_and_so_is_a_setting_that_must_be_shared():
    with pytest.raises(ValueError, match=r"the signal of Growing blew up past 1e\+15"):
        rc_rl.train(reservoir={"kind": "equation", "model": equations.Growing}, **SMALL)
    with pytest.raises(ValueError, match="must share spontaneous_emission"):
        LaserReservoir([0, 1], 1, spontaneous_emission=[0, 1e-5])


def test_each_of_the_lasers_settings_has_an_effect_and_can_vary_and_drift():
    inputs, usual = random_inputs(1, 5, 1), Laser(nodes=4)
    laser = partial(LaserReservoir, [0], 1, nodes=4, substeps=8)
    plain = laser().run(inputs)
    for name in set(usual.vary.values()) - {"spontaneous_emission"}:
        change = 0.002 * abs(getattr(usual, name)) or 0.01
        for own in {name: getattr(usual, name) + change}, {"drift_of": name, "drift_rate": change}:
            assert not torch.equal(laser(**own).run(inputs), plain), own
    varied = laser(vary={"pump": 0.01})
    first = varied.step(inputs[:, 0], *torch.tensor([[True], [False]]))
    pump = 1.05 + 0.01 * float(varied.varying.drawn[0, list(usual.vary.values()).index("pump")])
    stated = laser(pump=pump)
    stated.solver.state.copy_(varied.solver.start)
    stated.solver.history[:, :, 0] = varied.solver.start[:, :2]
    torch.testing.assert_close(first, stated(inputs[:, 0]))


def test_consistency_is_lost_in_chaos_and_in_noise():
    changes = [{}, {"reservoir.feedback": 3e10}, {"reservoir.spontaneous_emission": 0.01}]
    parts = [
        reservoir_part({"reservoir.kind": "laser", "reservoir.nodes": 20} | c) for c in changes
    ]
    locked, chaotic, noisy = (consistency([part], [0], torch.device("cpu"))[0] for part in parts)
    assert locked > 0.999
    assert max(chaotic, noisy) < 0.7


def test_a_laser_predicts_the_santa_fe_series(command):
    command(
        "characterize",
        "reservoir.kind=laser",
        "reservoir.nodes=60",
        "--out",
        "out",
        "--formats",
        "svg",
    )
    (row,) = read_csv("out/characterize.csv")
    assert float(row["santa_fe_nmse"]) < 0.06 < 0.15 < float(row["santa_fe_linear_nmse"])


def test_a_state_that_blows_up_fails_its_own_agent_by_name():
    settings = SMALL | {"reservoir.kind": "equation", "reservoir.model": equations.Runaway}
    results = rc_rl.train(sweep={"reservoir.rate": [-1, 1]}, **settings)
    assert results.status.tolist() == ["finished", "failed"]
    assert "x of Runaway blew up" in results.failure[1]
    agent = pickle.loads(pickle.dumps(results.agent(0)))
    assert agent(np.zeros(4)) == results.agent(0)(np.zeros(4))
    assert len(rc_rl.evaluate(results, episodes=1, reservoir={"rate": -2})) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "needs reservoir.model"),
        ("model=math:sin", "must be a subclass"),
        (
            "model=equations:Branching",
            '`return {"other": 0, "x": 1 if now.x > 0 else -1}`: Python cannot',
        ),
        ("model=equations:Bessel", "j0 is not supported"),
        ("model=equations:Misspelt", "at equations.py:"),
        ("model=equations:Forgetful", "the keys other, x"),
        ("model=equations:Wandering", "past(1 + now.x)"),
        ("model=equations:Decay delay=1e-9", "must span two steps"),
        ("model=equations:Decay delay=1e9", "the limit is 16,777,216"),
        ("model=equations:Decay vary.delay=0.1", "goes into a delay"),
        ("model=equations:Decay drift_rate=0.1", "needs reservoir.drift_of, from rate"),
        ("kind=laser theta=1e-6", "does not converge with 4,096 steps"),
        ("kind=laser substeps=5000", "out of range"),
    ],
)
def test_a_bad_equation_is_refused_before_any_work(words, message, refusal, tmp_path):
    own = [f"reservoir.{word}" for word in ["kind=equation", *words.split()]]
    assert message in refusal("train", *SMALL_ARGS, *own)
    assert not list(tmp_path.iterdir())
