"""`experiment=lab`: its hardware, its mask's sections, its variation and its build sheet."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from support import page_text, preset, read_csv, trained

import rc_rl
from rc_rl import ElectroOpticReservoir
from rc_rl.analysis.evaluate import evaluate
from rc_rl.controllers import Controllers

BRIEF = {"steps": 600, "agent.copies": 2, "reservoir.nodes": 20, "agent.learn_mask": False}
CLEAN = {"noise": 0, "dac_bits": None, "adc_bits": None, "vary": {"phi": 0, "beta": 0}}


def lab_loop(seeds=(0,), inputs=2, **changes):
    settings = preset("lab").reservoir.settings
    return ElectroOpticReservoir(seeds, inputs, configs=[settings] * len(seeds), **changes)


def test_the_hardware_is_the_papers_and_the_readout_sees_nothing_else():
    config, paper = preset("lab"), preset("cartpole").reservoir.settings
    loop = config.reservoir.settings
    assert config.reservoir.component is ElectroOpticReservoir
    assert config.features == loop.nodes + 1 <= 257
    assert (loop.tau_low, loop.tau_high) == (paper.tau_low, paper.tau_high)
    assert loop.theta <= paper.theta
    assert loop.kappa * (loop.beta + loop.vary.beta) <= 0.95
    assert (loop.dac_bits, loop.adc_bits, loop.reset) == (8, 8, False)
    assert loop.noise >= 0.005


@pytest.mark.parametrize("nodes", [50, 256])
def test_its_default_points_keep_the_accuracy(nodes):
    inputs = torch.randn(2, 60, 2, generator=torch.Generator().manual_seed(0)) / 2
    corner = CLEAN | {"nodes": nodes, "beta": [1, 1.03], "phi": [-math.pi / 4, -0.735]}
    points = int(lab_loop().points[0])
    found, exact = (lab_loop([0, 1], points=n, **corner).run(inputs) for n in (points, 40))
    assert ((found - exact).norm(dim=(1, 2)) < 0.005 * exact.norm(dim=(1, 2))).all()


@pytest.mark.parametrize(
    "changes", [{}, {"delay_nodes": 43, "kappa": 0.5, "phi": -0.6}, {"tau_high": None, "mu": 0.3}]
)
def test_each_node_rests_at_its_sections_operating_point(changes):
    sections = {"shares": [1, 0, 3], "centres": [0.2, math.pi / 4, -0.3], "spreads": [0]}
    sections |= {"drives": [0.3, 0, 1], "action_drives": [0]}
    settings = CLEAN | {"nodes": 43, "theta": 5e-8, "kappa": 0.7, "sections": sections} | changes
    loop = lab_loop(**settings)
    rested = loop.run(torch.zeros(1, 400, 2))[0, -1].numpy()
    phases = changes.get("phi", -math.pi / 4) + np.repeat(sections["centres"], [11, 1, 31])
    light = np.cos(phases) ** 2
    np.testing.assert_allclose(rested, light - light.mean() * ("mu" not in changes), atol=0.015)
    sizes = loop.mask[0, :, :2].abs().amax(1)
    assert sizes[11] == 0
    assert 0.2 < sizes[:11].max() <= 0.3 < 0.9 < sizes[12:].max()


@pytest.mark.parametrize("reset", [False, True])
def test_a_rest_is_some_periods_with_no_input(reset):
    rests, plain = (
        lab_loop(nodes=20, rest_periods=n, washout=1, reset=reset, **CLEAN) for n in (3, 0)
    )
    inputs, yes = torch.tensor([[0.5, -0.3]]), torch.tensor([True])
    for loop in rests, plain:
        loop(-inputs)
    if reset:
        plain.reset()
    expected = plain.run(torch.cat([torch.zeros(3, 2), inputs, inputs])[None])[:, -1]
    torch.testing.assert_close(rests.step(inputs, yes, ~yes), expected)


def test_a_bench_gets_the_same_mask():
    on_a_bench = {"reservoir.kind": "bench", "reservoir.bench": "probes:Bench", "agent.copies": 1}
    simulated, real = (
        Controllers([preset("lab", {"reservoir.nodes": 50} | each)], [3]).reservoir
        for each in ({}, on_a_bench)
    )
    assert torch.equal(simulated.mask, real.mask)
    inputs = torch.rand(1, simulated.inputs)
    torch.testing.assert_close(simulated.drive(inputs.expand(16, -1))[:1], real.drive(inputs))


def test_each_episode_draws_its_own_uniform_parameters():
    """With the loop open and no high-pass, three nodes give away β, φ and g."""
    np.save("mask.npy", [[0, -1.0], [0, 0], [0, 1]])
    vary = {"phi": 0.05, "beta": 0.03, "drive_gain": 0.1}
    settings = {"nodes": 3, "kappa": 0, "tau_high": None, "mu": 1, "mask_file": "mask.npy"}
    loop = ElectroOpticReservoir(range(300), 1, vary=vary, **settings)
    yes, zeros = torch.ones(300, dtype=torch.bool), torch.zeros(300, 1)
    first, same, second = (loop.step(zeros, yes, goes_on) for goes_on in (~yes, yes, ~yes))
    torch.testing.assert_close(first, same)
    assert abs(np.corrcoef(first[:, 1], second[:, 1])[0, 1]) < 0.2

    drawn = loop.varying.drawn.numpy()
    phi, beta, gain = (
        usual + width * drawn[:, [column]]
        for usual, width, column in [(-math.pi / 4, 0.05, 0), (1, 0.03, 1), (math.pi / 4, 0.1, 3)]
    )
    np.testing.assert_allclose(second, beta * np.cos(phi + gain * [-1, 0, 1]) ** 2, atol=1e-5)
    assert stats.kstest(drawn.ravel(), "uniform", (-1, 2)).pvalue > 0.001
    assert np.abs(np.corrcoef(drawn.T) - np.eye(4)).max() < 0.2


def test_a_loops_own_setting_and_its_variation_do_not_mix():
    config = preset("general", {"reservoir.vary.kappa": 0.01, "reservoir.slow.vary.phi": 0.02})
    loops = dict(config.changed({"reservoir.phi": -0.7}).reservoir.settings.named_parts())
    assert (loops["slow"].settings.vary.phi, loops["memory"].settings.vary.phi) == (0.02, 0)
    assert (loops["slow"].settings.vary.kappa, loops["slow"].settings.kappa) == (0.01, 0.97)
    assert loops["slow"].settings.phi == -0.7


def test_trained_agents_play_the_stated_values_unless_asked():
    task = {"env.id": "Pendulum-v1", "env.max_steps": 20, "reservoir.vary.phi": 0.5}
    results = rc_rl.train("lab", **BRIEF | task)
    usual, stated, varied = (
        evaluate(results, {"episodes": 3} | changes).returns
        for changes in ({}, {"reservoir.vary.phi": 0}, {"reservoir.vary.phi": 0.5})
    )
    np.testing.assert_array_equal(usual, stated)
    assert not np.array_equal(usual, varied)


def test_an_agent_keeps_its_mask_on_other_hardware(refusal):
    first = rc_rl.train("lab", folder="first", **BRIEF)
    moved = rc_rl.train(init="first", learning=False, reservoir={"kappa": 0.8, "phi": -0.75})
    np.testing.assert_array_equal(moved.policy(0)["mask"], first.policy(0)["mask"])
    designed = trained(preset("lab", BRIEF | {"reservoir.kappa": 0.8}), [0]).policy()["mask"]
    assert not np.allclose(designed[0], first.policy(0)["mask"])
    assert "another `mask`" in refusal("train", "init=first", "reservoir.mask=binary")


def test_the_build_sheet_is_in_the_export_and_the_report(command):
    open_loop = {"kappa": 0, "theta": 2e-8, "dac_bits": None, "adc_bits": None, "noise": 0.01}
    results = rc_rl.train("lab", folder="run", reservoir=open_loop, **BRIEF)
    command("export", "run")
    sheet = {row["name"]: float(row["value"]) for row in read_csv("run/export/build_sheet.csv")}
    assert sheet["Fibre length"] == pytest.approx(19 * 2e-8 * 2.042e8, rel=1e-3)
    assert sheet["Low-pass corner"] == pytest.approx(1e8)
    assert sheet["High-pass corner"] == pytest.approx(5e3)
    assert sheet["Multiply-adds per decision, for the masks"] == 20 * 6
    assert not any("Energy" in name for name in sheet)
    mask = results.policy(0)["mask"]
    draws = np.random.default_rng(1).uniform(-0.5, 0.5, (5000, 6))
    light = np.cos(math.pi / 4 * (1.4 * (draws @ mask[:, :6].T + 2 * mask[:, 6]) - 1)) ** 2
    expected = 10 * np.log10(light.var(0).mean() / 0.01**2)
    assert sheet["Signal-to-noise ratio of the samples"] == pytest.approx(expected, abs=1)

    command("report", "run", "--power", "laser=0.5", "--power", "<b>=2")
    text = " ".join(page_text("run/report/report.html").split())
    assert "Time per decision, in the loops 400 ns" in text
    assert "Power given for <b> 2 W Energy per decision, of those 1 µJ" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("reservoir.sections.drives=[1,2]", "one for each of the 3 sections"),
        ("reservoir.nodes=2", "each section a node"),
        ("reservoir.bias=0", "through the bias"),
        ("reservoir.vary.beta=3", "reservoir.vary.beta=3 is out of range"),
        ("reservoir.vary.mu=0.1", "Did you mean reservoir.vary"),
        ("-m reservoir.mask=binary reservoir.sections.spreads=0,1", "needs reservoir.mask=sect"),
        ("-m reservoir.kind=esn agent.learn_mask=true,false", "needs a delay loop"),
    ],
)
def test_bad_settings_are_refused(words, message, refusal):
    assert message in refusal("train", *words.split(), "experiment=lab", "steps=200")


def test_a_bad_power_is_refused(refusal):
    assert "such as laser=0.02" in refusal("export", "run", "--power", "laser=20mW")
