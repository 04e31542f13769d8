"""How one setting is declared, and how its value is checked."""

import dataclasses
import json
import math
import numbers
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from rc_rl.config.keys import FrozenDict, freeze
from rc_rl.errors import UserError

_NOUNS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text, and not empty",
    FrozenDict: "a mapping, such as {size:5}",
}


class Need(NamedTuple):
    """The condition, on its own component's settings, under which a setting has any effect."""

    text: str
    holds: Callable[[Any], bool]


class Quantity(NamedTuple):
    """How a figure names a setting. In the symbol, `_` begins a subscript."""

    name: str
    symbol: str = ""
    unit: str = ""


@dataclasses.dataclass(frozen=True)
class Declaration:
    """What is known of a setting besides its value.

    Attributes:
        shape: Maps a value to whatever the agents of one batch must share; None if nothing.
        is_file: A run keeps its own copy of the file.
        is_code: It is `module:name`. A component used on its own also takes the object itself.
        in_evaluation: `rc-rl evaluate` may change it under the trained weights.
        only_in_training: It is 0 when trained agents play, unless it is given again.
        search: Its range in the default space of `search=optuna`, in Hydra's grammar.
        kind: Its type, which is read from its annotation.
    """

    help: str
    shape: Callable[[Any], Any] | None = None
    within: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    needs: Need | None = None
    is_file: bool = False
    is_code: bool = False
    in_evaluation: bool = False
    only_in_training: bool = False
    search: str = ""
    quantity: Quantity | None = None
    kind: Any = None

    def convert(self, key: str, value: Any) -> Any:
        """`value` as the declared type, or a UserError that names `key`."""
        kind, may_be_null, is_a_list = self._form
        if value is None and may_be_null:
            return None
        if self.is_code and callable(value):
            return value
        if is_a_list:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(self._convert_one(key, item, kind) for item in items)
        return self._convert_one(key, value, kind)

    @cached_property
    def _form(self) -> tuple[Any, bool, bool]:
        """The type of one value, whether null is allowed, and whether it is a list of them."""
        kind, may_be_null = self.kind, get_origin(self.kind) in (UnionType, Union)
        if may_be_null:
            (kind,) = set(get_args(kind)) - {NoneType}
        is_a_list = get_origin(kind) is tuple
        return get_args(kind)[0] if is_a_list else kind, may_be_null, is_a_list

    def _convert_one(self, key: str, value: Any, kind: Any) -> Any:
        if kind is str and isinstance(value, os.PathLike):
            value = os.fspath(value)
        if kind is Any or (kind is FrozenDict and isinstance(value, dict)):
            return _storable(key, value)
        if kind in (int, float):
            valid = isinstance(value, int | float | numbers.Real) and not isinstance(value, bool)
            valid = valid and abs(value) < math.inf and (kind is float or value == int(value))
        else:
            valid = isinstance(value, kind) and value != ""
        if self.choices and value not in self.choices:
            raise UserError(f"{key}={value} is unknown; choose from {', '.join(self.choices)}.")
        if not valid:
            raise UserError(f"{key}={value} must be {_NOUNS[kind]}. {self.help}")
        if self.within and not self.within[0] <= value <= self.within[1]:
            raise UserError(f"{key}={value} is out of range; use {self.range_text}.")
        return kind(value)

    @property
    def range_text(self) -> str:
        if self.within:
            return " to ".join(f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in self.within)
        return ", ".join(self.choices)


def _storable(key: str, value: Any) -> Any:
    """The value as the run's folder will give it back."""
    with suppress(TypeError):
        if (stored := freeze(json.loads(json.dumps(value)))) == freeze(value):
            return stored
    raise UserError(
        f"{key} may hold only numbers, text, lists and mappings with text keys, so that the run "
        "can store it."
    )


def per_agent(default: Any, help: str, **details: Any) -> Any:
    """Declare a setting that may differ between the agents of one batch. See `Declaration`."""
    return dataclasses.field(default=default, metadata={"is": Declaration(help, **details)})


def structural(default: Any, help: str, **details: Any) -> Any:
    """Declare a setting whose different values go to different batches."""
    return per_agent(default, help, shape=lambda value: value, **details)
