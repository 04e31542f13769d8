"""The benchmark's tables. Each function yields a heading row, and then its rows."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rc_rl
from benchmarks import peers
from benchmarks.throughput import bytes_moved
from benchmarks.timing import command_seconds, copy_bandwidth, in_child, seconds_per_call
from rc_rl.analysis.statistics import median_text, solved_text
from rc_rl.envs import Criterion
from rc_rl.pipeline import Config
from rc_rl.results.measures import solved_at
from rc_rl.training.machine import cores, free_memory
from rc_rl.training.population import bytes_per_agent

Rows = Iterator[list[str]]
KERNELS = ("reservoir", "store", "replay", "readout")
SEED = 10_000


@dataclass
class Bench:
    device: torch.device
    scratch: Path

    @cached_property
    def bandwidth(self) -> float:
        return copy_bandwidth(self.device)

    def measure(
        self, agents: int, changes: dict[str, Any] | None = None
    ) -> dict[str, float] | None:
        """None if the population does not fit."""
        changes = {
            "device": str(self.device),
            "episodes": 3000 if agents < 256 else 500,
            **(changes or {}),
        }
        if agents * bytes_per_agent(Config.read(changes)) > 0.8 * free_memory(self.device):
            return None
        return in_child("benchmarks.throughput", "measure", agents, changes)[0]

    def train(self, *arguments: str) -> tuple[rc_rl.Results, float]:
        """One whole `rc-rl train` process, and its seconds."""
        folder = tempfile.mkdtemp(dir=self.scratch)
        common = f"device={self.device}", f"seed={SEED}", f"hydra.run.dir={folder}"
        seconds = command_seconds("train", *common, *arguments)
        return rc_rl.load(folder), seconds


def throughput(bench: Bench) -> Rows:
    """Agent-steps/s, and in brackets the share of the floor that the copy bandwidth sets."""
    yield ["agents", *KERNELS, "training", "peak memory"]
    for storage, sizes in ("float16", (1, 16, 256, 4096, 16_384)), ("float32", (256,)):
        changes = {"agent.memory_dtype": storage}
        moved = bytes_moved(Config.read(changes))
        moved["training"] = sum(moved.values())
        floors = [f"{bench.bandwidth / size:,.0f} ({size / 1e3:.1f} kB)" for size in moved.values()]
        yield [f"floor, {storage}", *floors, ""]
        for agents in sizes:
            if found := bench.measure(agents, changes):
                rates = [
                    f"{found[k]:,.0f} ({found[k] * size / bench.bandwidth:.0%})"
                    for k, size in moved.items()
                ]
                yield [f"{agents:,}", *rates, f"{found['peak_bytes'] / 1e9:.2f} GB"]
            else:
                yield [f"{agents:,}", "does not fit", "", "", "", "", ""]


def scaling(bench: Bench) -> Rows:
    """Ten times the agents, and ten times the nodes."""
    yield ["agents", "nodes", "µs per agent-step", "MB per agent", "over its replay ring"]
    for agents, nodes in (256, 600), (2560, 600), (256, 6000):
        if found := bench.measure(agents, {"reservoir.nodes": nodes}):
            each, excess = (
                found["bytes_per_agent"],
                found["bytes_per_agent"] / found["ring_bytes"] - 1,
            )
            yield [
                f"{agents:,}",
                f"{nodes:,}",
                f"{1e6 / found['training']:.3g}",
                f"{each / 1e6:.2f}",
                f"{excess:+.1%}",
            ]


def startup(bench: Bench) -> Rows:
    """Seconds from starting `rc-rl train` to the end of its first 50 steps."""
    yield ["agents", "cold (compiling)", "warm"]
    for agents in 1, 16, 256, 4096, 16_384:
        if agents * bytes_per_agent(Config.read({})) < 0.8 * free_memory(bench.device):
            cache = tempfile.mkdtemp(dir=bench.scratch)
            times = [
                _seconds_until(bench, "Progress.update", f"num_seeds={agents}", cache=cache)
                for _ in range(4)
            ]
            yield [f"{agents:,}", f"{times[0]:.1f}", f"{np.median(times[1:]):.1f}"]


def _seconds_until(bench: Bench, method: str, *arguments: str, cache: str = "") -> float:
    """From starting `rc-rl train` until it calls a method, named as in `training.batch`."""
    caches = {"NUMBA_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache} if cache else {}
    code = (
        "import os, torch, rc_rl.cli, rc_rl.training.batch as batch\n"
        "done = lambda *_: (torch.cuda.is_initialized() and torch.cuda.synchronize(), "
        f"os._exit(0))\nbatch.{method} = done; rc_rl.cli.main()"
    )
    common = f"device={bench.device}", f"hydra.run.dir={tempfile.mkdtemp(dir=bench.scratch)}"
    command, began = [sys.executable, "-c", code, "train", *common, *arguments], time.perf_counter()
    subprocess.run(command, env=os.environ | caches, capture_output=True, check=True)
    return time.perf_counter() - began


def against_peers(bench: Bench) -> Rows:
    """CartPole with 200-step episodes, with no pause. Solved is 100 full episodes in a row."""
    yield ["trainer", "steps/s", "rc_rl is faster by", "seconds", "solved", "median solved_at"]
    agents = 1024 if bench.device.type == "cuda" else 32
    bench.train("episodes=1")  # warm the kernel cache
    results, seconds = bench.train(f"num_seeds={agents}", "agent.pause_at_full_marks=false")
    ours = results.lengths.sum() / seconds

    def row(name: str, rate: float, seconds: float = 0, at: np.ndarray | None = None) -> list[str]:
        outcome = (
            ["", "", ""] if at is None else [f"{seconds:.1f}", solved_text(at), median_text(at)]
        )
        return [name, f"{rate:,.0f}", f"{ours / rate:.1f}×", *outcome]

    yield row(
        f"rc_rl, {agents} agents × 300 episodes, whole process", ours, seconds, results.solved_at
    )
    if found := bench.measure(agents, {"backend": "reference"}):
        yield row(f"plain-torch reference, {agents} agents, steps only", found["training"])
    yield row(
        "NumPy loop, one agent, steps only", in_child("benchmarks.peers", "numpy_loop", 5000)[0]
    )
    if importlib.util.find_spec("stable_baselines3"):
        peer = partial(in_child, "benchmarks.peers", "stable_baselines", 50_000)
        with ThreadPoolExecutor(cores()) as pool:
            records, times = zip(*pool.map(peer, range(cores())), strict=True)
        at = [solved_at(np.array([each]), np.array([each]), Criterion(200)) for each in records]
        yield row(
            "Stable-Baselines3 DQN, a process per core, whole process",
            50_000 * cores() / max(times),
            max(times),
            np.concatenate(at),
        )
    else:
        yield ["Stable-Baselines3 is not installed", "", "", "", "", ""]


def integrator(bench: Bench) -> Rows:
    """One reservoir of the paper's on one core. Errors are against JiTCDDE at tolerance 1e-9."""
    yield ["integrator", "relative error", "µs per mask period", "rc_rl is faster by"]
    if not importlib.util.find_spec("jitcdde"):
        yield ["JiTCDDE is not installed", "", "", ""]
        return
    reservoir, cpu = rc_rl.ElectroOpticReservoir([0], 4), torch.device("cpu")
    inputs = 2 * torch.rand(20, 1, 4, generator=torch.Generator().manual_seed(0)) - 1
    levels = torch.cat([reservoir.drive(each)[0] for each in inputs]).double().numpy()
    truth, _ = peers.jitcdde_states(levels, 1e-9)

    def error(states: np.ndarray) -> float:
        return float(np.linalg.norm(states - truth) / np.linalg.norm(truth))

    own_error = error(torch.cat([reservoir(each)[0] for each in inputs]).numpy())
    own = seconds_per_call(lambda: reservoir(inputs[0]), cpu)
    yield ["rc_rl", f"{own_error:.2%}", f"{own * 1e6:,.0f}", ""]
    for tolerance in 10.0 ** -np.arange(1, 8, 0.5):  # the loosest that is as accurate as ours
        states, seconds = peers.jitcdde_states(levels, tolerance)
        if error(states) <= own_error:
            each = seconds / len(inputs)
            yield [
                f"JiTCDDE, tolerance {tolerance:.0e}",
                f"{error(states):.2%}",
                f"{each * 1e6:,.0f}",
                f"{each / own:,.0f}×",
            ]
            return


