"""The kernels and the whole step of one population, with full replay memories."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import torch

from benchmarks.timing import seconds_per_call
from rc_rl.config import Config, assign
from rc_rl.config.schema import CHUNK
from rc_rl.envs import TimeStep
from rc_rl.training.machine import resolve_device
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks, computing_on

INPUTS, ACTIONS = 4, 2


def bytes_moved(config: Config) -> dict[str, int]:
    """The least that each kernel must read and write in one agent-step."""
    nodes, stored = config.reservoir.nodes, getattr(torch, config.agent.memory_dtype).itemsize
    return {
        "reservoir": 4 * nodes * (INPUTS + 1 + 3),  # the mask, the history in and out, and x
        "store": nodes * (4 + stored),
        "replay": config.agent.batch_size * (2 * nodes * stored + 16) + 2 * 4 * ACTIONS * nodes,
        "readout": 4 * nodes * (ACTIONS + 1),
    }


def fill_memory(population: Population) -> None:
    """Repeat the first chunk's real node states round the ring, as 2,000 steps would leave it."""
    memory = population.agent.memory
    ring = memory.features.shape[1]
    for start in range(CHUNK, ring, CHUNK):
        memory.features[:, start : start + CHUNK] = memory.features[:, : min(CHUNK, ring - start)]
    rows = torch.arange(ring, device=memory.total.device).float()
    entries = [rows, rows % ACTIONS, torch.ones_like(rows), 0.9 * (rows % CHUNK < CHUNK - 1)]
    memory.transitions.copy_(torch.stack(entries, 1))
    memory.written.fill_(ring)
    memory.oldest.fill_(0)
    memory.total.fill_(ring - 1)


def measure(agents: int, changes: dict[str, Any]) -> dict[str, float]:
    """Agent-steps per second of each kernel and of training, and memory. Wants a new process."""
    config = assign(Config(), changes)
    device = resolve_device(config.device)
    with computing_on(device, agents):
        next(chunks(_build(config, 1, device)))  # compiling is not an agent's memory
        before = psutil.Process().memory_info().rss
        population = _build(config, agents, device)
        running = chunks(population)
        next(running)
        fill_memory(population)

        per_chunk = seconds_per_call(lambda: next(running), device, budget=3)
        assert population.episode.max() < config.episodes, "an agent finished while being timed"
        real = float(population.agent_steps.sum() / population.steps)  # resets are not steps
        figures = {"training": real * CHUNK / per_chunk}
        if config.backend != "reference":
            for name, call in _kernels(population).items():
                figures[name] = agents / _kernel_seconds(call, device)

    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak too
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    if device.type == "cuda":
        before, peak = 0, torch.cuda.max_memory_allocated()
    ring = population.agent.memory.features[0].nbytes
    return figures | {
        "peak_bytes": peak,
        "bytes_per_agent": (peak - before) / agents,
        "ring_bytes": ring,
    }


def _build(config: Config, agents: int, device: torch.device) -> Population:
    with device:
        return Population([config] * agents, range(agents))


def _kernels(population: Population) -> dict[str, Callable[[], object]]:
    agent, yes = population.agent, torch.ones_like(population.env.last)
    inputs, reservoir = population.env.state.float(), agent.features.reservoir
    now = TimeStep(inputs, yes.float(), population.env.time, yes, ~yes, ~yes)
    ring = agent.memory.features.shape[1]

    def replay() -> None:
        agent.memory.oldest.add_(ring)  # the same transitions, but new draws: none stays cached
        agent.memory.total.add_(ring)
        agent.learn(now, yes)

    return {
        "replay": replay,
        "reservoir": lambda: reservoir.step(inputs, yes, yes),
        "readout": lambda: agent.dot(agent.weights, reservoir.states),
        "store": lambda: agent.memory.store(reservoir.states, agent.action, now, yes),
    }


def _kernel_seconds(call: Callable[[], object], device: torch.device) -> float:
    """On CUDA inside a graph, as in training, so that launching is not what is timed."""
    if device.type != "cuda":
        return seconds_per_call(call, device, budget=0.5)
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(10):
            call()
    return seconds_per_call(graph.replay, device, budget=0.5) / 10
