"""rc_rl beside its peers, each run as its authors would for 16 seeds on these cores."""

import importlib.util
import json
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.bench import SEED, SEEDS, Bench, Rows
from benchmarks.peers import EPISODES, LEARNED
from benchmarks.timing import best_of_turns, in_child, on_every_core, seconds_per_call
from rc_rl.agents.natural.settings import NaturalSettings
from rc_rl.analysis.evaluate import evaluate
from rc_rl.config.run import CHUNK
from rc_rl.reservoirs import EchoStateNetwork
from rc_rl.training.machine import cores

HIDDEN = "env.hide=[velocity,angular_velocity]"
BUDGETS = [50_000, 75_000, 100_000, 150_000, 250_000, 500_000, 1_000_000]
SLOW_SEEDS = 4  # of a peer whose 16 would take too long; its time is scaled up
WAYS = {"one `vmap`": False, "a `vmap` per core": True}
GYMNASIUM_CHUNKS = {"LunarLander-v3": 15, "Acrobot-v1": 20, "Taxi-v4": 20, "CartPole-v1": 60}


def on_each_core(work: Callable[[int], Any]) -> list[Any]:
    """`work(n)` starts a process, which inherits the one core that its thread is bound to."""
    allowed = sorted(os.sched_getaffinity(0))[: cores()]

    def bound(number: int) -> Any:
        os.sched_setaffinity(0, [allowed[number]])
        return work(number)

    with ThreadPoolExecutor(len(allowed)) as pool:
        return list(pool.map(bound, range(len(allowed))))


