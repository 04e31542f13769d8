"""An explicit SIMD value of 16 float32 for Numba, for loops that LLVM does not vectorise itself.

Those are a loop that holds a prefetch, a recurrence, and one that must keep its sums in registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from rc_rl.kernels.half import to_float32

WIDTH = 16
_FLOATS, _WORD = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)


class LanesType(types.Type):
    pass


lanes = LanesType("lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """That of `array.flat[index]`, the first two arguments, as a pointer to `kind`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """`array.flat[index : index + WIDTH]`, from float32 or from the int16 bits of float16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _FLOATS if array.dtype == types.float32 else ir.VectorType(ir.IntType(16), WIDTH)
        value = builder.load(_address(context, builder, signature, arguments, kind), align=1)
        return value if kind is _FLOATS else to_float32(context, builder, value)

    return lanes(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(
            arguments[2], _address(context, builder, signature, arguments, _FLOATS), align=1
        )

    return types.void(array, types.int64, lanes), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading the cache line of `array.flat[index]`. It is only a hint, so never a fault."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _WORD(0), _WORD(3), _WORD(1))

    return types.void(array, types.int64), generate


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], _WORD(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_WORD, WIDTH)(None))

    return lanes(types.float32), generate


@intrinsic
def multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{WIDTH}f32", _FLOATS, *arguments)

    return lanes(lanes, lanes, lanes), generate


@intrinsic
def add_up(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        total = _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), arguments[0])
        total.fastmath.add("reassoc")
        return total

    return types.float32(lanes), generate
