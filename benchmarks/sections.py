"""The tables of rc_rl on its own, and of its integrator."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np
import torch

import rc_rl
from benchmarks.bench import SEED, SEEDS, Bench, Rows
from benchmarks.peers import by_hand
from benchmarks.throughput import bytes_moved
from benchmarks.timing import best_of_turns, seconds_per_call
from rc_rl.analysis.statistics import median_text, solved_text
from rc_rl.pipeline import Config
from rc_rl.reservoirs.delay.scheme import integrator as integrator_of

KERNELS = ("reservoir", "store", "replay", "readout")
LEARNING = {"agent.pause_at_full_marks": False}
PRESETS = {  # one for each learner: its changes, and the chunks before and during the timing
    "cartpole": (LEARNING, 1, 4),
    "cartpole_no_velocity": ({"agent.target_return": None}, 1, 4),
    "general": ({}, 5, 5),  # the first rollout also pays for its memory's pages
    "maze": ({}, 10, 100),
    "maze_paper": ({}, 10, 100),
}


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
    """Each learner early in its training, with 256 agents and with 2,560."""
    yield ["preset", "µs per step, of 256", "of 2,560", "MB per agent, of 256", "of 2,560"]
    for name, (changes, *chunks) in PRESETS.items():
        found = [bench.training(name, agents, changes, *chunks) for agents in (256, 2560)]
        times = [f"{1e6 / each['rate']:.3g}" for each in found]
        yield [name, *times, *(f"{each['bytes_per_agent'] / 1e6:.3g}" for each in found)]


def settings(bench: Bench) -> Rows:
    """Steps/s of `cartpole` with 16 seeds, without start-up."""
    yield ["setting", "steps/s", "share of the default's"]
    curve, z = bench.scratch / "cosine.npy", np.linspace(-40, 40, 4001)
    np.save(curve, np.column_stack([z, np.cos(z) ** 2]))
    choices: dict[str, dict[str, Any]] = {
        "default": {},
        "noise=0.01": {"reservoir.noise": 0.01},
        "bias=0": {"reservoir.bias": 0},
        "a sampled cos²": {"reservoir.kind": "measured", "reservoir.curve_file": str(curve)},
        "kind=mackey_glass": {"reservoir.kind": "mackey_glass"},
    }
    rate = partial(bench.rate, "cartpole", SEEDS)
    long = LEARNING | {"episodes": 3000}
    rates = best_of_turns([partial(rate, long | changes) for changes in choices.values()])
    for name, own in zip(choices, rates, strict=True):
        yield [name, f"{own:,.0f}", f"{own / rates[0]:.0%}"]


def real_loop(bench: Bench) -> Rows:
    """Steps/s of `general` with 16 seeds and one loop of 256 nodes, without start-up."""
    yield ["reservoir", "points per node", "steps/s", "share of `general`'s"]
    one_loop = {"reservoir.kind": "electro_optic", "reservoir.kappa": 0.9}
    choices: dict[str, dict[str, Any]] = {
        "`general` itself": {},
        "θ/τ_L = 10": one_loop | {"reservoir.tau_low": 5e-9},
        "θ/τ_L = 10, noise=0.005": one_loop | {"reservoir.tau_low": 5e-9, "reservoir.noise": 0.005},
        "θ/τ_L = 31.4, noise=0.005": one_loop
        | {"reservoir.tau_low": 1.59e-9, "reservoir.noise": 0.005},
    }
    rates = best_of_turns(
        [partial(bench.rate, "general", SEEDS, each, 50) for each in choices.values()]
    )
    for (name, changes), own in zip(choices.items(), rates, strict=True):
        points = integrator_of(Config.read(changes).reservoir.settings).points if changes else 1
        yield [name, str(points), f"{own:,.0f}", f"{own / rates[0]:.0%}"]


def startup(bench: Bench) -> Rows:
    """Seconds from starting `rc-rl train` to the end of its first 50 steps."""
    yield ["agents", "cold (compiling)", "warm"]
    for agents in 1, 16, 256, 4096, 16_384:
        if bench.fits(agents, {}):
            cache = tempfile.mkdtemp(dir=bench.scratch)
            times = [
                _seconds_until(bench, "Progress.update", f"num_seeds={agents}", cache=cache)
                for _ in range(4)
            ]
            yield [f"{agents:,}", f"{times[0]:.1f}", f"{np.median(times[1:]):.1f}"]


def _seconds_until(bench: Bench, method: str, *arguments: str, cache: str = "") -> float:
    """From starting `rc-rl train` until it calls a method, named as in `training.schedule`."""
    caches = {"NUMBA_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache} if cache else {}
    code = (
        "import os, torch, rc_rl.cli, rc_rl.training.schedule as schedule\n"
        "done = lambda *_: (torch.cuda.is_initialized() and torch.cuda.synchronize(), "
        f"os._exit(0))\nschedule.{method} = done; rc_rl.cli.main()"
    )
    common = f"device={bench.device}", f"hydra.run.dir={tempfile.mkdtemp(dir=bench.scratch)}"
    command, began = [sys.executable, "-c", code, "train", *common, *arguments], time.perf_counter()
    subprocess.run(command, env=os.environ | caches, capture_output=True, check=True)
    return time.perf_counter() - began


def integrator(bench: Bench) -> Rows:
    """One reservoir of the paper's on one core. Errors are against JiTCDDE at tolerance 1e-9."""
    yield ["integrator", "relative error", "µs per mask period", "rc_rl is faster by"]
    if not importlib.util.find_spec("jitcdde"):
        yield ["JiTCDDE is not installed", "", "", ""]
        return
    reservoir, cpu = rc_rl.ElectroOpticReservoir([0], 4), torch.device("cpu")
    inputs = 2 * torch.rand(20, 1, 4, generator=torch.Generator().manual_seed(0)) - 1
    levels = torch.cat([reservoir.drive(each)[0] for each in inputs]).double().numpy()
    truth, _ = by_hand.jitcdde_states(levels, 1e-9)

    def error(states: np.ndarray) -> float:
        return float(np.linalg.norm(states - truth) / np.linalg.norm(truth))

    own_error = error(torch.cat([reservoir(each)[0] for each in inputs]).numpy())
    own = seconds_per_call(lambda: reservoir(inputs[0]), cpu)
    yield ["rc_rl", f"{own_error:.2%}", f"{own * 1e6:,.0f}", ""]
    for tolerance in 10.0 ** -np.arange(1, 8, 0.5):  # the loosest that is as accurate as ours
        states, seconds = by_hand.jitcdde_states(levels, tolerance)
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
            f"{_seconds_until(bench, 'Batch.start', '-m', *grid):.1f}",
            "",
        ]
