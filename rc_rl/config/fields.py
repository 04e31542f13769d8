"""How a setting is declared, checked and addressed by its dotted key."""

import dataclasses
import difflib
import math
import numbers
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from rc_rl.errors import UserError

T = TypeVar("T")

_NOUNS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text, and not empty",
}


class Need(NamedTuple):
    """The condition under which a setting has any effect."""

    text: str
    holds: Callable[[Any], bool]


@dataclasses.dataclass(frozen=True)
class Declaration:
    """What is known of a setting besides its value.

    `shape` maps a value to whatever agents in one batch must share; it is None for a setting
    that may differ freely between them.
    """

    help: str
    shape: Callable[[Any], Any] | None = None
    within: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    needs: Need | None = None
    is_file: bool = False
    kind: Any = None

    def convert(self, key: str, value: Any) -> Any:
        """`value` as the declared type, or a UserError that names `key`."""
        kind = self.kind
        if isinstance(kind, UnionType):
            if value is None:
                return None
            (kind,) = set(get_args(kind)) - {NoneType}
        if get_origin(kind) is tuple:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(self._convert_one(key, item, get_args(kind)[0]) for item in items)
        return self._convert_one(key, value, kind)

    def _convert_one(self, key: str, value: Any, kind: type) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if kind in (int, float):
            valid = isinstance(value, numbers.Real) and not isinstance(value, bool)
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


def per_agent(default: Any, help: str, **details: Any) -> Any:
    """Declare a setting that may differ between the agents of one batch."""
    return dataclasses.field(default=default, metadata={"is": Declaration(help, **details)})


def structural(default: Any, help: str, **details: Any) -> Any:
    """Declare a setting whose different values go to different batches."""
    return per_agent(default, help, shape=lambda value: value, **details)


@cache
def declarations(section: type) -> dict[str, Declaration]:
    """Every setting of a config class, by dotted key."""
    found: dict[str, Declaration] = {}
    for field in dataclasses.fields(section):
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            found |= {f"{field.name}.{k}": v for k, v in declarations(field.type).items()}
        else:
            found[field.name] = dataclasses.replace(field.metadata["is"], kind=field.type)
    return found


def flatten(config: Any) -> dict[str, Any]:
    """A config, or a nested mapping, as {dotted key: value}."""
    if not isinstance(config, Mapping):
        keys = list(declarations(config.__class__))
        return dict(zip(keys, operator.attrgetter(*keys)(config), strict=True))
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """{dotted key: value} as a mapping of sections."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested


def assign(config: T, values: Mapping[str, Any], prefix: str = "") -> T:
    """A copy of `config` with checked `values`, given by dotted key."""
    section: type = type(config)
    known = declarations(section)
    checked = {}
    for key, value in values.items():
        if key not in known:
            raise unknown_key(prefix + key, [prefix + name for name in known])
        checked[key] = known[key].convert(prefix + key, value)
    changes = nest(checked)
    for name, value in changes.items():
        if isinstance(value, dict):
            changes[name] = dataclasses.replace(getattr(config, name), **value)
    return dataclasses.replace(config, **changes)  # type: ignore[type-var]


def unknown_key(key: str, known: list[str]) -> UserError:
    """The error for a key that does not exist, with the nearest that does."""
    if key.startswith("experiment."):
        return UserError("An experiment's file must begin with the line `# @package _global_`.")
    near = [name for name in known if name.endswith(f".{key}")]
    near = near or difflib.get_close_matches(key, known, n=1)
    remedy = f"Did you mean {near[0]}?" if near else "`rc-rl train --help` lists the settings."
    return UserError(f"{key} is not a setting. {remedy}")


def varying_keys(configs: Sequence[Any]) -> list[str]:
    """The keys in which `configs` differ, less those that only follow from the experiment."""
    settings = [flatten(config) for config in configs]
    presets = len({each["experiment"] for each in settings})
    return ["experiment"] * (presets > 1) + [
        key
        for key in settings[0]
        if len({(each["experiment"], each[key]) for each in settings}) > presets
    ]
