"""The settings of one component, and the choice of a component by name."""

import dataclasses
import importlib
from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from types import ModuleType
from typing import Any, Generic, Self, TypeVar, dataclass_transform, get_type_hints

from rc_rl.config.fields import Declaration, structural
from rc_rl.config.keys import FrozenDict, leaves, nest, prefixed, under
from rc_rl.errors import UserError, one_line

C = TypeVar("C")


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Settings:
    """A subclass is a frozen dataclass whose fields are `per_agent(…)` or `structural(…)`.

    A field with a plain default is structural. One whose name begins with `_` is no setting. One
    whose type is itself a `Settings` is a group, whose keys are `group.name`.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)

    @classmethod
    def read(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Take this class's own keys from the flat `values`, and check each."""
        kind: Any = cls
        own = {name: each.read(values, f"{prefix}{name}.") for name, each in _groups(kind).items()}
        for name, declared in _own_declarations(kind).items():
            key = prefix + name
            if key in values:
                own[name] = declared.convert(key, values[key])
            elif declared.kind is FrozenDict and (entries := under(f"{key}.", values)):
                own[name] = declared.convert(key, nest(entries))
        return cls(**own)

    def values(self) -> dict[str, Any]:
        """Flat: a mapping has a key for each of its entries."""
        own = {name: attrgetter(name)(self) for name in declared_by(type(self))}
        return dict(leaves(own)) if FrozenDict in map(type, own.values()) else own

    def declarations(self) -> dict[str, Declaration]:
        """For each key of `values`."""
        declared = declared_by(type(self))
        return {key: declared.get(key) or declared[key.partition(".")[0]] for key in self.values()}

    def structure(self) -> tuple[object, ...]:
        """Equal exactly if two agents with these settings can share a batch."""
        declared = declared_by(type(self)).items()
        return tuple(each.shape(attrgetter(name)(self)) for name, each in declared if each.shape)

    def unmet_needs(self) -> dict[str, str]:
        """The keys that have no effect, and what each would need."""
        needs = {name: each.needs for name, each in declared_by(type(self)).items() if each.needs}
        return {name: need.text for name, need in needs.items() if not need.holds(self)}


def declared_by(settings: Any) -> dict[str, Declaration]:
    """The settings that a `Settings` class declares, by name."""
    return _declarations(settings)


@cache
def _declarations(settings: Any) -> dict[str, Declaration]:
    declared = dict(_own_declarations(settings))
    for name, kind in _groups(settings).items():
        declared |= prefixed(f"{name}.", _declarations(kind))
    return declared


@cache
def _own_declarations(settings: Any) -> dict[str, Declaration]:
    kinds, plain = get_type_hints(settings), structural(None, "").metadata["is"]
    return {
        field.name: dataclasses.replace(field.metadata.get("is", plain), kind=kinds[field.name])
        for field in dataclasses.fields(settings)
        if not field.name.startswith("_") and field.name not in _groups(settings)
    }


@cache
def _groups(settings: Any) -> dict[str, Any]:
    fields = dataclasses.fields(settings)
    return {each.name: type(each.default) for each in fields if isinstance(each.default, Settings)}


@dataclasses.dataclass(frozen=True)
class Part(Generic[C]):
    """A component's class, and one agent's settings for it."""

    component: type[C]
    settings: Any

    @classmethod
    def read(cls, component: Any, values: Mapping[str, Any], prefix: str) -> Self:
        return cls(component, component.Settings.read(values, prefix))


def choose(key: str, name: object, shipped: Mapping[str, str], base: Any) -> Any:
    """The subclass of `base` that `name` means: one of `shipped`, or `module:Class`."""
    module, _, attribute = shipped.get(str(name), str(name)).partition(":")
    if not attribute:
        raise UserError(
            f"{key}={name} is unknown; choose from {', '.join(shipped)}, or give module:Class."
        )
    found = getattr(import_for(f"{key}={name}", module), attribute, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}={name}: {module} has no subclass of {base.__name__} by that name.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise UserError(f"{key}={name}: the class must define {', '.join(missing)}.")
    return found


def named_code(key: str, name: Any, example: str) -> Any:
    """The function or class that a setting with `is_code` stands for."""
    if callable(name):
        return name
    module, _, attribute = (name or "").partition(":")
    if not attribute:
        raise UserError(f"{key}={name or 'null'} must be module:name, such as {example}.")
    if not callable(found := getattr(import_for(f"{key}={name}", module), attribute, None)):
        raise UserError(f"{key}={name}: {module} has no function or class by that name.")
    return found


def import_for(setting: str, module: str) -> ModuleType:
    """Import the module that `setting` names, or say in a line why not."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{setting}: {error}. Install the module, or put its folder on PYTHONPATH."
        ) from None
    except Exception as error:
        raise UserError(f"{setting}: importing {module} raised {one_line(error)}.") from error
