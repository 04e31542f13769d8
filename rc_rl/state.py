"""The base class of everything that holds state during training."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn

from rc_rl.config.schema import CHUNK
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher


class Stateful(nn.Module):
    """A module whose tensor attributes are all buffers, so `state_dict()` is the checkpoint.

    Buffers and children are also kept as plain attributes. `nn.Module` finds them only after
    a failed lookup, which costs as much as one of the step's small tensor operations.
    Attributes are set once. A replayed step runs no Python, so it would miss a later assignment.
    """

    launch = Launcher()

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("training", "launch") and getattr(self, name, value) is not value:
            raise UserError(
                f"{type(self).__name__}.{name} cannot be assigned again. Keep what changes in a "
                f"tensor, and change that in place: self.{name}.copy_(…)."
            )
        if isinstance(value, Tensor):
            self._buffers[name] = value
        elif isinstance(value, nn.Module):
            self._modules[name] = value
        self.__dict__[name] = value

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self.__dict__.update(self._buffers)
        return self

    def use(self, launcher: Launcher) -> None:
        """Run the kernels of this module, and of those inside it, through `launcher`."""
        for module in self.modules():
            if isinstance(module, Stateful):
                module.launch = launcher

    def chunk_draws(self, keys: Tensor, step: Tensor, width: int) -> Tensor:
        """Uniform numbers [CHUNK, B, width] from `step` [1] on, the same on every backend."""
        draws = keys.new_empty((CHUNK, len(keys), width), dtype=torch.float32)
        self.launch("random", keys, step, draws)
        return draws


def column(settings: Iterable[Any], name: str, dtype: torch.dtype = torch.float32) -> Tensor:
    """One setting of every agent, as a tensor [B]."""
    return torch.tensor([getattr(each, name) for each in settings], dtype=dtype)
