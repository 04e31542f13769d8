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


def _if_whole(builder: Any, count: Any) -> Any:
    """Emit two branches: for a `count` that fills the lanes, and for a smaller one."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True)


def _first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.VectorType(WORD, WIDTH)(list(range(WIDTH)))
    return builder.icmp_signed("<", numbers, spread(builder, builder.trunc(count, WORD)))


@intrinsic
def load_some(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    """Like `load`, but it reads at most `count` numbers. The other lanes are 0."""
    is_half = array.dtype == types.int16

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *place, left = arguments
        stored = ir.VectorType(ir.IntType(16), WIDTH) if is_half else vector_of(types.float32)
        pointer = address(context, builder, array, place, stored)
        result = cgutils.alloca_once(builder, stored)
        with _if_whole(builder, left) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=1), result)
            with part:
                name = f"llvm.masked.load.v{WIDTH}{stored.element.intrinsic_name}.p0"
                given = pointer, WORD(1), _first_lanes(builder, left), stored(None)
                builder.store(_call(builder, name, stored, *given), result)
        value = builder.load(result)
        return to_float32(context, builder, value) if is_half else value

    return Lanes(types.float32)(array, types.int64, types.int64), generate


@intrinsic
def store_some(typing_context: Any, array: Any, index: Any, value: Any, count: Any) -> Any:
    """Like `store` for float32, but it writes at most `count` numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *place, lanes, left = arguments
        pointer = address(context, builder, array, place, lanes.type)
        with _if_whole(builder, left) as (whole, part):
            with whole:
                builder.store(lanes, pointer, align=1)
            with part:
                given = lanes, pointer, WORD(1), _first_lanes(builder, left)
                _call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *given)

    return types.void(array, types.int64, Lanes(types.float32), types.int64), generate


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
def repeat(typing_context: Any, array: Any, index: Any) -> Any:
    """Put `array.flat[index]` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = address(context, builder, array, arguments, _ELEMENTS[array.dtype])
        return spread(builder, builder.load(element))

    return Lanes(array.dtype)(array, types.int64), generate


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


@intrinsic(prefer_literal=True)
def shifted(typing_context: Any, value: Any, places: Any) -> Any:
    """Move each lane up by a constant number of `places`. Zeros come in from below."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        order = [WIDTH + n - places.literal_value for n in range(WIDTH)]
        zeros = arguments[0].type(None)
        return builder.shuffle_vector(zeros, arguments[0], ir.VectorType(WORD, WIDTH)(order))

    return value(value, places), generate


@intrinsic
def lane(typing_context: Any, value: Any, index: Any) -> Any:
    signature = value.dtype(value, types.int64)
    return signature, lambda context, builder, _, given: builder.extract_element(*given)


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
