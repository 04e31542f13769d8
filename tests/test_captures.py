"""`rc-rl calibrate` on a scope's raw trace, which the mock instrument's own integrator has made."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from rc_rl.calibrate.capture import read_trace
from rc_rl.calibrate.latency import best_match
from rc_rl.reservoirs import Alignment

sys.path.insert(0, str(ROOT / "examples"))
mock = importlib.import_module("mock_instrument")
sys.path.pop(0)

MOCKS_OWN = 2e-3  # about the error of its 40 steps per node, which no fit can see
LEVELS = np.random.default_rng(0).uniform(-2, 2, (60, 128))
X = mock.Loop().capture(LEVELS.ravel())
CODES = (mock.TRACE_OFFSET + mock.TRACE_GAIN * X).round()


def calibrate(*words):
    np.save("levels.npy", LEVELS)
    return ["calibrate", *words, "--levels", "levels.npy", "--out", "out", "--formats", "svg"]


def test_it_finds_the_loop_and_its_timing_in_an_inverted_trace(command):
    np.save("trace.npy", CODES.astype(np.uint8))
    command(*calibrate("trace.npy", "reservoir.theta=5e-8", "experiment=lab"))
    found = pd.read_csv("out/calibration.csv", index_col="setting")
    true = {
        "kappa": mock.KAPPA * mock.BETA,
        "tau_low": mock.TAU_LOW,
        "delay_nodes": mock.DELAY_NODES,
    }
    true = {f"reservoir.{name}": value for name, value in true.items()} | {"latency": mock.LATENCY}
    for name, value in true.items():
        fitted, error = found.loc[name]
        assert abs(fitted - value) < min(0.01 * value, 3 * error + MOCKS_OWN * value), name
    assert found["value"]["reservoir.phi"] == pytest.approx(mock.PHI, rel=0.02)
    assert Path("out/alignment.svg").exists()

    states = Alignment.load("out/alignment.json")(CODES, LEVELS.shape)
    expected = mock.Loop().play(LEVELS.ravel()).reshape(LEVELS.shape) / mock.BETA
    assert (states - expected).std() < 0.025 * expected.std()
    command("train", "--config-dir", "out", "experiment=twin", "steps=160", "final_steps=0")


def test_a_sample_in_the_middle_of_its_node_is_not_taken_for_a_slower_loop(command):
    at_mid_node = Alignment(8, mock.LATENCY, 0.6)(X, LEVELS.shape)
    np.savez("recording.npz", levels=LEVELS, samples=at_mid_node)
    command(
        "calibrate",
        "recording.npz",
        "reservoir.delay_nodes=127.4",
        "--out",
        "out",
        "--formats",
        "svg",
    )
    found = pd.read_csv("out/calibration.csv", index_col="setting")
    for name, value in ("tau_low", mock.TAU_LOW), ("sample_phase", 0.6):
        fitted, error = found.loc[f"reservoir.{name}"]
        assert abs(fitted - value) < min(0.05 * value, 3 * error + MOCKS_OWN * value)


@pytest.mark.parametrize(("rate", "early"), [(1, 3), (2, 0), (3.3, 40), (8, -200), (12.5, 900)])
def test_the_nodes_are_found_at_any_rate_and_latency(rate, early):
    times = np.arange(0, LEVELS.size, 1 / rate) - early
    trace = np.interp(8 * (times + mock.LATENCY), np.arange(len(X)), X)
    found = best_match(LEVELS, trace, None)
    assert found.samples_per_node == pytest.approx(rate, rel=2e-5)
    assert 0.5 < found.place / rate - early <= 1.1


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("Model,X\r\nPoints,1000\r\n\r\nTime,CH1\r\n", "{t:e},{v:.3f}\r\n", "utf-8-sig"),
        ("Zeit;Kanal 1\n", "{t:e};{v:.3f}\n", "utf-8"),
        ("# trace\n", "{v:.3f}\n", "utf-8"),
        ("X\tCH1\nSequence\tVolt\n", "{n}\t{v:.3f}\t\n", "utf-8"),
        (
            "Record Length,1000,,0,-0.5\nSample Interval,1e-9,,1e-9,0.25\n",
            ",,,{t:e},{v:.3f}\n",
            "utf-8",
        ),
    ],
)
def test_a_trace_reads_as_scopes_save_it(header, row, encoding):
    values = X[100:1100].astype(float).round(3)
    rows = "".join(row.format(n=n, t=(n + 2) * 1e-9, v=v) for n, v in enumerate(values))
    rows = rows.replace("\n", "\n \n", 2)  # blank lines among the first rows
    rows = rows.replace(".", ",") if ";" in row else rows
    Path("trace.csv").write_bytes(f"{header}{rows}\n".encode(encoding))
    expected = [-0.5, 0.25, *values] if header.startswith("Record") else values
    np.testing.assert_array_equal(read_trace(Path("trace.csv"), None), expected)


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (CODES[:30_000], "too short"),
        (CODES.clip(70, 255), "it is clipped"),
        (CODES[::-1], "not of these levels"),
        (np.c_[CODES, -CODES], "--column, among 1, 2"),
        (np.r_[CODES[:500], 9.9e37, CODES[501:]], "row 500 has an overload"),
        (np.zeros(9000), "none of its columns goes up and down"),
    ],
)
def test_a_bad_trace_is_refused_with_the_cause(trace, message, refusal):
    np.save("trace.npy", trace)
    assert message in refusal(*calibrate("trace.npy"))


def test_a_recording_that_is_not_aligned_is_refused(refusal):
    np.savez("recording.npz", levels=LEVELS, samples=Alignment(8, 0.4)(X, LEVELS.shape))
    assert "lie +5 nodes from their levels" in refusal("calibrate", "recording.npz")
