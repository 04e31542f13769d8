"""`device=cuda` from the command line to the results, on a stand-in for a GPU."""

import numpy as np
import pytest
import torch
from stand_in_gpu import CUDA, stand_in_gpu
from support import SMALL_ARGS, preset, step_once, stop_after

import rc_rl
from rc_rl.config.run import CHUNK
from rc_rl.sweep.placement import Placement
from rc_rl.training import machine
from rc_rl.training.population import Population, memory_needed
from rc_rl.training.stepper import computing_on

pytest.importorskip("triton")

GENERAL = "experiment=general steps=330 agent.copies=3 agent.rollout=50 reservoir.nodes=8"
FEW = " ".join([*SMALL_ARGS, "episodes=5"])


@pytest.fixture
def gpu():
    with stand_in_gpu() as own:
        yield own


@pytest.mark.parametrize(
    "words",
    [
        f"{FEW} reservoir.noise=0.01 reservoir.adc_bits=8 reservoir.drift_rate=0.001",
        f"{FEW} agent.learner=least_squares agent.fit_interval=50 reservoir.kind=mackey_glass",
        f"{FEW} env.id=FrozenLake-v1 reservoir.kind=esn",
        f"{GENERAL} env.id=Pendulum-v1 env.max_steps=20",
        "experiment=maze episodes=3",
    ],
)
def test_a_run_on_the_gpu_is_the_run_on_the_cpu(words, command):
    arguments = ["train", *words.split(), "num_seeds=2"]
    command(*arguments, "device=cpu", "hydra.run.dir=cpu")
    with stand_in_gpu() as gpu:
        assert "device cuda (stand-in), backend triton" in command(*arguments, "hydra.run.dir=gpu")
    assert gpu.launches["triton"] > CHUNK
    found, expected = (rc_rl.load(name).returns[:, :3] for name in ("gpu", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_a_run_goes_on_from_the_cpus_checkpoints_and_back(command):
    arguments = ["train", *GENERAL.split(), "steps=600", "num_seeds=2", "device=cpu"]
    command(*arguments, "hydra.run.dir=whole")
    assert stop_after(1, *arguments, "env.processes=2", "hydra.run.dir=run") > 128
    with stand_in_gpu():
        assert stop_after(1, "resume", "run", "device=cuda") > 128
    command("resume", "run")
    found, expected = (rc_rl.load(name).returns[:, :8] for name in ("run", "whole"))
    np.testing.assert_array_equal(found, expected)


def test_the_stand_in_keeps_cudas_rules(gpu):
    there = torch.ones(2, device="cuda")
    for broken, message in (lambda: there + torch.ones(2), "mixes"), (there.numpy, "NumPy"):
        with pytest.raises(AssertionError, match=message):
            broken()
    assert there.sum().item() == 2
    assert gpu.waits.total() == 1


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "probes:Switches-v0"])
def test_the_natural_update_never_waits_and_takes_few_launches(task, agents, gpu):
    config = preset("general", {"env.id": task, "agent.rollout": 50, "reservoir.nodes": 8})
    with computing_on(CUDA), CUDA:
        population = Population([config] * agents, range(agents))
        given = CHUNK, torch.ones(agents, dtype=torch.bool), torch.zeros(agents).double()
        gpu.launches.clear()
        gpu.is_capturing = True
        population.learner.between_chunks(*given)
    assert 0 < gpu.launches.total() <= 600
    assert population.learner.features.shape == (agents, 250, 16, config.features)  # not padded


def test_a_step_of_general_copies_its_features_once(gpu):
    with computing_on(CUDA), CUDA:
        population = Population([preset("general")], [0])
        draws = [stack[0] for stack in population.next_draws()]
        gpu.launches.clear()
        population.step(*draws)
        assert gpu.launches.total() <= 60
        assert gpu.launches["cat"] == 1  # of the inputs
        _, seen = step_once(population)
    assert seen.features is population.feature_rows


def test_the_episodes_history_is_not_charged_to_the_gpu(gpu, monkeypatch):
    memory = {"cuda": 1e9, "cpu": 1e12}
    monkeypatch.setattr(machine, "free_memory", lambda device: memory[device.type])
    short, long = (preset(changes={"episodes": count}) for count in (10, 100_000))
    assert memory_needed([long], CUDA).history > memory_needed([long], CUDA).each
    assert Placement().capacity([long]) == Placement().capacity([short])
    memory["cpu"] = 1e9
    assert Placement().capacity([long]) < Placement().capacity([short]) / 2


def test_a_gpu_that_torch_was_not_built_for_is_named(gpu, refusal, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 0))
    assert "has no code for the stand-in" in refusal("train", *SMALL_ARGS)
    monkeypatch.undo()


def test_a_driver_that_is_too_old_is_named(command, refusal, monkeypatch, tmp_path):
    line = (
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 UTC 2023"
    )
    (tmp_path / "version").write_text(line)
    monkeypatch.setattr(machine, "DRIVER", tmp_path / "version")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    cause = "needs NVIDIA driver 580, and yours is 535"
    assert cause in command("train", *SMALL_ARGS)
    assert cause in refusal("train", *SMALL_ARGS, "device=cuda")
