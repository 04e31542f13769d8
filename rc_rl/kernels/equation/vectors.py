"""A program's functions as Numba intrinsics, on a vector of float64 with a lane for each row.

The functions are simply called, with values that emit an instruction for each operation. LLVM would
take sin, cos and exp from libm, lane by lane, so those are series here.
"""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rc_rl.kernels.equation import Program

SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(8)]  # within 1e-11, up to π/2
EXPONENTIAL = [1 / math.factorial(n) for n in range(12)]


class Vector:
    """A sum with a product is always fused, so that a row has the same bits at any width."""

    def __init__(self, builder: Any, value: Any, factors: Sequence[Any] = ()) -> None:
        self.builder, self.value, self.factors = builder, value, factors

    def _of(self, other: Any) -> Any:
        if isinstance(other, Vector):
            return other.value
        return self.value.type([float(other)] * self.value.type.count)

    def _new(self, value: Any, factors: Sequence[Any] = ()) -> "Vector":
        return Vector(self.builder, value, factors)

    def call(self, name: str, *arguments: Any) -> "Vector":
        arguments, kind = arguments or (self.value,), self.value.type
        signature = ir.FunctionType(kind, [kind] * len(arguments))
        name = f"llvm.{name}.v{kind.count}f64"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self._new(self.builder.call(function, arguments))

    def __add__(self, other: Any) -> "Vector":
        if getattr(other, "factors", ()):
            return self.call("fmuladd", *other.factors, self.value)
        if self.factors:
            return self.call("fmuladd", *self.factors, self._of(other))
        return self._new(self.builder.fadd(self.value, self._of(other)))

    def __neg__(self) -> "Vector":
        factors = self.factors and (self.builder.fneg(self.factors[0]), self.factors[1])
        return self._new(self.builder.fneg(self.value), factors)

    def __sub__(self, other: Any) -> "Vector":
        return self + -other

    def __mul__(self, other: Any) -> "Vector":
        factors = self.value, self._of(other)
        return self._new(self.builder.fmul(*factors), factors)

    def __truediv__(self, other: "Vector") -> "Vector":
        return self._new(self.builder.fdiv(self.value, other.value))

    def __lt__(self, other: Any) -> Any:
        return self.builder.fcmp_ordered("<", self.value, self._of(other))

    def where(self, holds: Any, otherwise: Any) -> "Vector":
        return self._new(self.builder.select(holds, self.value, self._of(otherwise)))

    def series(self, factors: Sequence[float]) -> "Vector":
        total = self * factors[-1] + factors[-2]
        for factor in factors[-3::-1]:
            total = total * self + factor
        return total

    def sin(self) -> "Vector":
        half_turns = (self * (1 / math.pi)).call("rint")
        angle = self - half_turns * math.pi
        sign = (half_turns - (half_turns * 0.5).call("floor") * 2) * -2 + 1
        return angle * sign * (angle * angle).series(SINE)

    def exp(self) -> "Vector":
        limited = self._new(self._of(-708)).where(self < -708, self)
        limited = self._new(self._of(709)).where(-limited < -709, limited)
        doublings = (limited * (1 / math.log(2))).call("rint")
        # This sum holds the biased exponent in its last bits.
        whole = ir.VectorType(ir.IntType(64), self.value.type.count)
        pattern = self.builder.bitcast((doublings + (2.0**52 + 1023)).value, whole)
        power = self.builder.bitcast(
            self.builder.shl(pattern, whole([52] * whole.count)), self.value.type
        )
        return (limited - doublings * math.log(2)).series(EXPONENTIAL) * self._new(power)


OPERATIONS = {
    "where": lambda holds, chosen, otherwise: chosen.where(holds, otherwise),
    "sqrt": lambda x: x.call("sqrt"),
    "log": lambda x: x.call("log"),
    "sin": Vector.sin,
    "cos": lambda x: (x + math.pi / 2).sin(),
    "exp": Vector.exp,
}


class _Rows:
    """The rows of a scratch array from `first` on, as a tuple."""

    def __init__(self, builder: Any, data: Any, first: Any, width: int) -> None:
        self.builder, kind = builder, ir.VectorType(ir.DoubleType(), width)
        self.first = builder.gep(builder.bitcast(data, kind.as_pointer()), [first])

    def _pointer(self, row: int) -> Any:
        return self.builder.gep(self.first, [ir.IntType(64)(row)])

    def __getitem__(self, row: int) -> Vector:
        return Vector(self.builder, self.builder.load(self._pointer(row), align=8))

    def __setitem__(self, row: int, vector: Vector) -> None:
        self.builder.store(vector.value, self._pointer(row), align=8)


@intrinsic(prefer_literal=True)
def apply(
    typing_context: Any, source: Any, width: Any, name: Any, scratch: Any, given: Any, wanted: Any
) -> Any:
    """Call a function of the program with this `source`, on a `scratch` of [rows, `width`].

    `given` and `wanted` are the first rows of each of its arguments, and of each of its results.
    """
    function = Program(source.literal_value, 0, 0, 0).functions(OPERATIONS)[name.literal_value]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(scratch)(context, builder, arguments[3]).data
        inputs, outputs = (
            [
                _Rows(builder, data, first, width.literal_value)
                for first in cgutils.unpack_tuple(builder, each)
            ]
            for each in arguments[4:]
        )
        for rows, results in zip(outputs, function(*inputs), strict=True):
            for row, result in enumerate(results):
                rows[row] = result

    return types.void(source, width, name, scratch, given, wanted), generate
