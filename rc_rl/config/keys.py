"""Settings by dotted key: flattening, nesting, and what to say of a key that does not exist."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rc_rl.errors import UserError

GROUPS = ("sections", "vary")  # of a reservoir's settings; any other inner name is that of a loop


class FrozenDict(dict[str, Any]):
    """A mapping as a setting's value, which must be hashable."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def freeze(value: Any) -> Any:
    """Lists as tuples and mappings as `FrozenDict`s, all the way down."""
    if isinstance(value, dict):
        return FrozenDict({key: freeze(inner) for key, inner in value.items()})
    return tuple(map(freeze, value)) if isinstance(value, list | tuple) else value


def leaves(nested: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested mapping, with its dotted key."""
    for key, value in nested.items():
        if not isinstance(key, str):
            raise UserError(
                f"{prefix.rstrip('.')} has the key {key!r}, and a run can store only keys that are "
                "text. Register an environment that needs others with its kwargs."
            )
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `leaves`."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        inner = nested
        for section in sections:
            inner = inner.setdefault(section, {})
            if not isinstance(inner, dict):
                raise UserError(f"{key} cannot be set: {section} already has a single value.")
        inner[name] = value
    return nested


def under(prefix: str, flat: Mapping[str, Any]) -> dict[str, Any]:
    """The entries whose keys begin with `prefix`, without it."""
    return {key.removeprefix(prefix): v for key, v in flat.items() if key.startswith(prefix)}


def prefixed(prefix: str, flat: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + key: value for key, value in flat.items()}


def own_name(key: str) -> str:
    """Return a key without its section or loop: `mu` or `vary.phi`."""
    parts = key.split(".")
    return ".".join(parts[-2:] if len(parts) > 1 and parts[-2] in GROUPS else parts[-1:])


def is_in_a_loop(key: str, shared: str) -> bool:
    """Say whether `key` is one loop's `shared`, as reservoir.slow.mu is one's reservoir.mu."""
    section, _, name = shared.partition(".")
    if section != "reservoir" or name in ("kind", "enabled", "loops"):  # those are of the whole
        return False
    is_a_keyword = "_kwargs." in key  # of a user's class, whatever it is called
    return (
        key.startswith("reservoir.")
        and key.endswith(f".{name}")
        and key != shared
        and own_name(key) == own_name(shared)
        and not is_a_keyword
    )


def unknown_key(key: str, known: Iterable[str]) -> UserError:
    """The error for a key that does not exist, with the nearest that does."""
    known = list(known)
    near = [name for name in known if name.endswith(f".{key}") or name.startswith(f"{key}.")]
    near = near or difflib.get_close_matches(key, known, n=1)
    remedy = f"Did you mean {near[0]}?" if near else "`rc-rl train --help` lists the settings."
    return UserError(f"{key} is not a setting. {remedy}")


def varying_keys(points: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys in which `points` differ, less those that only follow from the experiment.

    A key does not vary merely because some points lack it, or because it copies an earlier one.
    """
    seen: dict[str, dict[str, set[Any]]] = {}
    for point in points:
        for key, value in point.items():
            seen.setdefault(key, {}).setdefault(point["experiment"], set()).add(value)
    varying: list[str] = []
    for key, by_preset in seen.items():
        if max(map(len, by_preset.values())) > 1 and not _copies(key, varying, points):
            varying.append(key)
    return ["experiment", *varying] if len(seen["experiment"]) > 1 else varying


def _copies(key: str, others: Sequence[str], points: Sequence[Mapping[str, Any]]) -> bool:
    having = [point for point in points if key in point]
    return any(all(point.get(other) == point[key] for point in having) for other in others)
