"""The readout in Triton: one warp per row of features and action."""

import triton
import triton.language as tl
from torch import Tensor


def run(weights: Tensor, features: Tensor, values: Tensor) -> None:
    agents, actions, nodes = weights.shape
    block = min(triton.next_power_of_2(nodes), 1024)
    copies = len(features) // agents
    readout_kernel[(len(features), actions)](
        weights, features, values, copies, actions, nodes, BLOCK=block, num_warps=1
    )


@triton.jit
def readout_kernel(
    weights: tl.tensor,
    features: tl.tensor,
    values: tl.tensor,
    COPIES: tl.constexpr,
    ACTIONS: tl.constexpr,
    NODES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, action = tl.program_id(0).to(tl.int64), tl.program_id(1)
    own_weights = weights + (row // COPIES * ACTIONS + action) * NODES
    products = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, NODES, BLOCK):
        node = start + tl.arange(0, BLOCK)
        weight = tl.load(own_weights + node, node < NODES, 0.0)
        products += weight * tl.load(features + row * NODES + node, node < NODES, 0.0)
    tl.store(values + row * ACTIONS + action, tl.sum(products))
