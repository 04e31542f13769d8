"""Everything that `rc-rl doctor` finds out about this machine."""

import io
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rc_rl.errors import Interrupted, UserError
from rc_rl.pipeline import Config
from rc_rl.results import Plan, RunFolder
from rc_rl.sweep import planning
from rc_rl.sweep.compose import PRESETS, Composer
from rc_rl.sweep.jobs import Job
from rc_rl.sweep.overrides import Word, read_word
from rc_rl.sweep.placement import Placement
from rc_rl.training import machine, toolchain
from rc_rl.training.population import Population
from rc_rl.training.schedule import train_batches
from rc_rl.training.selfcheck import checked_launcher
from rc_rl.training.signals import StopRequest
from rc_rl.training.stepper import chunks, computing_on

PACKAGES = ("rc-rl", "torch", "triton", "numba", "numpy", "gymnasium", "hydra-core")
VARIANTS: dict[str, dict[str, Any]] = {
    "noise and ADC": {
        "reservoir.noise": 0.01,
        "reservoir.detection_noise": 0.01,
        "reservoir.adc_bits": 8,
    },
    "echo state network": {"reservoir.kind": "esn", "reservoir.nodes": 100},
    "continuous actions": {
        "env.id": "Pendulum-v1",
        "agent.learner": "natural_actor_critic",
        "reservoir.nodes": 100,
    },
}
TRIAL_CHUNKS = 20  # enough for every preset's first fit or update
SPEED_SECONDS = 2


class Line(NamedTuple):
    name: str
    finding: str
    passed: bool = True


def examine(device_name: str, backend: str) -> Iterator[Line]:
    """The facts of the machine, and then each check as it ends."""
    device = machine.resolve_device(device_name)
    yield from _facts(device, backend)
    if device.type == "cuda":
        line = _attempt("GPU and tools", lambda: str(machine.usable_device(device_name, backend)))
        yield line
        if not line.passed:
            return

    def preset(name: str, changes: dict[str, Any]) -> Config:
        values = {"device": device_name, "backend": backend, **changes}
        return Composer().job([read_word(f"experiment={name}"), Word("", values)]).point

    for name in PRESETS:
        yield _attempt(name, partial(_check_preset, preset(name, {}), device))
    for name, changes in VARIANTS.items():
        yield _attempt(name, partial(_check_preset, preset("cartpole", changes), device))
    yield _attempt("resume", partial(_check_resume, preset("cartpole", {"episodes": 8})))
    learning = preset("cartpole", {"agent.pause_at_full_marks": False, "episodes": 3000})
    yield _attempt("speed", partial(_speed, learning, device))


def _facts(device: torch.device, backend: str) -> Iterator[Line]:
    found = machine.provenance(device, backend)
    yield Line("system", f"{platform.platform()}, Python {found['python']}")
    for package in PACKAGES:
        yield Line(package, machine.version(package))
    memory = machine.free_memory(device) / 1e9
    yield Line("device", f"{device} ({found['hardware']}), {memory:.1f} GB free")
    yield Line("cores", str(machine.cores()))
    yield Line("backend", found["backend"])
    driver = _first_line("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    yield Line("NVIDIA driver", f"{driver}; torch has CUDA {torch.version.cuda or 'off'}")
    if cause := machine.why_the_gpu_is_unseen():
        yield Line("GPU", f"not used. {cause}")
    compiler = _first_line(toolchain.c_compiler() or "gcc", "--version")
    header = "found" if toolchain.python_header().exists() else "not found"
    yield Line("C compiler", f"{compiler}; Python.h {header} (only a GPU needs them)")


def _first_line(*command: str) -> str:
    if shutil.which(command[0]) is None:
        return f"{command[0]} not found"
    return subprocess.run(command, capture_output=True, text=True).stdout.partition("\n")[0]


def _attempt(name: str, check: Callable[[], str | None]) -> Line:
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            finding = check()
    except Exception as error:  # whatever it is, it belongs in the report
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        return Line(name, f"FAILED: {kind}{' '.join(str(error).split())[:400]}", passed=False)
    return Line(name, f"ok: {finding}" if finding else "ok")


def _check_preset(config: Config, device: torch.device) -> str:
    """Training's own checks, and the same bits alone as in a batch."""

    def last_agent(seeds: Sequence[int]) -> list[bytes]:
        with computing_on(device):
            with device:
                population = Population(configs := [config] * len(seeds), seeds)
            population.use_launcher(checked_launcher(configs, seeds, device))
            for _ in islice(chunks(population), TRIAL_CHUNKS):
                pass
        parts = [population.record.recent_returns, *population.policy().values()]
        return [part[-1].cpu().numpy().tobytes() for part in parts]

    if last_agent([7]) != last_agent([1, 2, 3, 7]):
        raise UserError("An agent has other bits alone than in a batch.")
    if config.run.backend == "reference":
        return "same bits in a batch"
    return "kernels, replayed step, same bits in a batch"


class _StopAfterAChunk(StopRequest):
    @contextmanager
    def saving(self) -> Iterator[None]:
        self.signal_number = 1
        yield


def _check_resume(config: Config) -> str:
    policies, cores = [], machine.cores()
    with tempfile.TemporaryDirectory() as scratch:
        for stops in 0, 2:
            run = RunFolder(Path(scratch) / str(stops), Plan([]))
            planning.extend(run.plan, [Job(config, range(2))], Placement())
            for _ in range(stops):
                with suppress(Interrupted):
                    train_batches(run, [0], {"checkpoint_seconds": 0}, _StopAfterAChunk(), cores)
            if failures := train_batches(run, [0], {}, StopRequest(), cores):
                raise UserError(failures[0])
            policies.append(run.batch(0).read_policy())
    whole, resumed = policies
    if not all(np.array_equal(whole[name], resumed[name]) for name in whole):
        raise UserError("A resumed run has other bits than an uninterrupted one.")
    return "same bits after two stops"


def _speed(config: Config, device: torch.device) -> str:
    agents = 512 if device.type == "cuda" else 16
    with computing_on(device):
        with device:
            population = Population([config] * agents, range(agents))
        running = chunks(population)
        for _ in islice(running, 2):  # compiling and recording are not training
            pass
        before, began = int(population.record.steps.sum()), time.perf_counter()
        while time.perf_counter() - began < SPEED_SECONDS:
            next(running)
        steps = int(population.record.steps.sum()) - before
    rate = steps / (time.perf_counter() - began)
    return f"{rate:,.0f} agent-steps/s, {agents} CartPole agents learning at every step"
