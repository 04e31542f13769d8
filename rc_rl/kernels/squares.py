"""Operations on 16 × 16 squares of a matrix, for Numba, done in the registers.

A square is given as an array, the flat index of its first element, and the step between its rows.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rc_rl.kernels.lanes import WIDTH, WORD, address, call, spread, vector_of

_INDEX = types.int64


def _rows(context: Any, builder: Any, kind: Any, array: Any, first: Any, step: Any) -> list[Any]:
    starts = [builder.add(first, builder.mul(step, step.type(row))) for row in range(WIDTH)]
    return [address(context, builder, kind, (array, at), vector_of(kind.dtype)) for at in starts]


@intrinsic
def transpose(
    typing_context: Any, source: Any, first: Any, step: Any, target: Any, at: Any, stride: Any
) -> Any:
    """From one square into another. Four perfect shuffles of the rows do it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = [
            builder.load(row, align=1) for row in _rows(context, builder, source, *arguments[:3])
        ]
        half, order = WIDTH // 2, ir.VectorType(WORD, WIDTH)
        for _ in range(4):
            rows = [
                builder.shuffle_vector(
                    rows[row // 2],
                    rows[row // 2 + half],
                    order([row % 2 * half + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)]),
                )
                for row in range(WIDTH)
            ]
        for row, place in zip(rows, _rows(context, builder, target, *arguments[3:]), strict=True):
            builder.store(row, place, align=1)

    return types.void(source, _INDEX, _INDEX, target, _INDEX, _INDEX), generate


@intrinsic
def add_products(
    typing_context: Any, sums: Any, at: Any, stride: Any, left: Any, right: Any, count: Any
) -> Any:
    """Add leftᵀ right to a square. Both are the first `count` rows of 2-D views, 16 wide.

    As many rows of the square as fill half the registers are summed at once, in the same order
    on every machine.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, square = vector_of(sums.dtype), _rows(context, builder, sums, *arguments[:3])
        has_avx512 = "+avx512f" in context.codegen().magic_tuple()[2].split(",")
        at_once = (8192 if has_avx512 else 2048) // (WIDTH * sums.dtype.bitwidth)

        def element(kind: Any, matrix: Any, row: Any, column: int) -> Any:
            array, place = (
                context.make_array(kind)(context, builder, matrix),
                [row, row.type(column)],
            )
            return cgutils.get_item_pointer(context, builder, kind, array, place)

        for first in range(0, WIDTH, at_once):
            own = square[first : first + at_once]
            totals = [cgutils.alloca_once_value(builder, builder.load(p, align=1)) for p in own]
            with cgutils.for_range(builder, arguments[5]) as loop:
                start = element(right, arguments[4], loop.index, 0)
                some = builder.load(builder.bitcast(start, vector.as_pointer()), align=1)
                for row, total in enumerate(totals, first):
                    factor = spread(
                        builder, builder.load(element(left, arguments[3], loop.index, row))
                    )
                    builder.store(
                        call(builder, "fmuladd", factor, some, builder.load(total)), total
                    )
            for total, place in zip(totals, own, strict=True):
                builder.store(builder.load(total), place, align=1)

    return types.void(sums, _INDEX, _INDEX, left, right, _INDEX), generate
