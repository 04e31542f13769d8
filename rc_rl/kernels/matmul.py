"""A batched matrix product in Triton, for `gram`, `project` and `accumulate`.

cuBLAS chooses its algorithm by the size of the batch, which would change an agent's bits with its
company, and its precision follows a global switch. Here each block of a result has one program and
one order. Three passes through the tensor cores give the accuracy of float32.
"""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch

WIDTH, DEPTH = 64, 32  # a block's columns, and the terms of each sum in one pass


def multiply(left: Tensor, right: Tensor, result: Tensor, counted: Tensor | None = None) -> None:
    """Write left @ right. With `counted` [B, terms], write only the lower triangle of their sum."""
    (agents, rows, terms), columns = left.shape, right.shape[2]
    height = 16 if rows <= 16 else 64
    programs = agents * triton.cdiv(rows, height) * triton.cdiv(columns, WIDTH)
    arguments = left, right, result, counted, *left.stride()[1:], *right.stride()[1:]
    sizes = {"ROWS": rows, "COLUMNS": columns, "TERMS": terms, "HEIGHT": height}
    launch(matmul_kernel, programs, *arguments, **sizes, WIDTH=WIDTH, DEPTH=DEPTH, warps=4)


@triton.jit
def matmul_kernel(
    left: tl.tensor,
    right: tl.tensor,
    result: tl.tensor,
    counted: tl.tensor,
    LEFT_ROW_STEP: tl.constexpr,
    LEFT_TERM_STEP: tl.constexpr,
    RIGHT_TERM_STEP: tl.constexpr,
    RIGHT_COLUMN_STEP: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TERMS: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    # One agent's blocks are neighbours in the grid, so they find its rows in the L2 cache.
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(COLUMNS, WIDTH)
    b = program // (tl.cdiv(ROWS, HEIGHT) * across)
    top, first = program // across % tl.cdiv(ROWS, HEIGHT) * HEIGHT, program % across * WIDTH
    row, column = top + tl.arange(0, HEIGHT)[:, None], first + tl.arange(0, WIDTH)[None, :]
    own_left = left + b * ROWS * TERMS + row * LEFT_ROW_STEP
    own_right = right + b * TERMS * COLUMNS + column * RIGHT_COLUMN_STEP
    total, end = tl.zeros((HEIGHT, WIDTH), tl.float32), TERMS
    if counted is not None:
        end = tl.where(first < top + HEIGHT, TERMS, 0)
    for start in range(0, end, DEPTH):
        term = (start + tl.arange(0, DEPTH)).to(tl.int64)
        valid = term < TERMS
        if counted is not None:
            valid = tl.load(counted + b * TERMS + term, valid, 0) != 0
        in_left, in_right = (row < ROWS) & valid[None, :], (column < COLUMNS) & valid[:, None]
        of_left = tl.load(own_left + term[None, :] * LEFT_TERM_STEP, in_left, 0.0)
        of_right = tl.load(own_right + term[:, None] * RIGHT_TERM_STEP, in_right, 0.0)
        total += tl.dot(of_left.to(tl.float32), of_right.to(tl.float32), input_precision="tf32x3")
    if counted is not None:
        total = tl.where(column <= row, total, 0.0)
    tl.store(result + (b * ROWS + row) * COLUMNS + column, total, (row < ROWS) & (column < COLUMNS))
