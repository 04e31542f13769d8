"""Training on a bench, its recording, and the twin that is fitted to that."""

import re
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import probes
import pytest
import torch
import yaml
from support import ROOT, SMALL_ARGS, preset, stop_after

import rc_rl
from rc_rl.reservoirs import BenchReservoir
from rc_rl.reservoirs.bench.checks import is_forgetful

BENCH = ["reservoir.kind=bench", "reservoir.bench=probes:ResettingBench"]
PROBE = [3, 3, 3, 3, 6, 6] * 2  # the periods in each of its calls
EPISODIC = {"nodes": 16, "reset": True, "washout": 2}


@pytest.fixture(autouse=True)
def log(monkeypatch):
    monkeypatch.setattr(probes.Bench, "log", [])
    monkeypatch.setattr(probes.Bench, "fault", {})
    return probes.Bench.log


def calls(log):
    return [each for each in log if isinstance(each, np.ndarray)]


def sittings(log):
    return [each for each in log if isinstance(each, str)]


def recorded(folder, name):
    return np.concatenate([np.load(file)[name] for file in sorted(Path(folder).glob("*.npz"))])


@pytest.mark.parametrize(
    ("bench", "settings", "lengths"),
    [
        (probes.ResettingBench, {}, [*PROBE, 3, 1, 1, 3]),
        (probes.Bench, {"fade_periods": 400}, [*PROBE, 403, 1, 1, 403]),
        (probes.Bench, {"forgets": True, "bench_kwargs": {"forgets": True}}, [3, 4, 5, 3]),
        (probes.Bench, {"bench_kwargs": {"forgets": True}}, [*PROBE[:6], 3, 4, 5, 3]),
    ],
)
def test_each_sort_of_bench_gives_the_states_of_its_loop(bench, settings, lengths, log):
    real = BenchReservoir([5], 2, bench=bench, **EPISODIC, **settings)
    simulated = rc_rl.ElectroOpticReservoir([5], 2, substeps=43, **EPISODIC)
    for n, inputs in enumerate(torch.linspace(-1, 1, 8).view(4, 1, 2)):
        arguments = inputs, torch.tensor([True]), torch.tensor([n % 3 > 0])
        torch.testing.assert_close(
            real.step(*arguments), simulated.step(*arguments), atol=2e-3, rtol=0
        )
    assert list(map(len, calls(log))) == lengths


def test_a_loop_that_forgets_gets_only_the_recent_periods_again(log):
    bench = BenchReservoir([0], 1, bench=probes.Bench, nodes=4, forgets=True, fade_periods=2)
    inputs = torch.arange(5.0).view(1, 5, 1) / 5
    bench.run(inputs)
    expected = torch.cat([bench.drive(inputs[:, n]) for n in (2, 3, 4)])
    np.testing.assert_array_equal(calls(log)[-1], expected)


@pytest.mark.parametrize("settings", [{"dac_range": 0.3}, {"dac_range": 0.1, "dac_bits": 3}, {}])
def test_levels_never_leave_their_range(settings, log):
    BenchReservoir([0], 1, bench=probes.Bench, nodes=30, **settings)(torch.full((1, 1), 1e6))
    limit = settings.get("dac_range", 1.6)
    assert limit - 1e-6 < np.abs(np.concatenate(calls(log))).max() <= limit


def test_agents_take_turns_and_everything_is_recorded(command, log):
    command("train", *SMALL_ARGS, *BENCH, "episodes=3", "num_seeds=2", "hydra.run.dir=run")
    assert sittings(log) == ["open", "close"] * 2
    levels = [recorded(f"run/recordings/000{batch}", "levels") for batch in (0, 1)]
    np.testing.assert_array_equal(np.concatenate(levels), np.concatenate(calls(log)))
    assert len(levels[0]) == sum(PROBE) + (rc_rl.load("run").lengths[0, :3] + 1).sum()
    samples = recorded("run/recordings/0000", "samples")[sum(PROBE) :]
    np.testing.assert_allclose(samples, probes.Bench().play(levels[0][sum(PROBE) :]), atol=1e-6)

    log.clear()
    command("evaluate", "run", "episodes=1")
    agent = rc_rl.load("run").agent(0)
    agent(np.zeros(4))
    agent.close()
    command("report", "run", "--formats", "svg")
    assert sittings(log) == ["open", "close"] * 3
    assert recorded("run/recordings/evaluation", "begins_call").sum() == len(calls(log)) - 13
    assert len(recorded("run/recordings/agent", "time")) == sum(PROBE) + 1


