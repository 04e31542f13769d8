"""The kernels and the whole step of one population, with full replay memories."""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.timing import on_every_core, peak_bytes, seconds_per_call
from rc_rl.agents import Experience
from rc_rl.config.run import CHUNK
from rc_rl.envs import TimeStep
from rc_rl.pipeline import Config
from rc_rl.training.machine import resolve_device
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks, computing_on

INPUTS, ACTIONS = 4, 2


def bytes_moved(config: Config) -> dict[str, int]:
    """The least that each kernel must read and write in one agent-step."""
    nodes, stored = config.nodes, getattr(torch, config.values["agent.memory_dtype"]).itemsize
    return {
        "reservoir": 4 * nodes * (INPUTS + 1 + 3),  # the mask, the history in and out, and x
        "store": nodes * (4 + stored),
        "replay": config.values["agent.batch_size"] * (2 * nodes * stored + 16)
        + 2 * 4 * ACTIONS * nodes,
        "readout": 4 * nodes * (ACTIONS + 1),
    }


def fill_memory(population: Population) -> None:
    """Repeat the first chunk's real node states round the ring, as 2,000 steps would leave it."""
    memory = population.learner.memory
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
    config = Config.read(changes)
    device = resolve_device(config.run.device)
    parts = on_every_core(
        lambda seeds: _measure_share(config, len(seeds), device), range(agents), device
    )
    return {name: sum(part[name] for part in parts) for name in parts[0]}


def _measure_share(config: Config, agents: int, device: torch.device) -> dict[str, float]:
    with computing_on(device):
        population = _build(config, agents, device)
        running = chunks(population)
        next(running)
        fill_memory(population)

        per_chunk = seconds_per_call(lambda: next(running), device, budget=3)
        assert population.record.episode.max() < config.run.episodes, (
            "an agent finished while being timed"
        )
        real = float(population.record.steps.sum() / population.steps)  # resets are not steps
        figures = {"training": real * CHUNK / per_chunk}
        if config.run.backend != "reference":
            for name, call in _kernels(population).items():
                figures[name] = agents / _kernel_seconds(call, device)

    return figures | {"peak_bytes": peak_bytes(device)}


def _build(config: Config, agents: int, device: torch.device) -> Population:
    with device:
        return Population([config] * agents, range(agents))


def _kernels(population: Population) -> dict[str, Callable[[], object]]:
    learner, reservoir = population.learner, population.reservoir
    inputs, yes = population.task.state.float(), torch.ones_like(population.task.last)
    now = TimeStep(inputs, yes.float(), population.task.time, yes, ~yes, ~yes)
    seen = Experience(
        population.feature_rows, population.action, now, population.record.episode, yes
    )
    ring = learner.memory.features.shape[1]

    def replay() -> None:
        learner.memory.oldest.add_(ring)  # the same transitions, but new draws: none stays cached
        learner.memory.total.add_(ring)
        learner.learn(seen)

    return {
        "replay": replay,
        "reservoir": lambda: reservoir.step_into(seen.features, 0, inputs, yes, yes),
        "readout": lambda: learner.outputs(seen.features),
        "store": lambda: learner.memory.store(seen, learner.gamma),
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
