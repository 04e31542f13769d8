"""The solves in Triton, with each vector in one program's registers.

Torch's solver changes its algorithm at nine agents, which would change their bits.
"""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch


def run(upper: Tensor, vectors: Tensor, transposed: int) -> None:
    agents, count, size = vectors.shape
    block = triton.next_power_of_2(size)
    # Without fusion, each thread that holds a copy of a sum rounds it alike.
    options = {"warps": min(triton.cdiv(block, 512), 16), "enable_fp_fusion": False}
    arguments = upper, vectors, count, size, transposed, block
    launch(substitute_kernel, agents * count, *arguments, **options)


@triton.jit
def substitute_kernel(
    upper: tl.tensor,
    vectors: tl.tensor,
    COUNT: tl.constexpr,
    SIZE: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    program, lane = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    vector = tl.load(vectors + program * SIZE + lane, lane < SIZE, 0.0)
    for step in tl.range(SIZE, loop_unroll_factor=2):
        i = step if TRANSPOSED else SIZE - 1 - step
        row = upper + (program // COUNT * SIZE + i) * SIZE
        beyond, scale = tl.load(row + lane, (lane > i) & (lane < SIZE), 0.0), 1.0 / tl.load(row + i)
        if TRANSPOSED:
            known = tl.sum(tl.where(lane == i, vector, 0.0)) * scale
            vector = tl.where(lane == i, known, vector - known * beyond)
        else:
            vector = tl.where(lane == i, (vector - tl.sum(beyond * vector)) * scale, vector)
    tl.debug_barrier()  # every thread has loaded the vector before one overwrites it
    tl.store(vectors + program * SIZE + lane, vector, lane < SIZE)
