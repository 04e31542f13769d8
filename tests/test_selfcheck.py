"""Training refuses a fast path that is wrong, and `rc-rl doctor` says so too."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SMALL, SMALL_ARGS, preset, step_once

import rc_rl
from rc_rl import cli
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher
from rc_rl.kernels.cases import CASES
from rc_rl.sweep.placement import Placement
from rc_rl.training import machine, shortcuts, toolchain
from rc_rl.training.population import Population
from rc_rl.training.selfcheck import ProvingLauncher

RUN = ["train", *SMALL_ARGS, "reservoir.adc_bits=8", "hydra.run.dir=run"]
OUTPUT = {  # an argument that each kernel writes
    "random": 2,
    "episode": 4,
    "reservoir": 17,
    "equation": 15,
    "detector": 0,
    "store": 0,
    "replay": 10,
    "readout": 2,
    "explore": 4,
    "record": 5,
    "project": 2,
    "accumulate": 2,
    "gram": 2,
    "substitute": 1,
    "scan": 0,
    "echo": 0,
    "traces": 0,
}
USERS = {  # of the kernels that the default does not use
    ("project", "accumulate"): [*RUN, "agent.learner=least_squares", "agent.fit_interval=50"],
    ("gram", "substitute", "scan", "echo"): [
        *RUN,
        "experiment=general",
        "agent.rollout=50",
        "agent.learn_mask=true",
        "steps=2000",
    ],
    ("equation",): [*RUN, "reservoir.kind=laser", "reservoir.substeps=8"],
    ("traces",): ["train", "experiment=maze", RUN[-1]],
}


def spoil(monkeypatch, operation, device):
    """Make a kernel wrong by 1%, or by one if it writes whole numbers."""
    file = "cuda" if device == "cuda" else "cpu"
    module = importlib.import_module(f"rc_rl.kernels.{operation}.{file}")
    run = module.run

    def wrong(*arguments):
        run(*arguments)
        output = arguments[OUTPUT[operation]]
        output.mul_(1.01) if output.is_floating_point() else output.bitwise_xor_(1)

    monkeypatch.setattr(module, "run", wrong)


@pytest.mark.parametrize("operation", CASES)
def test_a_broken_kernel_is_refused(operation, device, refusal, monkeypatch):
    spoil(monkeypatch, operation, device)
    words = next((words for kernels, words in USERS.items() if operation in kernels), RUN)
    message = refusal(*words, f"device={device}")
    assert f"kernel `{operation}` disagrees" in message
    assert "rc-rl doctor" in message
    assert not rc_rl.load("run").played.any()


def test_a_broken_tape_is_refused(refusal, monkeypatch):
    monkeypatch.setitem(shortcuts.ARITHMETIC, "sub", np.add)
    assert "replayed step differs from the eager one" in refusal(*RUN, "device=cpu")


@pytest.mark.gpu
def test_a_broken_graph_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: None)
    assert "replayed step differs from the eager one" in refusal(*RUN, "device=cuda")


@pytest.mark.parametrize(
    "changes",
    [
        {"reservoir.nodes": 37, "reservoir.adc_bits": 8, "agent.batch_size": 3},
        {"reservoir.nodes": 5, "reservoir.delay_nodes": 90, "env.id": "Acrobot-v1"},
    ],
)
def test_sound_kernels_pass_their_cases(fast, changes):
    backend, device = fast
    with device:
        population = Population([preset(changes=changes | {"agent.batch_size": 3})], [0])
    population.use_launcher(launcher := ProvingLauncher(backend))
    step_once(population)
    assert {name for name, *_ in launcher.proven} >= set(CASES).difference(["detector"], *USERS)


@pytest.mark.parametrize("experiment", ["cartpole", "cartpole_no_velocity", "maze", "maze_paper"])
def test_the_reference_backend_uses_no_compiled_kernel(experiment, device, monkeypatch):
    backends, launch = set(), Launcher.run

    def noting(launcher, *arguments):
        backends.add(launcher.backend)
        launch(launcher, *arguments)

    monkeypatch.setattr(Launcher, "run", noting)
    small = {} if "maze" in experiment else SMALL | {"reservoir.adc_bits": 8}
    rc_rl.train(experiment, backend="reference", device=device, **small | {"episodes": 1})
    assert backends == {"reference"}


@pytest.mark.parametrize(("missing", "named"), [("gcc", "C compiler gcc"), ("header", "Python.h")])
def test_a_missing_tool_of_tritons_is_named(missing, named, refusal, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "resolve_device", lambda name: torch.device("cuda", 0))
    monkeypatch.delenv("CC", raising=False)
    if missing == "gcc":
        monkeypatch.setenv("PATH", str(tmp_path))
    else:
        monkeypatch.setattr(toolchain.sysconfig, "get_path", lambda *names: str(tmp_path))
    assert named in refusal(*RUN)
    assert not Path("run").exists()


def test_the_doctor_passes_a_sound_machine(command, device):
    printed = command("doctor", f"device={device}")
    assert torch.__version__ in printed
    for name in "NVIDIA driver", "C compiler", "maze_paper", "resume", "agent-steps/s":
        assert name in printed
    assert printed.endswith("Every check passed.\n")


def test_the_doctor_names_what_is_broken(capsys, monkeypatch):
    spoil(monkeypatch, "episode", "cpu")
    monkeypatch.setattr("rc_rl.doctor._speed", lambda *arguments: "")
    assert cli.run(["doctor", "device=cpu"]) == 1
    printed = capsys.readouterr()
    assert "FAILED: The numba kernel `episode` disagrees" in printed.out
    assert "These checks failed: acrobot, cartpole" in printed.err


def test_each_gpu_is_measured_in_a_child(monkeypatch, tmp_path):
    """The child finds a stand-in for torch, with three GPUs of which the second is busy."""
    pytest.importorskip("submitit")
    (tmp_path / "torch").mkdir()
    cuda = tmp_path / "torch/cuda.py"
    cuda.write_text(
        "device_count = lambda: 3\nmem_get_info = lambda gpu: ((9000, 3000, 4000)[gpu], 9000)"
    )
    (tmp_path / "torch/__init__.py").touch()
    monkeypatch.setattr(machine, "usable_device", lambda *names: torch.device("cuda", 0))
    budgets = [Placement(workers).room(preset())[1] for workers in (2, 4, 5)]
    assert budgets == [0.8 * 3000, 0.8 * 3000, 0.8 * 1500]
    cuda.write_text("raise RuntimeError('the device is busy')")
    with pytest.raises(UserError, match="the device is busy"):
        Placement(2).room(preset())
