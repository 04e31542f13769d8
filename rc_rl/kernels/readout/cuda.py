"""The readout in Triton: one warp per row of features and action."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch


def run(weights: Tensor, features: Tensor, values: Tensor) -> None:
    agents, actions, nodes = weights.shape
    sizes = len(features) // agents, actions, nodes, min(triton.next_power_of_2(nodes), 1024)
    launch(readout_kernel, values.numel(), weights, features, values, *sizes)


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
    row, action = tl.program_id(0).to(tl.int64) // ACTIONS, tl.program_id(0) % ACTIONS
    own_weights = weights + (row // COPIES * ACTIONS + action) * NODES
    products = tl.zeros((BLOCK,), values.dtype.element_ty)
    for start in range(0, NODES, BLOCK):
        node = start + tl.arange(0, BLOCK)
        weight = tl.load(own_weights + node, node < NODES, 0.0)
        products += weight * tl.load(features + row * NODES + node, node < NODES, 0.0)
    tl.store(values + row * ACTIONS + action, tl.sum(products))
