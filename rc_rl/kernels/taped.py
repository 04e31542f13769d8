"""Python code that the CPU's tape records as one operation, and calls again at each replay."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch.overrides import handle_torch_function, has_torch_function

Call = Callable[[], None]


def with_binding(bind: Callable[..., Call]) -> Callable[..., None]:
    """A function of tensors, from one that gets them once and gives what to call each time."""

    def run(*arguments: Any) -> None:
        if has_torch_function(arguments):
            return handle_torch_function(run, arguments, *arguments)
        return bind(*arguments)()

    run.bind = bind  # type: ignore[attr-defined]
    return run


def as_one_operation(function: Callable[..., None]) -> Callable[..., None]:
    """`function` may read its tensors on the host, and must change them in place."""
    return with_binding(partial(partial, function))
