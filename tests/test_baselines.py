"""The reservoirs besides the single loop, each against its equation in NumPy."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import SMALL, SMALL_ARGS, read_csv, step_once

import rc_rl
from rc_rl import ElectroOpticReservoir
from rc_rl.analysis.evaluate import trained_agents
from rc_rl.reservoirs import EchoStateNetwork, FrameStack
from rc_rl.reservoirs.loops import ParallelLoops, SeriesLoops

INPUTS = np.random.default_rng(0).uniform(-1, 1, (6, 1, 2)).astype(np.float32)


def test_the_echo_state_network_follows_its_equation():
    settings = {"spectral_radius": 0.8, "leak": 0.3, "input_gain": 0.7, "input_bias": 2}
    network = EchoStateNetwork([4], 2, nodes=30, **settings)
    recurrent, mask, x = network.recurrent[0].numpy(), network.mask[0].numpy(), np.zeros(30)
    assert np.abs(np.linalg.eigvals(recurrent)).max() == pytest.approx(0.8, rel=1e-5)
    for inputs in INPUTS:
        x = 0.7 * x + 0.3 * np.tanh(recurrent @ x + 0.7 * mask @ [*inputs[0], 2])
        np.testing.assert_allclose(network(inputs)[0], x, atol=1e-6)


def test_the_frame_stack_holds_the_latest_inputs():
    stack = FrameStack([0, 0], 2, nodes=7, frames=[None, 2], fade=0.5, frame_gain=4)
    states = [stack(inputs.repeat(2, 0)) for inputs in INPUTS][-1]
    expected = (INPUTS[::-1, 0] * 4 * 0.5 ** np.arange(6)[:, None]).ravel()[:7]
    np.testing.assert_allclose(states, [expected, [*expected[:4], 0, 0, 0]])


@pytest.mark.parametrize("kind", [EchoStateNetwork, FrameStack])
def test_reset_and_washout_come_before_an_episode(kind):
    yes, inputs = torch.tensor([True]), torch.tensor(INPUTS[0])
    used, fresh = kind([0], 2, nodes=20, reset=True, washout=3), kind([0], 2, nodes=20)
    used.step(-inputs, yes, continuing=yes)
    assert torch.equal(
        used.step(inputs, yes, continuing=~yes), [fresh(inputs) for _ in range(4)][-1]
    )
    assert torch.equal(used.step(inputs, yes, continuing=yes), fresh(inputs))


@pytest.mark.parametrize("kind", [ParallelLoops, SeriesLoops])
def test_joined_loops_are_single_loops_wired_together(kind):
    joined = kind([3], 2, loops=["a", "b"], nodes=8, a={"kappa": 0.2}, b={"nodes": 5})
    singles = []
    for name, settings in {"a": {"nodes": 8, "kappa": 0.2}, "b": {"nodes": 5}}.items():
        mask = joined.policy()[f"{name}.mask"][0]
        np.save(f"{name}.npy", mask)
        singles.append(
            ElectroOpticReservoir([0], len(mask.T) - 1, mask_file=f"{name}.npy", **settings)
        )
    for inputs in INPUTS:
        first = singles[0](inputs)
        second = singles[1](inputs if kind is ParallelLoops else first)  # √(8/8) is 1
        torch.testing.assert_close(joined(inputs), torch.cat([first, second], 1), atol=2e-3, rtol=0)


def test_equal_loops_get_different_masks():
    first, second = ParallelLoops([3], 2).policy().values()
    assert abs(np.corrcoef(first.flatten(), second.flatten())[0, 1]) < 0.1


def test_each_loop_is_swept_drifted_and_exported_on_its_own(command):
    words = ["reservoir.kind=parallel", "reservoir.kappa=0.3", "reservoir.second.kappa=0,0.6"]
    command("train", "-m", *SMALL_ARGS, *words, "hydra.sweep.dir=run")
    results = rc_rl.load("run")
    assert len(results.run.plan.batches) == 1
    assert [point.name for point in results.points] == ["second.kappa=0", "second.kappa=0.6"]
    assert results["reservoir.first.kappa"].tolist() == [0.3, 0.3]
    command("evaluate", "run", "episodes=1", "env.max_steps=5", "reservoir.first.phi=0")
    with trained_agents(
        results, [0], {"reservoir.beta": 0.5, "reservoir.first.beta": 0}
    ) as drifted:
        states = step_once(drifted)[1].features[0].view(2, 24)
        assert states.any(1).tolist() == [False, True]
        assert drifted.reservoir.members["second"].adc_range == 0.5  # which follows β
    command("export", "run", "--row", 1)
    agent = np.load("run/export/agent.npz")
    assert (agent["first.kappa"], agent["second.kappa"]) == (0.3, 0.6)
    assert agent["weights"].shape == (2, 48)
    assert len(read_csv("run/export/second.waveform.csv")) == 24 * len(agent["actions"])


def test_a_setting_applies_to_the_kinds_that_use_it(command):
    sweep = {"reservoir.kind": ["electro_optic", "esn"], "reservoir.kappa": [0, 0.5]}
    results = rc_rl.train(folder="run", sweep=sweep, reservoir={"leak": 0.5}, **SMALL)
    assert results["reservoir.kappa"].tolist() == [0, 0.5, None]
    assert results["reservoir.leak"].tolist() == [None, None, 0.5]
    assert [row["reservoir.kappa"] for row in read_csv("run/summary.csv")] == ["0.0", "0.5", ""]
    assert list(results.to_pandas()) == list(read_csv("run/summary.csv")[0])
    command("report", "run")
    spared = command("evaluate", "run", "episodes=1", "env.max_steps=5", "reservoir.noise=0.1")
    assert "no effect on 1 of the points, such as kind=esn" in spared


def test_a_setting_of_all_the_loops_is_one_axis_of_the_report(command):
    sweep = {"reservoir.kappa": [0, 0.5]}
    rc_rl.train(folder="run", sweep=sweep, reservoir={"kind": "parallel"}, **SMALL)
    command("report", "run")
    assert Path("run/report/sweep.png").exists()
