"""The inner loop of the Gram matrix. How much of it fits in the registers depends on the CPU."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rc_rl.kernels.lanes import WIDTH, address, call, spread, vector_of


@intrinsic
def add_products(typing_context: Any, sums: Any, strips: Any, places: Any) -> Any:
    """Add leftᵀ right to the first `needed` rows of a square of 16 × 16 in `sums`.

    `places` is (corner, stride, left, right, rows, needed), as flat indices. `rows` rows of 16
    numbers begin at each of `left` and `right` in `strips`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        square, data, given = arguments
        corner, stride, left, right, rows, needed = cgutils.unpack_tuple(builder, given)
        vector, whole = vector_of(sums.dtype), rows.type
        has_avx512 = "+avx512f" in context.codegen().magic_tuple()[2].split(",")
        at_once = 16 if has_avx512 else 4  # rows of the square, which fill half the registers

        def load(start: Any, offset: Any, kind: Any) -> Any:
            place = data, builder.add(start, offset)
            return builder.load(address(context, builder, strips, place, kind), align=1)

        for first in range(0, WIDTH, at_once):
            count = builder.select(builder.icmp_signed(">", needed, whole(first)), rows, whole(0))
            own = range(first, first + at_once)
            totals = {row: cgutils.alloca_once_value(builder, vector(None)) for row in own}
            with cgutils.for_range(builder, count) as loop:
                offset = builder.mul(loop.index, whole(WIDTH))
                some = load(right, offset, vector)
                for row, total in totals.items():
                    factor = load(left, builder.add(offset, whole(row)), vector.element)
                    terms = spread(builder, factor), some, builder.load(total)
                    builder.store(call(builder, "fmuladd", *terms), total)
            for row, total in totals.items():
                index = builder.add(corner, builder.mul(stride, whole(row)))
                place = address(context, builder, sums, (square, index), vector)
                grown = builder.fadd(builder.load(place, align=1), builder.load(total))
                builder.store(grown, place, align=1)

    return types.void(sums, strips, types.UniTuple(types.int64, 6)), generate
