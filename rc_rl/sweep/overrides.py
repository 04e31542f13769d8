"""Hydra's overrides: reading them, counting their values, and short errors for Hydra's own."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from rc_rl.config import RunSettings
from rc_rl.config.keys import leaves
from rc_rl.errors import UserError

SECTIONS = ("env", "reservoir", "agent")
RUN_KEYS = set(RunSettings().values()) - {"experiment"}


class Word(NamedTuple):
    """One override with one value."""

    text: str
    values: Mapping[str, Any] | None  # the settings that it gives; None if Hydra must compose it


@lru_cache(maxsize=2**16)
def read_word(text: str) -> Word:
    key, _, value = text.partition("=")
    key = key.lstrip("+")
    is_setting = key in RUN_KEYS or (key.partition(".")[0] in SECTIONS and "." in key)
    if is_setting and re.fullmatch(r"[1-9][0-9]*|[0-9]\.[0-9]+", value):  # Hydra's parser is slow
        return Word(text, {key: float(value) if "." in value else int(value)})
    (override,) = parse([text])
    parsed = override.value()
    if key == "experiment" and not isinstance(parsed, str):
        raise UserError("A config group, such as experiment, takes the name of one of its files.")
    if is_setting or (key in SECTIONS and isinstance(parsed, dict)):
        return Word(text, dict(leaves({key: parsed})))
    return Word(text, None)


def parse(texts: Sequence[str]) -> list[Override]:
    """Of two overrides with one key, the later counts."""
    with short_errors():
        overrides = OverridesParser.create().parse_overrides(list(texts))
    last = {override.get_key_element(): override for override in overrides}
    return [override for override in overrides if override is last[override.get_key_element()]]


def with_sweeper_params(sweeper: Any, typed: Sequence[Override]) -> list[Override]:
    """Return the sweeper's own `params`, and then the command line's overrides."""
    params, keys = unresolved(sweeper).get("params") or {}, {o.get_key_element() for o in typed}
    return [*parse([f"{key}={value}" for key, value in params.items() if key not in keys]), *typed]


def count(override: Override) -> int:
    """How many values an override has."""
    if not override.is_sweep_override():
        return 1
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line} needs a search, such as search=optuna.")
    sweep = override.value()
    if isinstance(sweep, RangeSweep):  # its values may be too many to list
        if not sweep.step:
            raise UserError(f"{override.input_line} needs a step other than 0.")
        return max(math.ceil((sweep.stop - sweep.start) / sweep.step), 0)  # type: ignore[operator]
    return len(list(override.sweep_string_iterator()))


def texts_of(override: Override) -> list[str]:
    """An override for each of its values."""
    if not override.is_sweep_override():
        return [override.input_line or ""]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def unresolved(node: Any) -> Any:
    """Plain lists and dicts, as they were typed. Plain reading would fill in any ${…} too soon."""
    return OmegaConf.to_container(node, resolve=False)


@contextmanager
def short_errors() -> Iterator[None]:
    """Report Hydra's and OmegaConf's complaints as UserErrors."""
    try:
        yield
    except MissingConfigException as error:
        choices = f" Choose from {', '.join(error.options)}." if error.options else ""
        name = "=".join(str(error.missing_cfg_file).rsplit("/", 1))
        raise UserError(f"{name} is not a config file.{choices}") from None
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read the override {error.override!r}. Write key=value, and quote a value that "
            "has spaces or signs: \"key='a value'\"."
        ) from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if isinstance(error.__cause__, UserError):  # from one of our plugins
            raise error.__cause__ from None
        raise UserError(" ".join(f"{error} {error.__cause__ or ''}".split())[:500]) from None
