"""Clocks, child processes, and the machine's own limit."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from rc_rl.processes import even_shares, in_processes
from rc_rl.training.machine import cores

TURNS = 3


def seconds_per_call(
    call: Callable[[], object], device: torch.device, budget: float = 1.0
) -> float:
    """The median over at least five groups of calls, after a warm-up."""

    def timed(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            call()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / count

    timed(2)
    once = timed(1)
    count = max(int(budget / 20 / once), 1)
    return statistics.median(timed(count) for _ in range(max(int(budget / once / count), 5)))


def best_of_turns(measures: Sequence[Callable[[], float]]) -> list[float]:
    """Each one's highest rate. They take turns, so that a busy spell of the host spares none."""
    turns = [[measure() for measure in measures] for _ in range(TURNS)]
    return list(map(max, zip(*turns, strict=True)))


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read plus bytes written per second, in a copy far larger than any cache."""
    source = torch.rand(2**28 if device.type == "cuda" else 2**27, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / seconds_per_call(lambda: target.copy_(source), device)


def peak_bytes(device: torch.device) -> int:
    """Of this process. `getrusage` would count its parent's peak too."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def on_every_core(
    function: Callable[[Any], Any], seeds: Sequence[int], device: torch.device
) -> list[Any]:
    """Call `function` with each core's share of the `seeds`, at the same time. A GPU takes all."""
    if device.type == "cuda":
        return [function(seeds)]
    shares = even_shares(len(seeds), min(cores(), len(seeds)))
    return in_processes(function, [seeds[share] for share in shares])


def in_child(module: str, function: str, *arguments: Any) -> tuple[Any, float]:
    """A function's result from a new process, and that process's seconds from start to end."""
    code = f"import json, {module} as m; print(json.dumps(m.{function}(*{arguments!r})))"
    began = time.perf_counter()
    printed = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(printed.stdout.splitlines()[-1]), time.perf_counter() - began


def command_seconds(*arguments: object) -> float:
    """Of one whole `rc-rl` process."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "rc_rl", *map(str, arguments)]
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - began