def solve_rates(bench: Bench) -> Rows:
    """`cartpole`, 256 seeds × 150 episodes, by device and storage type."""
    yield ["device", "storage", "solved [95%]", "median solved_at"]
    for device in dict.fromkeys([bench.device.type, "cpu"]):
        for storage in "float16", "float32":
            results, _ = bench.train(
                "num_seeds=256", "episodes=150", f"device={device}", f"agent.memory_dtype={storage}"
            )
            yield [device, storage, solved_text(results.solved_at), median_text(results.solved_at)]


def sweeps(bench: Bench) -> Rows:
    """A multirun against the same agents as one job, 30 episodes each."""
    yield ["command", "seconds", "same bits"]
    one, seconds = bench.train("num_seeds=512", "episodes=30")
    yield ["num_seeds=512", f"{seconds:.1f}", ""]
    many, slower = bench.train("-m", f"seed=range({SEED},{SEED + 512})", "episodes=30")
    weights = (each.policy(np.arange(512))["weights"] for each in (one, many))
    same = np.array_equal(one.returns, many.returns) and np.array_equal(*weights)
    yield ["-m, 512 jobs", f"{slower:.1f} ({slower / seconds:.2f}×)", "yes" if same else "NO"]
    for grid in (
        ["seed=range(0,10000)"],
        ["reservoir.kappa=range(0,0.9,0.009)", "reservoir.mu=range(1,101)"],
    ):
        yield [
            f"planning -m {' '.join(grid)}",
            f"{_seconds_until(bench, 'Population.__init__', '-m', *grid):.1f}",
            "",
        ]
