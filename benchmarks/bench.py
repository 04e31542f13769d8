"""What the benchmark's tables share. Each table yields a heading row, and then its rows."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

import rc_rl
from benchmarks.timing import command_seconds, copy_bandwidth, in_child
from rc_rl.pipeline import Config
from rc_rl.training.machine import free_memory
from rc_rl.training.population import memory_needed

Rows = Iterator[list[str]]
SEED, SEEDS = 10_000, 16


@dataclass
class Bench:
    device: torch.device
    scratch: Path
    rejax: Path | None  # the Python of its environment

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
        if not self.fits(agents, changes):
            return None
        return in_child("benchmarks.throughput", "measure", agents, changes)[0]

    def fits(self, agents: int, changes: dict[str, Any]) -> bool:
        needed = memory_needed([Config.read(changes)], self.device).for_agents(agents, 1)
        return needed < 0.8 * free_memory(self.device)

    def train(self, *arguments: str) -> tuple[rc_rl.Results, float]:
        """One whole `rc-rl train` process, and its seconds."""
        folder = tempfile.mkdtemp(dir=self.scratch)
        common = f"device={self.device}", f"seed={SEED}", f"hydra.run.dir={folder}"
        seconds = command_seconds("train", *common, *arguments)
        return rc_rl.load(folder), seconds

    def training(
        self, experiment: str, agents: int, changes: dict[str, Any], warm_up: int, timed: int
    ) -> dict[str, float]:
        """See `benchmarks.population`."""
        changes, seeds = {"device": str(self.device), **changes}, list(range(SEED, SEED + agents))
        return in_child(
            "benchmarks.population", "measure", experiment, seeds, changes, warm_up, timed
        )[0]

    def rate(
        self, experiment: str, agents: int, changes: dict[str, Any], chunks: int = 400
    ) -> float:
        """Steps/s without start-up. The warm-up of the longest fills a default replay memory."""
        return self.training(experiment, agents, changes, -(-chunks // 50) * 5, chunks)["rate"]