@pytest.mark.parametrize("episodic", [{"reset": True, "washout": 2}, {"rest_periods": 3}])
def test_copies_share_one_call_and_each_has_its_own_past(episodic, log):
    loop = {"nodes": 16, "copies": 3, **episodic}
    hardware = {"kappa": 0.6, "tau_high": 2e-6}
    real = BenchReservoir(
        [5] * 3, 2, bench=probes.Bench, bench_kwargs=hardware, fade_periods=25, **loop
    )
    simulated = rc_rl.ElectroOpticReservoir([5] * 3, 2, **hardware, **loop)
    random = torch.Generator().manual_seed(0)
    inputs, continuing = (
        torch.rand(9, 3, 2, generator=random),
        torch.rand(9, 3, generator=random) < 0.7,
    )
    active = torch.ones_like(continuing)
    found = [*real.play_episodes(inputs[:6], active[:6], continuing[:6])]
    found += map(real.step, inputs[6:], active[6:], continuing[6:])
    expected = simulated.play_episodes(inputs, active, continuing)
    torch.testing.assert_close(torch.stack(found), expected, atol=3e-3, rtol=0)
    assert len(calls(log)) == 4


def test_a_recording_has_each_step_and_keeps_to_the_budget(command, log, monkeypatch):
    monkeypatch.setattr("rc_rl.reservoirs.bench.recording.WHOLE_BYTES", 100_000)
    words = [
        "experiment=lab",
        *BENCH,
        "reservoir.nodes=12",
        "reservoir.fade_periods=5",
        "steps=480",
    ]
    command("train", *words, "hydra.run.dir=run")
    assert len(calls(log)) < 48
    steps = pd.DataFrame(
        {
            name: list(recorded("run/recordings/0000", name))
            for name in ("is_step", "copy", "observations", "actions", "rewards", "time_in_episode")
        }
    )
    assert len(steps) < sum(map(len, calls(log))) / 2
    steps = steps[steps["is_step"]]
    assert steps["rewards"].sum() == (steps["time_in_episode"] > 0).sum() == 480
    own, env = steps[steps["copy"] == 3].iloc[:6], gymnasium.make("CartPole-v1").unwrapped
    env.state = own["observations"].iloc[0]
    again = [env.step(int(action))[0] for action in own["actions"].iloc[:5]]
    np.testing.assert_allclose(again, np.stack(own["observations"].iloc[1:]), atol=1e-6)

    log.clear()
    command("export", "run")
    agent, policy = np.load("run/export/agent.npz"), rc_rl.load("run").policy(0)
    np.testing.assert_array_equal(
        np.c_[agent["weights"], agent["policy_offset"]], policy["weights"]
    )
    np.testing.assert_array_equal(agent["mask"], policy["mask"])
    assert (agent["dac_bits"], agent["rest_periods"], log) == (8, 16, [])


def unplugged(levels):
    raise OSError("the scope is unplugged")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (unplugged, "raised OSError: the scope is unplugged"),
        (lambda levels: sys.exit(3), "raised SystemExit"),
        (lambda levels: threading.Event().wait(5), "timed out"),
        (lambda levels: levels.T, "the shape (24, 1)"),
        (lambda levels: None, "the shape ()"),
        (lambda levels: levels * np.inf, "not finite"),
        (lambda levels: levels * 0 + 9.9e37, "code for an overload"),
    ],
)
def test_a_failing_bench_stops_the_run_at_a_checkpoint(fault, cause, refusal, command, log):
    probes.Bench.fault[76] = fault
    words = [*SMALL_ARGS, *BENCH, "reservoir.reset=true", "episodes=5", "reservoir.timeout=2"]
    message = refusal("train", *words, "num_seeds=2", "hydra.run.dir=run")
    assert cause in message
    assert "rc-rl resume run" in message
    assert sittings(log) == ["open", "close"]  # the second agent did not begin
    assert recorded("run/recordings/0000", "begins_call").sum() == 76
    assert torch.load("run/batches/0000/checkpoint.pt", weights_only=True)["state"]["steps"] == 50
    if fault is unplugged:
        command("resume", "run")
        command("train", *words, "num_seeds=2", "hydra.run.dir=whole")
        np.testing.assert_array_equal(rc_rl.load("run").returns, rc_rl.load("whole").returns)
        assert len(list(Path("run/recordings/0000").iterdir())) == 2


