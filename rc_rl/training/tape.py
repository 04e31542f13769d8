"""Record a step's tensor operations once, and replay them: the CPU's counterpart of a CUDA graph.

A step is about a hundred operations on tiny tensors, so its cost is all overhead. The tape keeps
every intermediate tensor. A replay therefore allocates nothing, makes no views, and runs no
Python of the step's own; exact arithmetic goes straight to NumPy, on the same memory. The bits
are those of the eager step.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rc_rl.errors import UserError

Call = Callable[[], Any]

# IEEE 754 fixes these results. Functions such as sin and exp stay with torch.
EXACT: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.absolute,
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
COPIES = {"copy", "clone", "contiguous", "float", "double", "long"}
WITH_OUT = {"sin", "cos", "exp", "argmax", "sum", "cat", "stack", "matmul"}
HOST_READS = {
    "item",
    "tolist",
    "numpy",
    "nonzero",
    "__array__",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
}


class Tape(TorchFunctionMode):
    """`Tape(step)(*tensors)` does what `step(*tensors)` does, if `step` only changes tensors."""

    def __init__(self, step: Callable[..., None]) -> None:
        super().__init__()
        self.step = step
        self.inputs: list[np.ndarray] = []
        self.calls: list[Call] = []

    def __call__(self, *tensors: Tensor) -> None:
        if not self.calls:
            own = [tensor.clone() for tensor in tensors]
            self.inputs = [tensor.numpy() for tensor in own]
            with self:
                self.step(*own)
            return
        for array, tensor in zip(self.inputs, tensors, strict=True):
            array[...] = tensor.numpy()
        with np.errstate(all="ignore"):  # a diverged agent overflows
            for call in self.calls:
                call()

    def __torch_function__(
        self,
        function: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, options = function.__name__, dict(kwargs or {})
        if name in HOST_READS or (name == "__getitem__" and _sets_the_shape(args[1])):
            raise UserError(
                f"The step reads a tensor on the host ({name}), so it cannot be replayed. Keep to "
                "batched torch with fixed shapes, such as torch.where, or use a Gymnasium "
                "environment."
            )
        result = function(*args, **options)
        if hasattr(function, "bind"):  # a Numba kernel
            self.calls.append(function.bind(*args))
        elif (
            "out" in options
            or options.get("inplace")
            or name == "__setitem__"
            or _is_in_place(name)
        ):
            plain = {key: value for key, value in options.items() if key != "out"}
            self.calls.append(
                _in_numpy(name, args, plain, result) or partial(function, *args, **options)
            )
        elif _is_new(result, args) and "empty" not in name:
            self.calls.append(
                _in_numpy(name, args, options, result) or _in_torch(function, args, options, result)
            )
        return result


def _is_in_place(name: str) -> bool:
    if name.startswith("__"):
        return name.startswith("__i") and hasattr(int, f"__{name[3:]}")  # such as __iand__
    return name.endswith("_")


def _parts(value: Any) -> list[Tensor]:
    values = value if isinstance(value, tuple | list) else [value]
    return [each for each in values if isinstance(each, Tensor)]


def _sets_the_shape(index: Any) -> bool:
    """Whether torch must read this index to know the result's shape or place."""
    return any(part.dtype == torch.bool or part.ndim == 0 for part in _parts(index))


def _is_new(result: Any, args: Sequence[Any]) -> bool:
    """Whether `result` has memory of its own. A view follows its base with no work."""
    given = {part.untyped_storage().data_ptr() for each in args for part in _parts(each)}
    return any(part.untyped_storage().data_ptr() not in given for part in _parts(result))


def _in_numpy(
    name: str, args: Sequence[Any], options: Mapping[str, Any], result: Any
) -> Call | None:
    name = name.strip("_")
    if options or not isinstance(result, Tensor):
        return None
    if name in COPIES:
        return partial(np.copyto, result.numpy(), args[-1].numpy(), "unsafe")
    if name == "take" or (name == "index_select" and args[1] == 0):
        return partial(
            args[0].numpy().take, args[-1].numpy(), None if name == "take" else 0, result.numpy()
        )
    if name not in EXACT or len(args) != EXACT[name].nin:
        return None
    kind = torch.result_type(args[0], args[-1])  # by torch's rules of promotion, not NumPy's
    if name == "div" and not kind.is_floating_point:
        return None
    dtype = torch.empty(0, dtype=kind).numpy().dtype
    arrays = [a.numpy() if isinstance(a, Tensor) else np.array(a, dtype) for a in args]
    if all(array.dtype == dtype for array in arrays):
        return partial(EXACT[name], *arrays, result.numpy())
    return partial(
        EXACT[name], *arrays, result.numpy(), signature=(dtype, dtype, None), casting="unsafe"
    )


def _in_torch(function: Any, args: Sequence[Any], options: Mapping[str, Any], result: Any) -> Call:
    def compute_and_copy() -> None:
        for kept, new in zip(_parts(result), _parts(function(*args, **options)), strict=True):
            kept.copy_(new)

    if function.__name__ in WITH_OUT or function is torch.where:
        direct = partial(getattr(torch, function.__name__), *args, **options, out=result)
        with suppress(TypeError):  # not every form of these takes `out`
            direct()
            return direct
    return compute_and_copy
