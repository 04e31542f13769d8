"""Record a step's tensor operations once, and replay them: the CPU's counterpart of a CUDA graph.

A step is about a hundred operations on tiny tensors, so its cost is all overhead. The tape keeps
every intermediate tensor. A replay therefore allocates nothing, makes no views, and runs no
Python of the step's own. The bits are those of the eager step.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.training.host_reads import NoHostReads, tensors_in
from rc_rl.training.shortcuts import Call, in_numpy, with_out


class Tape(NoHostReads):
    """`Tape(step)(*stacks)` calls `step` on each row of `stacks`, if it only changes tensors."""

    def __init__(self, step: Callable[..., object]) -> None:
        super().__init__()
        self.step = step
        self.inputs: list[np.ndarray] = []
        self.calls: list[Call] = []

    def __call__(self, *stacks: Tensor) -> None:
        if not self.calls:
            own = [stack[0].clone() for stack in stacks]
            self.inputs, stacks = [each.numpy() for each in own], tuple(s[1:] for s in stacks)
            with self:
                self.step(*own)
        with np.errstate(all="ignore"):  # a diverged agent overflows
            for rows in zip(*(stack.numpy() for stack in stacks), strict=True):
                for array, row in zip(self.inputs, rows, strict=True):
                    array[...] = row
                for call in self.calls:
                    call()

    def __torch_function__(
        self,
        function: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if function is Tensor.where and len(args) == 3:  # whose arguments have another order
            function, args = torch.where, (args[1], args[0], args[2])
        name, options = function.__name__, dict(kwargs or {})
        result = super().__torch_function__(function, types, args, options)
        if hasattr(function, "bind"):  # see `rc_rl.kernels.taped`
            self.calls.append(function.bind(*args))
            return result
        in_place = "out" in options or options.get("inplace") or _is_in_place(name)
        if in_place or (_is_new(result, args) and "empty" not in name):
            plain = isinstance(result, Tensor) and set(options) <= {"out"}
            again: Call = partial(function, *args, **options)
            if not in_place:
                again = with_out(function, args, options, result) or partial(_copy, again, result)
            self.calls.append((plain and in_numpy(name, args, result)) or again)
        return result


def _is_in_place(name: str) -> bool:
    if name.startswith("__"):
        augmented = name.startswith("__i") and hasattr(int, f"__{name[3:]}")  # such as __iand__
        return augmented or name == "__setitem__"
    return name.endswith("_")


def _is_new(result: Any, args: Sequence[Any]) -> bool:
    """Whether `result` has memory of its own. A view follows its base with no work."""
    given = {part.untyped_storage().data_ptr() for each in args for part in tensors_in(each)}
    return any(part.untyped_storage().data_ptr() not in given for part in tensors_in(result))


def _copy(compute: Call, result: Any) -> None:
    for kept, new in zip(tensors_in(result), tensors_in(compute()), strict=True):
        kept.copy_(new)