def test_a_scope_that_repeats_its_last_trace_stops_the_run(refusal):
    probes.Bench.fault |= dict.fromkeys(range(60, 999), lambda levels: np.full(levels.shape, 0.25))
    message = refusal("train", *SMALL_ARGS, *BENCH, "hydra.run.dir=my run")
    assert "the same samples 5 times, while the levels changed" in message
    assert "`rc-rl resume 'my run'`" in message
    assert np.abs(rc_rl.load("my run").policy(0)["weights"]).max() > 0


@pytest.mark.parametrize("forgets", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_probe_tells_whether_a_noisy_loop_forgets(forgets, seed):
    rng = np.random.default_rng(seed)
    loop = {"kappa": rng.uniform(0.2, 0.95), "delay_nodes": int(rng.integers(5, 60))}
    bench = probes.Bench(forgets=forgets, **loop)
    levels = rng.uniform(-1, 1, (3, 3, 30))
    assert is_forgetful(lambda u: bench.play(u) + rng.normal(0, 0.05, u.shape), levels) == forgets


def test_a_signal_closes_the_bench(log):
    assert stop_after(1, "train", *SMALL_ARGS, *BENCH) > 128
    assert sittings(log) == ["open", "close"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-m num_seeds=2 hydra.launcher.workers=2", "one agent at a time"),
        ("reservoir.bench=null", "must be module:name"),
        ("reservoir.bench=math:sin", "play(levels)"),
        ("reservoir.bench=zipfile:Bench", "no function or class"),
        ("reservoir.kind=parallel reservoir.first.kind=bench", "one of several loops"),
    ],
)
def test_bad_settings_are_refused_before_the_bench_is_opened(words, message, refusal, log):
    assert message in refusal("train", *BENCH, *words.split())
    assert not log


def record(bench, nodes=20, periods=150):
    levels = np.random.default_rng(0).uniform(-1, 1, (periods, nodes))
    samples = bench.play(levels) + np.random.default_rng(1).normal(0, 0.003, levels.shape)
    np.savez("recording.npz", levels=levels, samples=samples)


def twin(folder):
    return yaml.safe_load(Path(folder, "experiment/twin.yaml").read_text())["reservoir"]


def test_calibration_finds_the_loop_that_made_a_file(command):
    true = {"kappa": -0.3, "phi": 0.5, "beta": 2, "tau_low": 6e-8, "tau_high": 3e-6}
    true |= {"drive_gain": 1.1, "delay_nodes": 23}
    record(probes.Bench(offset=0.1, **true))
    printed = command("calibrate", "recording.npz", "--out", "out", "--formats", "svg")
    assert {name: twin("out")[name] for name in true} == pytest.approx(true, rel=0.02)
    assert twin("out")["detection_noise"] == pytest.approx(0.003, rel=0.1)
    assert "lie +0.1" in printed
    assert "poor" not in printed


@pytest.mark.parametrize(("level", "sample"), [(127, 32_000), (1e-3, 1e-6)])
def test_calibration_takes_any_units_and_leaves_out_an_overload(level, sample, command):
    record(probes.Bench(kappa=0.6, tau_low=3e-8), periods=180)
    levels, samples = np.load("recording.npz").values()
    samples[90, 3] = 9.9e37 / sample
    np.savez("recording.npz", levels=level * levels, samples=sample * samples)
    words = "reservoir.delay_nodes=19", "--out", "out", "--formats", "svg"
    printed = command("calibrate", "recording.npz", *words)
    found = {"kappa": 0.6 / sample, "beta": sample, "drive_gain": np.pi / 4 / level}
    assert {name: twin("out")[name] for name in found} == pytest.approx(found, rel=0.02)
    assert "The first is period 90" in printed
    assert re.search(r"reservoir.tau_low / θ +0\.(6|59)", printed)
    command("train", "--config-dir", "out", "experiment=twin", "episodes=1")


