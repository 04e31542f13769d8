"""The laser's integrator beside its peers."""

import importlib.util
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.bench import Bench, Rows
from benchmarks.peers import lasers
from benchmarks.timing import best_of_turns, on_every_core
from rc_rl import LaserReservoir
from rc_rl.reservoirs.laser import Laser
from rc_rl.training.machine import cores
from rc_rl.training.stepper import CPU, computing_on

SEEDS, PERIODS, TIMED_PERIODS = range(16), 20, 1000


def laser(bench: Bench) -> Rows:
    """Sixteen lasers on all cores. Each peer has its cheapest setting of equal accuracy."""
    yield ["integrator", "relative error", "µs per period of all 16", "rc_rl is faster by"]
    inputs = torch.rand(len(SEEDS), TIMED_PERIODS, 1, generator=torch.Generator().manual_seed(0))
    first, c = LaserReservoir(SEEDS, 1), lasers.constants(Laser())
    levels = torch.cat([first.drive(each) for each in inputs.unbind(1)], 1).double().numpy()
    short = levels[0, : PERIODS * first.nodes]
    truth = lasers.scalar_states(c, short, 256, False)

    def error(states: np.ndarray) -> float:
        return float(np.linalg.norm(states - truth) / np.linalg.norm(truth))

    def ours(seeds: range) -> float:
        with computing_on():
            reservoir = LaserReservoir(seeds, 1)
            return _seconds(partial(reservoir.run, inputs[seeds.start : seeds.stop]))

    def scalar(steps: int, is_heun: bool, seeds: range) -> float:
        return _seconds(lambda: [lasers.scalar_states(c, levels[b], steps, is_heun) for b in seeds])

    found = {
        f"rc_rl, {first.substeps[0]} steps per node": first.run(inputs[:, :PERIODS])[0]
        .ravel()
        .numpy()
    }
    own_error, timers = error(*found.values()), [ours]
    for name, is_heun in ("Runge–Kutta", False), ("Heun", True):
        tries = ((n, lasers.scalar_states(c, short, n, is_heun)) for n in range(4, 200))
        steps, states = next(each for each in tries if error(each[1]) <= 1.01 * own_error)
        found[f"A scalar Numba loop, {name}, {steps} steps"] = states
        timers.append(partial(scalar, steps, is_heun))
    rates = best_of_turns([partial(_periods_per_second, each) for each in timers])
    for tolerance in 10.0 ** -np.arange(2, 9, 0.5) if importlib.util.find_spec("jitcdde") else ():
        states, seconds = lasers.jitcdde_states(c, short, tolerance)
        if error(states) <= own_error:
            found[f"JiTCDDE, tolerance {tolerance:.0e}"] = states
            rates.append(PERIODS / seconds * min(cores(), len(SEEDS)) / len(SEEDS))
            break
    for (name, states), rate in zip(found.items(), rates, strict=True):
        yield [name, f"{error(states):.3%}", f"{1e6 / rate:,.0f}", f"{rates[0] / rate:.1f}×"]


def _periods_per_second(timer: Callable[[range], float]) -> float:
    return TIMED_PERIODS / max(on_every_core(timer, SEEDS, CPU))


def _seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began
