"""float16 for Numba, which lacks the type: its bits travel as int16, and LLVM converts them.

On an x86 without F16C, LLVM would call a library function that is not there. The conversions are
then written out in integer arithmetic, which gives the same bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_SHIFT = 13  # float32 has this many more bits of mantissa
_REBIAS = (127 - 15) << 23  # the difference of the two exponent biases, in place
_INFINITY_16, _INFINITY_32 = 0x7C00, 0x7F800000
_SMALLEST_NORMAL_16 = 0x0400
_ONE_HALF_32 = 0x3F000000


def _has_instructions(context: Any) -> bool:
    triple, _, features = context.codegen().magic_tuple()
    return not triple.startswith("x86") or "+f16c" in features.split(",")


def to_float32(context: Any, builder: Any, bits: Any) -> Any:
    """Emit the conversion of int16 `bits`, a scalar or a vector."""

    def shaped(kind: Any) -> Any:
        is_vector = isinstance(bits.type, ir.VectorType)
        return ir.VectorType(kind, bits.type.count) if is_vector else kind

    word, single = shaped(ir.IntType(32)), shaped(ir.FloatType())
    if _has_instructions(context):
        return builder.fpext(builder.bitcast(bits, shaped(ir.HalfType())), single)

    wide = builder.zext(bits, word)
    size = builder.and_(wide, word(0x7FFF))
    sign = builder.shl(builder.xor(wide, size), word(16))
    moved = builder.shl(size, word(_SHIFT))
    subnormal = builder.fmul(builder.sitofp(size, single), single(2.0**-24))
    result = builder.select(
        builder.icmp_signed("<", size, word(_SMALLEST_NORMAL_16)),
        builder.bitcast(subnormal, word),
        builder.add(moved, word(_REBIAS)),
    )
    not_finite = builder.icmp_signed(">=", size, word(_INFINITY_16))
    result = builder.select(not_finite, builder.or_(moved, word(_INFINITY_32)), result)
    return builder.bitcast(builder.or_(result, sign), single)


def _to_float16(context: Any, builder: Any, value: Any) -> Any:
    """Emit the rounding of a float32 scalar to the nearest float16, with ties to even."""
    short, word, single = ir.IntType(16), ir.IntType(32), ir.FloatType()
    if _has_instructions(context):
        return builder.bitcast(builder.fptrunc(value, ir.HalfType()), short)

    def where_size(comparison: str, bound: int, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.icmp_signed(comparison, size, word(bound)), then, otherwise)

    bits = builder.bitcast(value, word)
    size = builder.and_(bits, word(0x7FFFFFFF))
    sign = builder.lshr(builder.xor(bits, size), word(16))
    odd = builder.and_(builder.lshr(size, word(_SHIFT)), word(1))
    rounded = builder.add(builder.add(size, word(2 ** (_SHIFT - 1) - 1 - _REBIAS)), odd)
    result = builder.lshr(rounded, word(_SHIFT))
    # Near ½, float32 has the spacing of the subnormals, so adding ½ does their rounding.
    near_half = builder.bitcast(builder.fadd(builder.bitcast(size, single), single(0.5)), word)
    subnormal = builder.sub(near_half, word(_ONE_HALF_32))
    result = where_size("<", _REBIAS + (_SMALLEST_NORMAL_16 << _SHIFT), subnormal, result)
    result = where_size(">=", _REBIAS + (_INFINITY_16 << _SHIFT), word(_INFINITY_16), result)
    result = where_size(">", _INFINITY_32, word(0x7E00), result)  # NaN
    return builder.trunc(builder.or_(result, sign), short)


@intrinsic
def widen(typing_context: Any, stored: Any) -> Any:
    """A stored value as float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if stored == types.float32:
            return arguments[0]
        return to_float32(context, builder, arguments[0])

    return types.float32(stored), generate


@intrinsic
def narrow(typing_context: Any, value: Any, vector: Any) -> Any:
    """A float32 as `vector` stores it: the inverse of `widen`, rounding to nearest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vector.dtype == types.float32:
            return arguments[0]
        return _to_float16(context, builder, arguments[0])

    return vector.dtype(types.float32, vector), generate
