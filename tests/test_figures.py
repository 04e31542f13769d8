"""Figures for print, their numbers, and results in pandas."""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import trim_mean
from support import SMALL, read_csv

import rc_rl
from rc_rl import plot
from rc_rl.analysis.statistics import Estimate
from rc_rl.errors import UserError
from rc_rl.figures import labels, maps

SWEEP = {"reservoir.kappa": [0.3, 0.9], "reservoir.delay_nodes": [5, 23]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures") / "run"
    return rc_rl.train("cartpole_no_velocity", folder=folder, num_seeds=4, sweep=SWEEP, **SMALL)


@pytest.mark.draws
def test_a_report_is_ready_for_a_journals_column(run, command):
    before = dict(matplotlib.rcParams)
    command("report", run.folder, "--formats", "pdf,svg", "--out", "out")
    assert dict(matplotlib.rcParams) == before
    for file in Path("out").rglob("*.pdf"):
        content = file.read_bytes()
        assert b"/FontFile2" in content
        assert b"/Type3" not in content
        width = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1])
        assert width / 72 * 25.4 == pytest.approx(85)
        text = " ".join(re.findall(r">([^<]+)</text>", file.with_suffix(".svg").read_text()))
        who = "seed " if file.parts[1].startswith("nodes") else "4 seeds"
        assert all(part in text for part in (who, "angular velocity hidden", "N = 24", "κ", "τ/θ"))
    assert len(list(Path("out/curves").glob("*.pdf"))) == 4

    cells, agents = pd.read_csv("out/heatmap.csv"), run.to_pandas()
    expected = agents.groupby(list(SWEEP))["final_return"].agg(trim_mean, 0.25)
    np.testing.assert_allclose(cells.set_index(list(SWEEP))["final_return"].sort_index(), expected)
    curves = pd.read_csv("out/curves.csv").set_index([*SWEEP, "episode"])["iqm"].sort_index()
    expected = run.curves().groupby([*SWEEP, "episode"])["return"].agg(trim_mean, 0.25)
    np.testing.assert_allclose(curves, expected)


@pytest.mark.parametrize("words", ["--width wide", "--width 5", "--formats doc"])
def test_a_bad_look_is_refused(words, run, refusal):
    assert words in refusal("report", run.folder, *words.split())


def test_each_plot_draws_on_the_users_axes(run):
    left, middle, right = Figure().subplots(1, 3)
    assert plot.heat_map(run, left, x="reservoir.delay_nodes") is left
    assert (left.get_xlabel(), left.get_ylabel()) == ("Delay τ/θ", "Feedback strength κ")
    plot.sweep(run, ax=middle, where={"reservoir.delay_nodes": 5}, measure="mean_return")
    expected = trim_mean(run.mean_return.reshape(2, 2, 4)[:, 0], 0.25, axis=1)
    np.testing.assert_allclose(
        middle.lines[0].get_xydata(), np.column_stack([[0.3, 0.9], expected])
    )
    assert "τ/θ = 5" in middle.get_title()
    assert plot.curves(run, right).get_legend().get_texts()[0].get_text() == "κ = 0.3, τ/θ = 5"
    with pytest.raises(UserError, match="where="):
        plot.sweep(run, middle)


def test_results_in_pandas(run):
    for column in read_csv(run.folder / "summary.csv")[0]:
        assert len(run[column]) == len(run)
    np.testing.assert_array_equal(run["final_return"], run.final_return)
    last = run.curves().groupby("row").last()
    np.testing.assert_array_equal(last["step"], run.lengths.sum(1))
    np.testing.assert_array_equal(last["return"], run.returns[:, -1])


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([0.001, 0.01, 0.1], "log"),
        ([8, 16, 32, 64, 128], "log"),
        ([0, 1e-5, 1e-4, 1e-3], "symlog"),
        ([0.05, 0.3, 0.6, 0.9], "linear"),
        (list(range(1, 500)), "linear"),
        ([-1, 1, 10, 100], "linear"),
    ],
)
def test_an_axis_is_logarithmic_where_its_values_are(values, scale):
    assert labels.scale(values)["value"] == scale


def test_settings_have_symbols_and_units():
    assert labels.setting_text("reservoir.theta", 5e-8) == "θ = 50 ns"
    assert labels.setting_text("reservoir.slow.phi", -0.5) == "φ (slow) = −0.5 rad"
    assert labels.setting_text("env.kwargs.cost", "$5") == r"cost = \$5"
    assert labels.axis_label("reservoir.theta", [1e-6, 5e-6]) == ("Node interval θ (µs)", 1e-6)


def test_lists_in_evaluate_give_what_single_values_do_and_a_curve(run, command):
    words = ["evaluate", run.folder, "episodes=2", "--formats", "svg"]
    command(*words, "reservoir.kappa=0,0.5", "--out", "both")
    command(*words, "reservoir.kappa=0.5", "--out", "one")
    both, one = (pd.read_csv(f"{folder}/evaluation.csv") for folder in ("both", "one"))
    half = both[both["reservoir.kappa"] == 0.5]
    np.testing.assert_array_equal(half["mean_return"], one["mean_return"])
    np.testing.assert_array_equal(half["trained.reservoir.kappa"], one["reservoir.kappa"])
    drawn = pd.read_csv("both/tolerance.csv").query("`reservoir.kappa` == 0.5")
    drawn = drawn.sort_values(["trained.reservoir.kappa", "reservoir.delay_nodes"])["mean_return"]
    np.testing.assert_allclose(drawn, trim_mean(one["mean_return"].values.reshape(4, 4), 0.25, 1))


def test_uniform_draws_with_one_near_zero_get_a_linear_axis():
    draws = [0.006, 0.06, 0.13, 0.33, 0.4, 0.41, 0.43, 0.5, 0.54, 0.6, 0.72, 0.77, 0.83, 0.85, 0.88]
    assert labels.scale(draws) == {"value": "linear"}


@pytest.mark.parametrize("values", [[0.003, 0.015, 0.08], [0.011, 0.05, 0.3], [1e-4, 1e-2, 1]])
def test_a_logarithmic_axis_has_labels_and_they_do_not_collide(values):
    axes = Figure((1.7, 1.5)).subplots()
    axes.plot(maps.places("agent.ridge", values, axes), values)
    axes.figure.draw_without_rendering()
    low, high = axes.get_xlim()
    texts = [t for t in axes.get_xticklabels(which="both") if t.get_text()]
    boxes = [t.get_window_extent() for t in texts if low <= t.get_position()[0] <= high]
    assert axes.get_xscale() == "log"
    assert len(boxes) >= 2
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_logarithmic_heat_map_keeps_the_digits_of_its_small_numbers():
    axes, rates = Figure().subplots(), [0.665, 0.67, 0.0016, 0.0015]
    keys, pairs = ["reservoir.kappa", "reservoir.mu"], [(0, 1), (0, 2), (0.9, 1), (0.9, 2)]
    maps.heat_map(keys, pairs, "Errors", [Estimate(r, r, r) for r in rates], axes)
    assert {text.get_text() for text in axes.texts} == {"0.67", "0.0016", "0.0015"}
