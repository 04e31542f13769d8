"""The scan in Triton: one thread for each sequence."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch

BLOCK = 32


def run(values: Tensor, keep: Tensor) -> None:
    agents, count, steps, copies = values.shape
    sizes = agents * count * copies, count, steps, copies
    launch(scan_kernel, triton.cdiv(sizes[0], BLOCK), values, keep, *sizes, BLOCK)


@triton.jit(do_not_specialize=["sequences"])
def scan_kernel(
    values: tl.tensor,
    keep: tl.tensor,
    sequences: tl.tensor,
    COUNT: tl.constexpr,
    STEPS: tl.constexpr,
    COPIES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    sequence = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    real, table, copy = sequence < sequences, sequence // COPIES, sequence % COPIES
    own_values = values + table * STEPS * COPIES + copy
    own_keep = keep + table // COUNT * STEPS * COPIES + copy
    total = tl.load(own_values + (STEPS - 1) * COPIES, real, 0.0)
    for step in range(2, STEPS + 1):
        at = (STEPS - step) * COPIES
        total = tl.load(own_values + at, real, 0.0) + tl.load(own_keep + at, real, 0.0) * total
        tl.store(own_values + at, total, real)