def test_calibration_takes_levels_with_an_offset_and_a_curve_with_small_levels(command):
    record(probes.Bench(kappa=0.6, tau_low=3e-8), periods=180)
    levels, samples = np.load("recording.npz").values()
    np.savez("codes.npz", levels=128 + 127 * levels, samples=samples)
    np.savez("volts.npz", levels=levels / 50, samples=samples)
    angle = np.linspace(-3, 2, 200)
    np.save("curve.npy", np.c_[angle, np.cos(angle) ** 2])
    for name, *more in (
        ["codes"],
        ["volts", "reservoir.kind=measured", "reservoir.curve_file=curve.npy"],
    ):
        words = *more, "reservoir.delay_nodes=19", "--out", name, "--formats", "svg"
        assert "poor" not in command("calibrate", f"{name}.npz", *words)
        assert twin(name)["kappa"] == pytest.approx(0.6, rel=0.03)


def test_a_benchs_keywords_are_not_taken_for_a_loops_settings():
    bench = {"reservoir.kind": "bench", "reservoir.bench_kwargs.bias": 3.3}
    assert preset(changes=bench).changed({"reservoir.bias": 0}).reservoir.settings.bench_kwargs == {
        "bias": 3.3
    }


def test_calibration_asks_which_bench_of_a_sweep(command, refusal):
    sweep = "reservoir.bench_kwargs.kappa=0.4,0.7", "steps=200", "hydra.sweep.dir=run"
    command("train", "-m", *SMALL_ARGS, *BENCH, *sweep)
    assert "--point 0 (bench_kwargs.kappa=0.4), 1" in refusal("calibrate", "run")
    command("calibrate", "run", "--point", "1", "reservoir.delay_nodes=23", "--formats", "svg")
    assert twin("run/calibration")["kappa"] == pytest.approx(0.7, rel=0.02)


def test_calibration_keeps_what_is_known_and_says_when_the_model_is_wrong(command):
    record(probes.Bench(eta=0.6, exponent=6, tau_low=3e-8, delay_nodes=7))
    words = ["calibrate", "recording.npz", "reservoir.kind=mackey_glass", "--formats", "svg"]
    command(*words, "reservoir.exponent=6", "reservoir.delay_nodes=7", "--out", "right")
    assert (twin("right")["eta"], twin("right")["tau_low"]) == pytest.approx((0.6, 3e-8), rel=0.02)
    assert "The fit is poor" in command(*words, "reservoir.delay_nodes=8", "--out", "wrong")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"levels": np.ones((200, 20))}, "`levels` and `samples`"),
        ({"levels": np.ones((200, 20)), "samples": np.ones((20, 200))}, "has the shapes"),
        ({"levels": np.eye(35), "samples": np.eye(35)}, "too short"),
        ({"levels": np.eye(99), "samples": np.zeros((99, 99))}, "samples never change"),
    ],
)
def test_a_bad_recording_is_named(arrays, message, refusal):
    np.savez("recording.npz", **arrays)
    assert message in refusal("calibrate", "recording.npz")


def test_from_the_mock_instrument_to_its_twin_and_back(command, monkeypatch):
    pytest.importorskip("pyvisa")
    monkeypatch.syspath_prepend(ROOT / "examples")
    import mock_instrument as mock

    bench = ["reservoir.kind=bench", "reservoir.bench=visa_bench:MockBench"]
    command(
        "train", "experiment=cartpole_no_velocity", *bench, "episodes=12", "hydra.run.dir=first"
    )
    command("calibrate", "first", "reservoir.delay_nodes=127.4", "--formats", "svg")
    true = {
        "kappa": mock.KAPPA,
        "phi": mock.PHI,
        "tau_low": mock.TAU_LOW,
        "tau_high": mock.TAU_HIGH,
    }
    assert {n: twin("first/calibration")[n] for n in true} == pytest.approx(true, rel=0.05)

    preset = ["train", "--config-dir", "first/calibration", "experiment=twin", "num_seeds=3"]
    command(*preset, "episodes=40", "hydra.run.dir=twin")
    command(*preset, *bench, "init=twin", "learning=false", "episodes=2", "hydra.run.dir=back")
    assert np.median(rc_rl.load("back").final_return) > 150
