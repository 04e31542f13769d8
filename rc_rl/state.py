"""The base class of everything that holds state during training."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from rc_rl.config.run import CHUNK
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher


def constant(tensor: Tensor) -> Tensor:
    """Mark a tensor that follows from the settings and seeds, so that no checkpoint holds it."""
    tensor.__dict__["is_constant"] = True
    return tensor


def column(settings: Iterable[Any], name: str, dtype: torch.dtype = torch.float32) -> Tensor:
    """One setting of every agent, as a tensor [B]."""
    return torch.tensor([getattr(each, name) for each in settings], dtype=dtype)


def may_hold(flags: Tensor) -> bool:
    """Return false if none of `flags` is set, to skip work. A GPU is never asked."""
    return flags.device.type != "cpu" or bool(flags.any())


def large_zeros(shape: tuple[int, ...], dtype: str) -> Tensor:
    """On a CPU they come from NumPy, which asks for huge pages, and so spares TLB misses."""
    if torch.get_default_device().type != "cpu":
        return torch.zeros(shape, dtype=getattr(torch, dtype))
    count, size = math.prod(shape), np.dtype(dtype).itemsize
    room = np.zeros(count + 64, dtype)
    first = -room.ctypes.data % 64 // size  # on a cache line, as torch's own are
    return torch.from_numpy(room[first : first + count].reshape(shape))


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Our code takes float32 for torch's default, whatever the program around it has chosen."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


class Stateful(nn.Module):
    """A module whose tensor attributes are all buffers. Those not `constant` are its checkpoint.

    Buffers and children are also kept as plain attributes. `nn.Module` finds them only after
    a failed lookup, which costs as much as one of the step's small tensor operations.
    Attributes are set once. A replayed step runs no Python, so it would miss a later assignment.
    """

    launch = Launcher()
    _constants: frozenset[str] = frozenset()
    _loading = False

    def __setattr__(self, name: str, value: Any) -> None:
        before = getattr(self, name, value)
        is_method = callable(before) and name not in self.__dict__
        if before is not value and not (is_method or self._loading or name in _SWITCHES):
            raise UserError(
                f"{type(self).__name__}.{name} cannot be assigned again. Keep what changes in a "
                f"tensor, and change that in place: self.{name}.copy_(…)."
            )
        if isinstance(value, Tensor):
            self._buffers[name] = value
            if value.__dict__.get("is_constant"):
                self.__dict__["_constants"] = self._constants | {name}
        elif isinstance(value, nn.Module):
            self._modules[name] = value
        self.__dict__[name] = value

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Buffers follow `.to(device)`. They keep their types, which the kernels rely on."""

        def keeping_the_type(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            return result if result.dtype == tensor.dtype else tensor.to(result.device)

        super()._apply(keeping_the_type, recurse)
        self.__dict__.update(self._buffers)
        return self

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self.__dict__["_loading"] = True  # `assign=True` sets attributes again
        try:
            super()._load_from_state_dict(*arguments)
            self.after_loading()
        finally:
            self.__dict__["_loading"] = False

    def let_change(self, name: str) -> Tensor:
        """Return a `constant` tensor that is now going to change, and so belongs in checkpoints."""
        self.__dict__["_constants"] = self._constants - {name}
        return getattr(self, name)

    def after_loading(self) -> None:
        """Work out again whatever plain attributes follow from the buffers."""

    def use_launcher(self, launcher: Launcher) -> None:
        """Run the kernels of this module, and of those inside it, through `launcher`."""
        for module in self.modules():
            if isinstance(module, Stateful):
                module.launch = launcher

    def chunk_draws(self, keys: Tensor, step: Tensor, width: int) -> Tensor:
        """Uniform numbers [CHUNK, B, width] from `step` [1] on, the same on every backend."""
        draws = keys.new_empty((CHUNK, len(keys), width), dtype=torch.float32)
        if width:
            self.launch("random", keys, step, draws)
        return draws

    def dot(self, rows: Tensor, vector: Tensor) -> Tensor:
        """[B, A, N] · [B, N] → [B, A] in float32, with the same bits in any batch.

        With C vectors in turn for each agent, it is [B, A, N] · [B · C, N] → [B · C, A].
        """
        if rows.dim() != 3 or vector.shape[1:] != rows.shape[2:] or len(vector) % len(rows):
            raise UserError(f"dot needs [B, A, N] and [B, N], not {rows.shape} and {vector.shape}.")
        values = vector.new_empty((len(vector), rows.shape[1]), dtype=torch.float32)
        self.launch("readout", rows.float().contiguous(), vector.float().contiguous(), values)
        return values

    def cut_to(self, agents: slice, total: int) -> Self:
        """Return a view of some of the `total` agents, which shares this module's own tensors."""
        view, tensors = copy.copy(self), dict(self.named_buffers(recurse=False))
        for name, tensor in tensors.items():
            if rows := len(tensor) // total:
                tensors[name] = tensor[agents.start * rows : agents.stop * rows]
        view.__dict__.update(tensors, _buffers=tensors)
        return view

    def checkpoint(self) -> dict[str, Any]:
        """What changes, by name."""
        return {name: tensor for name, tensor, fixed in self._named_tensors() if not fixed}

    def changing_paths(self) -> list[str]:
        """Return the path of each tensor that is not constant, as `get_buffer` takes it."""
        pairs = zip(self.state_dict(), self._named_tensors(), strict=True)
        return [path for path, (_, _, fixed) in pairs if not fixed]

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Load a `checkpoint`. Any constants that it holds must be the present ones."""
        paths = self.state_dict()
        for (name, tensor, fixed), path in zip(self._named_tensors(), paths, strict=True):
            stored = saved.get(path, saved.get(name))
            if stored is None and fixed:
                continue
            if stored is None or stored.shape != tensor.shape:
                raise UserError(
                    f"The checkpoint has no `{name}` that fits {type(self).__name__}. Put back the "
                    "code and the run.json that the run began with."
                )
            if not fixed:
                tensor.copy_(stored)
            elif not torch.allclose(stored.to(tensor), tensor, atol=1e-12):
                raise UserError(
                    f"The checkpoint was trained with another `{name}` than run.json now gives. "
                    "Put back the run.json that the run began with."
                )

    def _named_tensors(self) -> list[tuple[str, Tensor, bool]]:
        """Each tensor's name, itself, and whether it is constant.

        The name is the attribute's alone, so that it survives a move into or out of a helper
        module. Only tensors that share one go by their whole paths.
        """
        tensors = self.state_dict()
        uses = Counter(path.rpartition(".")[2] for path in tensors)
        named = []
        for path, tensor in tensors.items():
            owner, _, name = path.rpartition(".")
            fixed = name in getattr(self.get_submodule(owner), "_constants", ())
            named.append((name if uses[name] == 1 else path, tensor, fixed))
        return named


_SWITCHES = ("training", "launch")  # attributes that may be set again
