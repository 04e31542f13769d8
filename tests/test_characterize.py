"""Measurements of a reservoir, against theory."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from support import read_csv

from rc_rl.characterize import capacity, dynamics, probes, regression
from rc_rl.config.settings import Part
from rc_rl.reservoirs.electro_optic import ElectroOpticReservoir, LoopSettings

CPU = torch.device("cpu")


def test_the_papers_threshold():
    assert dynamics.predicted_onset(LoopSettings()) == pytest.approx(1.00005, abs=1e-5)
    assert dynamics.predicted_onset(LoopSettings(phi=0)) == math.inf


@pytest.mark.parametrize(
    "settings",
    [
        {"nodes": 100},
        {"nodes": 20, "phi": 0.3},
        {"nodes": 20, "delay_nodes": 3, "theta": 2e-9, "phi": math.pi / 4},
        {"nodes": 10, "theta": 2e-9, "tau_high": 5e-9, "kappa": -0.5},
    ],
)
def test_the_simulated_onset_is_that_of_the_characteristic_equation(settings):
    config = LoopSettings(**settings)
    assert dynamics.simulated_onset(config) == pytest.approx(
        dynamics.predicted_onset(config), rel=0.02
    )


def test_narma10_follows_its_recurrence():
    u, y = probes.narma_probe(0)  # y[t] is the series at t + 1
    for t in 10, 11, 500:
        expected = (
            0.3 * y[t - 1] + 0.05 * y[t - 1] * y[t - 10 : t].sum() + 1.5 * u[t - 9] * u[t] + 0.1
        )
        assert y[t] == pytest.approx(expected)


def test_a_delay_line_remembers_exactly_its_length():
    u = np.random.default_rng(0).uniform(-1, 1, probes.LENGTH)
    past = np.column_stack([np.roll(u, lag) for lag in range(1, 30)])
    recalled = 1 - regression.held_out_error(past[:, :7], past)
    np.testing.assert_allclose(recalled, np.arange(29) < 7, atol=0.01)


def test_each_state_that_is_one_polynomial_adds_one_to_its_degree():
    u = np.random.default_rng(0).uniform(-1, 1, probes.LENGTH)
    a, b, c = (np.roll(u, lag) for lag in (0, 3, 7))
    states = np.column_stack([a, c, a * b, b**2, c**2, 5 * a**3 - 3 * a, a * b * (3 * c**2 - 1)])
    np.testing.assert_allclose(capacity.capacity_by_degree(states, u), [2, 3, 1, 1], atol=0.02)


def test_the_channel_follows_its_equation_with_noise_at_20_db():
    received, d = probes.channel_probe(0)
    n = np.arange(7, len(d) - 2)
    q = 0.08 * d[n + 2] - 0.12 * d[n + 1] + d[n] + 0.18 * d[n - 1] - 0.1 * d[n - 2]
    q += 0.091 * d[n - 3] - 0.05 * d[n - 4] + 0.04 * d[n - 5] + 0.03 * d[n - 6] + 0.01 * d[n - 7]
    clean = q + 0.036 * q**2 - 0.011 * q**3
    assert (received[n] - clean).var() / clean.var() == pytest.approx(0.01, rel=0.04)
    assert capacity.symbol_error_rate(np.roll(d, 2)[:, None], d) == 0
    assert capacity.symbol_error_rate(d[:, None], d) == pytest.approx(0.75, abs=0.02)


def test_memory_is_bounded_by_the_nodes_and_needs_the_loop():
    configs = [LoopSettings(nodes=12, kappa=kappa, mu=0.05) for kappa in (0.9, 0)]
    closed, opened = capacity.measure(
        [Part(ElectroOpticReservoir, c) for c in configs], [0, 0], CPU
    )
    assert 8 < closed.memory.sum() <= 12
    assert opened.memory.sum() < 1.5
    assert opened.kernel_rank < closed.kernel_rank <= 12


def test_the_documented_setting_beats_a_linear_filter_on_narma10():
    (found,) = capacity.measure([Part(ElectroOpticReservoir, LoopSettings(mu=0.3))], [500], CPU)
    assert found.narma10 <= 0.04
    assert found.channel < found.channel_linear / 2
    assert found.narma10_linear == pytest.approx(0.15, abs=0.04)


def test_the_command_writes_a_row_per_reservoir_and_the_figures(command):
    printed = command(
        "characterize",
        "reservoir.nodes=15",
        "reservoir.kappa=0,0.9",
        "num_seeds=2",
        "--formats",
        "pdf",
        "--out",
        "out",
    )
    rows = read_csv("out/characterize.csv")
    assert [(row["reservoir.kappa"], row["seed"]) for row in rows] == [
        (k, s) for k in ("0", "0.9") for s in "01"
    ]
    assert "kappa=0.9" in printed
    assert {path.stem for path in Path("out").glob("*.pdf")} == {
        *(f"sweep{end}" for end in ("", "-narma10", "-rank", "-channel", "-ipc")),
        *("sweep-santa-fe", "sweep-consistency"),
        "degrees",
        "memory",
        "bifurcation",
        "waveform",
    }


def test_every_kind_is_characterised(command):
    kinds = "electro_optic,mackey_glass,esn,frame_stack,series"
    words = ["reservoir.nodes=12", f"reservoir.kind={kinds}", "--formats", "svg", "--out", "out"]
    command("characterize", *words)
    rows = {row["reservoir.kind"]: row for row in read_csv("out/characterize.csv")}
    assert float(rows["frame_stack"]["memory_capacity"]) == pytest.approx(11, abs=0.1)
    assert float(rows["frame_stack"]["ipc"]) == pytest.approx(12, abs=0.05)
    assert all(1 < float(row["memory_capacity"]) < 24 for row in rows.values())
    assert [kind for kind, row in rows.items() if row["onset"]] == ["electro_optic"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("agent.alpha=1", "does not apply"),
        ("reservoir.kapa=1", "Did you mean"),
        ("reservoir.kappa=0,nan", "finite"),
        ("reservoir.nodes=5000", "at most 2,000"),
        ("num_seeds=200000", "more than 100,000"),
        ("reservoir.kind=bench", "rc-rl calibrate"),
        ("seed=1,1", "twice"),
    ],
)
def test_bad_input(refusal, argument, message):
    assert message in refusal("characterize", argument)
