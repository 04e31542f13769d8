"""Refuse a step that asks the host. Its replay would go on with the first answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rc_rl.errors import UserError

_GIVE_A_VALUE = {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero", "__contains__"}
_GIVE_A_VALUE |= {"__array__", "__dlpack__", "__bool__", "__int__", "__float__", "__index__"}
_SHAPE_BY_VALUE = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}


def tensors_in(value: Any) -> list[Tensor]:
    values = value if isinstance(value, tuple | list) else [value]
    return [each for each in values if isinstance(each, Tensor)]


def _reads_on_the_host(name: str, args: Sequence[Any]) -> bool:
    if name == "__getitem__":  # torch must read such an index to know the result's shape or place
        return any(part.dtype == torch.bool or part.ndim == 0 for part in tensors_in(args[1]))
    return name in _GIVE_A_VALUE or name in _SHAPE_BY_VALUE or (name == "where" and len(args) == 1)


class NoHostReads(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if _reads_on_the_host(function.__name__, args):
            raise UserError(
                f"The step reads a tensor on the host ({function.__name__}), so it cannot be "
                "replayed. Keep to batched torch with fixed shapes, such as torch.where, or use a "
                "Gymnasium environment."
            )
        return function(*args, **kwargs or {})
