"""Drive a population chunk by chunk: eagerly on a CPU, as a replayed graph on CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rc_rl.training.machine import cores
from rc_rl.training.population import Population


@contextmanager
def computing_on(device: torch.device, agents: int) -> Iterator[None]:
    """Build and run populations inside this.

    Torch gets one thread: its operations here are small, and how it splits work among threads
    would make bits depend on the batch size. The Numba kernels use all the cores.
    """
    if device.type == "cuda":
        torch.cuda.set_device(device)
    else:
        import numba  # a GPU run need not wait for it

        numba.set_num_threads(min(cores(), agents, numba.config.NUMBA_NUM_THREADS))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


def chunks(population: Population) -> Iterator[None]:
    """Run until every agent has finished, yielding after each chunk."""
    capturable = (
        population.action.is_cuda
        and population.env.on_device
        and population.agent.backend != "reference"
    )
    graph = None
    while int(population.episode.min()) < population.episodes:
        if graph:
            graph.replay()
        else:
            population.run_chunk()
            if capturable:  # the kernels are compiled now, and capturing runs nothing
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    population.run_chunk()
        population.between_chunks()
        yield
