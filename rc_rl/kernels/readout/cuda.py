"""The readout in Triton: one warp per agent and action."""

import triton
import triton.language as tl
from torch import Tensor


def run(weights: Tensor, features: Tensor, values: Tensor) -> None:
    agents, actions, nodes = weights.shape
    block = min(triton.next_power_of_2(nodes), 1024)
    readout_kernel[(agents, actions)](
        weights, features, values, ACTIONS=actions, NODES=nodes, BLOCK=block, num_warps=1
    )


@triton.jit
def readout_kernel(
    weights: tl.tensor,
    features: tl.tensor,
    values: tl.tensor,
    ACTIONS: tl.constexpr,
    NODES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64)
    row = b * ACTIONS + tl.program_id(1)
    products = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, NODES, BLOCK):
        node = start + tl.arange(0, BLOCK)
        weight = tl.load(weights + row * NODES + node, node < NODES, 0.0)
        products += weight * tl.load(features + b * NODES + node, node < NODES, 0.0)
    tl.store(values + row, tl.sum(products))
