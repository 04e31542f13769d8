"""The replay memory's write in Triton: one warp per agent."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch


def run(features: Tensor, *tensors: Tensor) -> None:
    agents, ring, nodes = features.shape
    block = min(triton.next_power_of_2(nodes), 1024)
    launch(store_kernel, agents, features, *tensors, ring, nodes, block)


@triton.jit
def store_kernel(
    features: tl.tensor,
    transitions: tl.tensor,
    written: tl.tensor,
    oldest: tl.tensor,
    total: tl.tensor,
    x: tl.tensor,
    action: tl.tensor,
    reward: tl.tensor,
    terminated: tl.tensor,
    continuing: tl.tensor,
    active: tl.tensor,
    gamma: tl.tensor,
    RING: tl.constexpr,
    NODES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64)  # offsets into `features` pass 2³¹
    if tl.load(active + b):
        rows, first, count = tl.load(written + b), tl.load(oldest + b), tl.load(total + b)
        row, entries = rows % RING, transitions + b * RING * 4
        lost = (first < count) & (tl.load(entries + first % RING * 4).to(tl.int64) == row)
        for start in range(0, NODES, BLOCK):
            node = start + tl.arange(0, BLOCK)
            new = tl.load(x + b * NODES + node, node < NODES)
            tl.store(features + (b * RING + row) * NODES + node, new, node < NODES)
        tl.debug_barrier()  # every lane has read the counters before one writes them
        tl.store(written + b, rows + 1)
        tl.store(oldest + b, first + lost.to(tl.int64))
        if tl.load(continuing + b):
            entry = entries + count % RING * 4
            tl.store(entry, ((row + RING - 1) % RING).to(tl.float32))
            tl.store(entry + 1, tl.load(action + b).to(tl.float32))
            tl.store(entry + 2, tl.load(reward + b))
            tl.store(entry + 3, tl.where(tl.load(terminated + b), 0.0, tl.load(gamma + b)))
            tl.store(total + b, count + 1)
