"""Loops with other nodes than cos², against SciPy; and what happens at a node's limits."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from oracles import scipy_states
from support import SMALL, SMALL_ARGS

import rc_rl
from rc_rl import ElectroOpticReservoir, MackeyGlassReservoir
from rc_rl.errors import UserError
from rc_rl.reservoirs import FunctionReservoir, MeasuredReservoir

NODES, TAU_LOW = 6, 1e-9
Z = np.linspace(-4, 4, 161)


def saturable(z):
    return z / math.sqrt(1 + z * z) + 0.2


def save_curve(values, z=Z, name="curve.csv"):
    np.savetxt(name, np.column_stack([z, values]), delimiter=",", header="z,F")
    return name


def error_against_scipy(kind, node, periods=12, amplitude=1.0, drifted=lambda n: {}, **settings):
    settings = {"nodes": NODES, "tau_low": TAU_LOW, "theta": TAU_LOW} | settings
    reservoir, loop = kind([3], 2, **settings), kind.Settings(**settings)
    inputs = amplitude * np.random.default_rng(0).uniform(-1, 1, (periods, 2))
    levels = loop.mu * np.insert(inputs, 2, loop.bias, 1) @ reservoir.mask[0].numpy().T
    truth = scipy_states(levels.ravel(), loop, node, drifted)
    return np.linalg.norm(reservoir.run(inputs[None]).numpy().ravel() - truth) / np.linalg.norm(
        truth
    )


@pytest.mark.parametrize("width", [0.2, 12])
@pytest.mark.parametrize("delay_nodes", [2, NODES, 13])
def test_each_node_is_accurate_for_delays_below_at_and_above_the_period(width, delay_nodes):
    shared = {"theta": width * TAU_LOW, "delay_nodes": delay_nodes}
    errors = [
        error_against_scipy(MackeyGlassReservoir, lambda z: z / (1 + z**2), **shared),
        error_against_scipy(FunctionReservoir, saturable, function=saturable, **shared),
        error_against_scipy(
            MeasuredReservoir, math.sin, curve_file=save_curve(np.sin(Z)), **shared
        ),
    ]
    assert max(errors) < 0.005


@pytest.mark.parametrize(
    "settings",
    [
        {"exponent": 1, "eta": 0.5, "mu": 0.01, "theta": 0.2 * TAU_LOW},
        {"exponent": 1, "eta": 0.3, "mu": 0.2},
        {"exponent": 7, "eta": 0.6, "mu": 0.2},
        {"exponent": 10, "eta": 0.45, "mu": 1},
        {"exponent": 2, "eta": 0.98, "mu": 1e-4, "bias": 0},
        {"exponent": 2, "mu": 50},
    ],
)
def test_mackey_glass_in_hard_corners(settings):
    def node(z):
        return z / (1 + z ** settings["exponent"])

    assert error_against_scipy(MackeyGlassReservoir, node, **settings) < 0.005


@pytest.mark.parametrize("width", [3.8, 5.7, 7.9])
@pytest.mark.parametrize("kappa", [0.05, 0.3])
def test_weak_feedback_with_no_high_pass_and_nodes_that_nearly_settle(width, kappa):
    settings = {"function": math.sin, "tau_high": None, "phi": 0, "mu": 0.3, "bias": 0}
    settings |= {"kappa": kappa, "theta": width * TAU_LOW}
    assert error_against_scipy(FunctionReservoir, math.sin, **settings) < 0.005


@pytest.mark.parametrize("function", [math.sin, lambda z: max(z, 0.0), lambda z: z - z**3 / 30])
def test_a_loop_with_no_high_pass(function):
    settings = {"function": function, "tau_high": None, "phi": 0.4, "kappa": 0.6}
    assert error_against_scipy(FunctionReservoir, function, **settings) < 0.005
    cosine = {"tau_high": None, "theta": 12 * TAU_LOW}
    assert error_against_scipy(ElectroOpticReservoir, lambda z: math.cos(z) ** 2, **cosine) < 0.005


def test_a_sampled_cosine_agrees_with_the_modulator_and_needs_no_more_steps():
    z = np.linspace(-6, 6, 241)
    exact = ElectroOpticReservoir([0], 4)
    sampled = MeasuredReservoir([0], 4, curve_file=save_curve(np.cos(z) ** 2, z))
    inputs = torch.rand(1, 30, 4, generator=torch.Generator().manual_seed(0)) * 2 - 1
    expected = exact.run(inputs)
    assert (sampled.run(inputs) - expected).norm() < 0.001 * expected.norm()
    assert sampled.substeps == exact.substeps == 1


@pytest.mark.parametrize(("name", "first"), [("phi", -0.6), ("kappa", 0.5), ("beta", 1.0)])
@pytest.mark.parametrize("tau_high", [None, 30 * TAU_LOW])
def test_drift_changes_the_equation_that_is_solved(name, first, tau_high):
    settings = {"kappa": 0.5, "phi": -0.6, "tau_high": tau_high}
    settings |= {"drift_of": name, "drift_rate": 0.03, "drift_limit": 0.2}

    def drifted(n):
        return {name: first + min(0.03 * (n // NODES), 0.2)}

    error = error_against_scipy(
        ElectroOpticReservoir, lambda z: math.cos(z) ** 2, drifted=drifted, **settings
    )
    assert error < 0.005


def offsets(steps, seeds, **settings):
    """[steps, B], as an open, unfiltered, linear loop shows them."""
    plain = {"function": float, "phi": 0, "kappa": 0, "mu": 0, "tau_high": None, "nodes": 1}
    reservoir = FunctionReservoir(seeds, 1, **plain, **settings)
    return reservoir.run(torch.zeros(len(seeds), steps, 1))[..., 0].T.numpy()


def test_the_shapes_of_drift():
    n = np.arange(100)
    ramp, sine = offsets(100, [0, 0], drift=["ramp", "sine"], drift_rate=-0.01, drift_limit=0.3).T
    np.testing.assert_allclose(ramp, np.maximum(-0.01 * n, -0.3), atol=1e-6)
    np.testing.assert_allclose(sine, -0.3 * np.sin(0.01 * n / 0.3), atol=1e-6)
    walks = offsets(101, range(500), drift="walk", drift_rate=0.01)
    assert walks[100].std() == pytest.approx(0.1, rel=0.1)
    assert abs(walks[100].mean()) < 0.015
    bounded = offsets(101, range(500), drift="walk", drift_rate=0.01, drift_limit=0.03)
    assert np.abs(bounded).max() <= 0.03
    assert bounded[100].std() == pytest.approx(0.03 / 3**0.5, rel=0.1)  # it is evenly spread


def test_every_copys_step_counts_for_the_drift():
    np.testing.assert_allclose(offsets(3, [0] * 4, copies=4, drift_rate=0.01)[2], 0.08, atol=1e-6)


def test_a_drifted_loop_is_at_rest_after_a_reset():
    reservoir = ElectroOpticReservoir([0], 1, nodes=9, bias=0, drift_rate=0.1, drift_limit=0.2)
    assert reservoir.run(torch.zeros(1, 5, 1)).abs().max() > 0.1
    reservoir.reset()
    assert reservoir(torch.zeros(1, 1)).abs().max() < 1e-6


POLE = ["reservoir.kind=mackey_glass", "reservoir.exponent=1", "reservoir.eta=0.3"]


def test_a_pole_stops_the_run_with_a_checkpoint_and_its_cause(refusal):
    message = refusal("train", *SMALL_ARGS, *POLE, "reservoir.mu=2", "hydra.run.dir=run")
    assert "pole" in message
    assert "reservoir.mu" in message
    state = torch.load("run/batches/0000/checkpoint.pt", weights_only=True)["state"]
    assert state["learner.weights"].isfinite().all()
    assert "pole" in refusal("resume", "run")
    with pytest.raises(UserError, match="In row 1, the drive reached a pole"):
        MackeyGlassReservoir([0, 0], 1, exponent=1, eta=0.3, mu=[0.01, 2])(torch.ones(2, 1))


def test_an_agent_at_a_pole_harms_no_other():
    settings = SMALL | {"reservoir.kind": "mackey_glass", "reservoir.eta": 0.3, "reservoir.mu": 2}
    both = rc_rl.train(folder="both", **settings, sweep={"reservoir.exponent": [1, 2, 2.5]})
    assert both.status.tolist() == ["failed", "finished", "failed"]
    assert "reservoir.exponent=2.5" in both.failure[2]
    np.testing.assert_array_equal(both.returns[1], rc_rl.train(folder="one", **settings).returns[0])


def test_a_bad_observation_is_not_taken_for_a_pole():
    reservoir = MackeyGlassReservoir([0], 1, nodes=5)
    with pytest.raises(UserError, match="input is not finite"):
        reservoir(torch.full((1, 1), math.nan))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (None, "must be module:name"),
        ("math:nothing", "no function"),
        (math.log, "no value at reservoir.phi"),
        (torch.tanh, "must take a number"),
    ],
)
def test_a_bad_function_is_named(function, message):
    with pytest.raises(UserError, match=message):
        FunctionReservoir([0], 1, function=function)


def test_a_run_takes_a_function_by_itself_if_it_has_a_name():
    settings = SMALL | {"reservoir.kind": "function", "episodes": 1}
    assert (
        rc_rl.train(**settings, reservoir={"function": math.tanh})["reservoir.function"]
        == "math:tanh"
    )
    with pytest.raises(UserError, match="Define it with def"):
        rc_rl.train(**settings, reservoir={"function": lambda z: z})


POINTS = [(z / 2, round(math.tanh(z / 2), 4)) for z in range(-8, 9)]


def lines(form, points=POINTS):
    return "".join(form.format(n=n, z=z, f=f) for n, (z, f) in enumerate(points))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffBias (V),Power (mW)\r\n\r\n" + lines("{z},{f}\r\n"),
        "Sweep 3\nz;F\n" + lines("{z};{f}\n").replace(".", ","),
        ",0,1\n" + lines("{n},{z},{f}\n"),
        lines("{z}\t{f}\n", POINTS[::-1]),
        lines("{z} {f}\n", POINTS[1::2] + POINTS[::2]),
        lines("{z},{f}\n", [(z, f + d) for d in (0.1, -0.1) for z, f in POINTS]),
    ],
)
def test_a_curve_reads_as_people_save_it(text):
    Path("theirs.csv").write_bytes(text.encode())
    np.save("clean.npy", POINTS)
    theirs, clean = (MeasuredReservoir([0], 1, curve_file=f) for f in ("theirs.csv", "clean.npy"))
    torch.testing.assert_close(theirs.tables, clean.tables, equal_nan=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines("{z},{f}\n", POINTS[:5]), "too short"),
        (lines("{z},{f}\n", POINTS[6:]), "too narrow: it covers z = -1 to 4"),
        (lines("{z},{f},{f}\n"), "'reservoir.curve_columns=[2,3]'"),
        (lines("{z},{f}\n") + "5,inf\n", "line 18: 'inf'"),
        (lines("{z},{f}\n") + "5,overload\n", "line 18: 'overload'"),
        ("z,F\n-5,N/A\n" + lines("{z},{f}\n"), "line 2: 'N/A'"),
        ("z,F\n(5),-1\n" + lines("{z},{f}\n"), "line 2: '(5)'"),
        (lines("{f},{z}\n", [(z, math.cos(z)) for z in Z]), "curve_columns=[2,1]"),
        ("", "no numbers"),
    ],
)
def test_a_bad_curve_is_refused_by_name_before_training(text, message, refusal):
    Path("curve.csv").write_text(text)
    error = refusal("train", "reservoir.kind=measured", "reservoir.curve_file=curve.csv")
    assert "reservoir.curve_file=curve.csv" in error
    assert message in error
    assert not list(Path().glob("outputs/*/run.json"))


def test_a_drive_that_leaves_the_curve_is_not_extrapolated():
    reservoir = MeasuredReservoir([0], 1, curve_file=save_curve(np.sin(Z)))
    with pytest.raises(UserError, match=r"beyond reservoir.curve_file, which covers z = -4 to 4"):
        reservoir(torch.full((1, 1), 9.0))


def test_a_noisy_curve_is_mentioned_and_can_be_smoothed(capsys):
    z = np.linspace(-6, 6, 2000)
    file = save_curve(np.cos(z) ** 2 + np.random.default_rng(0).normal(0, 0.005, len(z)), z)
    MeasuredReservoir([0], 1, nodes=1, curve_file=file)
    assert "reservoir.curve_smoothing" in capsys.readouterr().err
    smooth, inputs = (
        MeasuredReservoir([0], 1, curve_file=file, curve_smoothing=1),
        torch.ones(1, 9, 1),
    )
    expected = ElectroOpticReservoir([0], 1).run(inputs)
    assert (smooth.run(inputs) - expected).norm() < 0.01 * expected.norm()
