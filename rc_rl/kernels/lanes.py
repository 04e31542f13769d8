"""An explicit SIMD value of 16 floats for Numba, for loops that LLVM does not vectorise itself.

Those are a loop that holds a prefetch, a recurrence, and one that must keep its sums in registers.
Lanes take +, − and ×, with each other or with a number of their own type.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rc_rl.kernels.half import to_float32

WIDTH = 16
WORD = ir.IntType(32)
_ELEMENTS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"lanes({dtype})")
        self.dtype = dtype


def vector_of(dtype: Any) -> Any:
    return ir.VectorType(_ELEMENTS[dtype], WIDTH)


register_model(Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, vector_of(kind.dtype))
)


def address(context: Any, builder: Any, kind: Any, place: Any, of: Any) -> Any:
    """Emit a pointer to `of`. `place` is an array, of the Numba type `kind`, and a flat index."""
    array, index = place
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), of.as_pointer())


def call(builder: Any, name: str, *arguments: Any) -> Any:
    """Emit one of LLVM's functions whose result has the type of its last argument."""
    last = arguments[-1].type
    is_vector = isinstance(last, ir.VectorType)
    suffix = f"v{WIDTH}{last.element.intrinsic_name}" if is_vector else last.intrinsic_name
    return _call(builder, f"llvm.{name}.{suffix}", last, *arguments)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def spread(builder: Any, value: Any) -> Any:
    """Emit a number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(WORD, WIDTH)(None))


def _define(function: Any, instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right
        is_ours = isinstance(lanes, Lanes) and {left, right} <= {lanes, lanes.dtype}
        return lanes if is_ours else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(spread(builder, each) for each in arguments))

    type_callable(function)(lambda context: result_type)
    for operands in (Lanes, Lanes), (Lanes, types.Float), (types.Float, Lanes):
        lower_builtin(function, *operands)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """`array.flat[index : index + WIDTH]`. The int16 bits of float16 become float32."""
    is_half = array.dtype == types.int16

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(ir.IntType(16), WIDTH) if is_half else vector_of(array.dtype)
        value = builder.load(address(context, builder, array, arguments, stored), align=1)
        return to_float32(context, builder, value) if is_half else value

    return Lanes(types.float32 if is_half else array.dtype)(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *place, lanes = arguments
        builder.store(lanes, address(context, builder, array, place, lanes.type), align=1)

    return types.void(array, types.int64, Lanes(array.dtype)), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading the cache line of `array.flat[index]`. It is only a hint, so never a fault."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = address(context, builder, array, arguments, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, WORD(0), WORD(3), WORD(1))

    return types.void(array, types.int64), generate


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    return Lanes(value)(value), lambda context, builder, _, given: spread(builder, *given)


@intrinsic
def multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """Unlike × and +, it keeps its place in a sum even where the compiler may reorder."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call(builder, "fmuladd", *arguments)

    return addend(addend, addend, addend), generate


@intrinsic
def floor(typing_context: Any, value: Any) -> Any:
    """Of lanes or of one number."""
    return value(value), lambda context, builder, _, given: call(builder, "floor", *given)


@intrinsic
def to_double(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(*arguments, vector_of(types.float64))

    return Lanes(types.float64)(Lanes(types.float32)), generate


@intrinsic
def to_single(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fptrunc(*arguments, vector_of(types.float32))

    return Lanes(types.float32)(Lanes(types.float64)), generate


@intrinsic
def add_up(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        total = _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), arguments[0])
        total.fastmath.add("reassoc")
        return total

    return types.float32(Lanes(types.float32)), generate
