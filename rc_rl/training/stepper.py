"""Drive a population chunk by chunk: as a replayed tape on a CPU, and a replayed graph on CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rc_rl.state import default_dtype
from rc_rl.training.host_reads import NoHostReads
from rc_rl.training.population import Population
from rc_rl.training.tape import Tape

CPU = torch.device("cpu")


@contextmanager
def computing_on(device: torch.device = CPU) -> Iterator[None]:
    """Build and run populations inside this.

    Torch gets one thread. Each core has a process of its own, and how torch splits work among
    threads would make an agent's bits depend on the size of its batch.
    """
    if device.type == "cuda":
        torch.cuda.set_device(device)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(), default_dtype(torch.float32):
            yield
    finally:
        torch.set_num_threads(threads)


def chunks(population: Population, replay: bool = True) -> Iterator[None]:
    """Run until every agent has finished, yielding after each chunk."""
    on_device = _on_cuda if population.action.is_cuda else _on_cpu
    run_chunk = on_device(population, replay and population.replayable)
    while population.record.active.any():
        next(run_chunk)
        population.between_chunks()
        yield
    population.finish()


def _on_cuda(population: Population, replay: bool) -> Iterator[None]:
    while not replay:
        population.run_chunk()
        yield
    population.run_chunk()  # which compiles the kernels; capturing runs nothing
    yield
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()), NoHostReads():
        population.run_chunk()
    while True:
        graph.replay()
        yield


def _on_cpu(population: Population, replay: bool) -> Iterator[None]:
    tape = Tape(population.step)
    run_chunk = (lambda: tape(*population.next_draws())) if replay else population.run_chunk
    while True:
        run_chunk()
        yield
