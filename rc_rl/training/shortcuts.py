"""Quick ways to repeat a recorded torch operation into the tensor that it gave before.

On tiny tensors a NumPy call costs a third of a torch call. It is used where IEEE 754 fixes the
result, so the bits stay torch's; sin, exp and even sqrt are left to torch, which rounds them
in its own way.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

Call = Callable[[], Any]

SMALL = 4096  # elements; beyond this torch is the faster, above all at broadcasting
NARROW = 8  # columns
ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "remainder": np.remainder,
    "neg": np.negative,
    "abs": np.absolute,
    "copysign": np.copysign,
    "reciprocal": np.reciprocal,
    "lt": np.less,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "invert": np.invert,
    "logical_not": np.logical_not,
    "logical_or": np.logical_or,
}
TAKES_OUT = {"add", "mul", "sin", "cos", "exp", "log", "sqrt", "sign", "sum", "cat", "stack"}


def in_numpy(name: str, args: Sequence[Any], result: Tensor) -> Call | None:
    """For a call of `name` with no keywords, on the same memory."""
    if function := ARITHMETIC.get(name.strip("_")):  # in place or not, it fills `result`
        return _arithmetic(function, args, result)
    out, is_small = result.numpy(), result.numel() <= SMALL
    call: list[Any] = [name, *(each.numpy() if isinstance(each, Tensor) else each for each in args)]
    match call:
        case "stack", _, 1 if out.ndim == 2 and out.shape[1] <= NARROW:
            columns = zip(out.T, args[0], strict=True)
            return _all([partial(np.copyto, to, each.numpy(), "unsafe") for to, each in columns])
        case ("clone" | "contiguous" | "float" | "double" | "long", source) | ("copy_", _, source):
            return partial(np.copyto, out, source, "unsafe")
        case "to", source, torch.dtype():
            return partial(np.copyto, out, source, "unsafe")
        case "take", source, index:
            return partial(source.take, index, None, out)
        case "index_select", source, 0, index:
            return partial(source.take, index, 0, out)
        case "any", source, int(axis) if source.dtype == bool:
            given = np.moveaxis(source, axis, 0)
            across = given.copy()  # NumPy is slow to reduce short rows
            reduce = partial(np.logical_or.reduce, across, 0, None, out)
            return _all([partial(np.copyto, across, given), reduce])
        case "index_copy_", _, 1, index, source if len(index) == 1:
            slots, newest = out.swapaxes(0, 1), source[:, 0]
            return lambda: slots.__setitem__(index[0], newest)
        case "where", np.ndarray() as flags, np.ndarray() as a, np.ndarray() as b if is_small:
            if flags.dtype == bool and a.dtype == b.dtype:  # or the two would promote differently
                return lambda: np.copyto(out, np.where(flags, a, b))
        case "cat", _, int(axis) if is_small and all(t.dtype == result.dtype for t in args[0]):
            return partial(np.concatenate, [each.numpy() for each in args[0]], axis, out)
        case "argmax", source, int(axis):
            return partial(source.argmax, axis, out)
    return None


def _all(calls: Sequence[Call]) -> Call:
    def run() -> None:
        for call in calls:
            call()

    return run


def _arithmetic(function: np.ufunc, args: Sequence[Any], result: Tensor) -> Call | None:
    if len(args) != function.nin or result.numel() > SMALL:
        return None
    kind = torch.result_type(args[0], args[-1])  # by torch's rules of promotion, not NumPy's
    if function in (np.divide, np.reciprocal, np.copysign) and not kind.is_floating_point:
        return None
    dtype = torch.empty(0, dtype=kind).numpy().dtype
    arrays = [each.numpy() if isinstance(each, Tensor) else np.array(each, dtype) for each in args]
    # NumPy is slow at many short rows, so where it cannot merge them it runs down the columns.
    is_narrow = result.dim() == 2 and result.shape[1] <= NARROW < len(result)
    is_plain = all(each.shape in ((), result.shape) and each.flags.c_contiguous for each in arrays)
    options = {"order": "F"} if is_narrow and not is_plain else {}
    call = partial(function, *arrays, result.numpy(), **options)
    if all(array.dtype == dtype for array in arrays):
        return call
    return partial(call, signature=(dtype, dtype, None), casting="unsafe")


def with_out(
    function: Any, args: Sequence[Any], options: Mapping[str, Any], result: Any
) -> Call | None:
    """Torch's own `out=` form, which spares an allocation and a copy."""
    if function.__name__ in TAKES_OUT or function is torch.where:
        call = partial(getattr(torch, function.__name__), *args, **options, out=result)
        with suppress(TypeError):  # not every form of these takes `out`
            call()
            return call
    return None