def _rejax(bench: Bench, name: str, steps: int, hidden: bool, per_core: bool) -> dict[str, Any]:
    """Its steps/s once compiled, its seconds before that and in training, and its evaluations."""

    def run(first: int, seeds: int) -> dict[str, Any]:
        script = Path(__file__).parent / "peers/rejax_runs.py"
        words = [bench.rejax, script, name, steps, first, seeds, *(["hidden"] if hidden else [])]
        began = time.time()
        printed = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True)
        found = json.loads(printed.stdout.splitlines()[-1])
        return found | {"start_up": found["compiled_at"] - began}

    share = max(SEEDS // cores(), 1)
    parts = on_each_core(lambda n: run(SEED + n * share, share)) if per_core else [run(SEED, SEEDS)]
    seconds = max(part["seconds"] for part in parts)
    return {
        "rate": sum(part["steps"] for part in parts) / seconds,
        "start_up": max(part["start_up"] for part in parts),
        "seconds": seconds,
        "returns": np.concatenate([part["returns"] for part in parts]),
    }


def speed(bench: Bench) -> Rows:
    """Steps/s with 16 seeds on CartPole, learning at every step. Peers' start-up is left out."""
    yield ["trainer", "steps/s", "rc_rl is faster by"]
    bench.train("experiment=general", "steps=5000")  # so that the kernels are compiled

    def general() -> float:
        results, seconds = bench.train("experiment=general", f"num_seeds={SEEDS}")
        return SEEDS * results.points[0].budget / seconds

    ours, *theirs = best_of_turns([general, *_rejax_rates(bench, "ppo", 200_000)])
    yield ["rc_rl `general`, whole process", f"{ours:,.0f}", ""]
    yield from _rejax_rows("PPO", ours, theirs)

    cartpole = partial(bench.rate, "cartpole", SEEDS, {"agent.pause_at_full_marks": False})
    default, *theirs = best_of_turns([cartpole, *_rejax_rates(bench, "dqn_64", 20_000)])
    yield ["rc_rl `cartpole`, without start-up", f"{default:,.0f}", ""]
    yield from _rejax_rows("DQN, 64 samples a step", default, theirs)
    others = {
        "Our plain-torch reference": bench.rate("cartpole", SEEDS, {"backend": "reference"}, 2),
        "A NumPy loop per core": sum(
            on_each_core(lambda _: in_child("benchmarks.peers.by_hand", "numpy_loop", 5000)[0])
        ),
    }
    for name, rate in others.items():
        yield [name, f"{rate:,.0f}", f"{default / rate:.1f}×"]


def _rejax_rates(bench: Bench, name: str, steps: int) -> list[Callable[[], float]]:
    """What measures it in each of the `WAYS`, if it is installed."""

    def rate(per_core: bool) -> float:
        return _rejax(bench, name, steps, False, per_core)["rate"]

    return [partial(rate, per_core) for per_core in WAYS.values() if bench.rejax]


def _rejax_rows(title: str, ours: float, rates: list[float]) -> Rows:
    for way, rate in zip(WAYS, rates, strict=False):
        yield [f"Rejax {title}, {way}", f"{rate:,.0f}", f"{ours / rate:.1f}×"]


def learning(bench: Bench) -> Rows:
    """Seconds until each of 16 seeds has scored 475 on CartPole-v1 in greedy play."""
    yield ["task", "trainer", "seconds", "rc_rl is sooner by", "learned", "steps/s"]
    for hidden, task in (False, "CartPole-v1"), (True, "velocities hidden"):
        for steps in BUDGETS:  # its schedules follow its budget, so each is a run of its own
            words = ["experiment=general", f"num_seeds={SEEDS}", f"steps={steps}"]
            results, ours = bench.train(*words, *([HIDDEN] if hidden else []))
            learned = evaluate(results, {"episodes": EPISODES}).returns.mean(1) >= LEARNED
            if learned.all():
                break
        found = [(f"rc_rl `general`, {steps:,} steps", ours, learned, SEEDS * steps / ours)]
        for name in (["ppo"] if hidden else ["ppo", "dqn"]) if bench.rejax else ():
            found.append(_rejax_learning(bench, name, hidden))
        if importlib.util.find_spec("sb3_contrib"):
            slow = "RecurrentPPO" if hidden else "DQN"
            found += [] if hidden else [_stable_baselines("PPO", hidden, SEEDS)]
            found.append(_stable_baselines(slow, hidden, max(SLOW_SEEDS, cores())))
        for trainer, seconds, learned, rate in found:
            over = "" if learned.all() else "over "
            texts = f"{over}{seconds:,.0f}", f"{over}{seconds / ours:.1f}×"
            yield [task, trainer, *texts, f"{learned.sum()}/{len(learned)}", f"{rate:,.0f}"]


def _rejax_learning(bench: Bench, name: str, hidden: bool) -> tuple[str, float, np.ndarray, float]:
    run = _rejax(bench, name, 100_000, hidden, per_core=True)
    reached = np.maximum.accumulate(run["returns"] >= LEARNED, axis=1)
    share = min((~reached.all(0)).sum() + 1, reached.shape[1]) / reached.shape[1]
    seconds = run["start_up"] + share * run["seconds"]
    return f"Rejax {name.upper()}, a `vmap` per core", seconds, reached[:, -1], run["rate"]


def _stable_baselines(name: str, hidden: bool, seeds: int) -> tuple[str, float, np.ndarray, float]:
    train = partial(in_child, "benchmarks.peers.stable_baselines", "train", name, hidden)
    parts = on_each_core(lambda n: train(list(range(SEED + n, SEED + seeds, cores())))[0])
    steps, seconds, learned = (
        np.array([each[key] for part in parts for each in part])
        for key in ("steps", "seconds", "learned")
    )
    title = f"Stable-Baselines3 {name}" + (f", scaled from {seeds} seeds" if seeds < SEEDS else "")
    return title, seconds.mean() * SEEDS / cores(), learned, cores() * steps.sum() / seconds.sum()


def gymnasium_tasks(bench: Bench) -> Rows:
    """`general` with 16 seeds, without start-up, beside the bare environments on every core."""
    yield ["task", "bare steps/s", "rc_rl's", "share"]
    for name, chunks in GYMNASIUM_CHUNKS.items():
        training = partial(bench.rate, "general", SEEDS, {"env.id": name, "env.use_twin": False})
        bare, ours = best_of_turns([partial(_bare, name, chunks), partial(training, chunks)])
        yield [name, f"{bare:,.0f}", f"{ours:,.0f}", f"{ours / bare:.0%}"]


def _bare(name: str, chunks: int) -> float:
    """As many environments, and as many steps of each, as `general` has."""
    copies = SEEDS * NaturalSettings.copies // cores()
    arguments = "benchmarks.peers.bare", "environments", name, copies, copies * chunks * CHUNK
    return sum(on_each_core(lambda _: in_child(*arguments)[0]))


def _network_rate(nodes: int, seeds: Sequence[int]) -> float:
    network, inputs = EchoStateNetwork(seeds, 4, nodes=nodes), torch.rand(len(seeds), 200, 4)
    return len(seeds) * 200 / seconds_per_call(partial(network.run, inputs), torch.device("cpu"))


def echo_state_network(bench: Bench) -> Rows:
    """Reservoir steps/s of 16 seeds with no learner, and a process per core."""
    yield ["nodes", "ReservoirPy", "rc_rl", "rc_rl is faster by"]
    for nodes in (128, 256, 600) if importlib.util.find_spec("reservoirpy") else ():
        run = partial(
            in_child, "benchmarks.peers.bare", "reservoirpy", nodes, SEEDS // cores(), 2000
        )
        theirs = sum(on_each_core(lambda _, run=run: run()[0]))
        ours = sum(on_every_core(partial(_network_rate, nodes), range(SEEDS), torch.device("cpu")))
        yield [str(nodes), f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.1f}×"]
