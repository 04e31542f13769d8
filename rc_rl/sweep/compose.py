"""From Hydra's overrides to checked configs, much faster than composing each job."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from rc_rl.config import Config, assign, declarations, flatten, nest
from rc_rl.config.fields import unknown_key
from rc_rl.errors import UserError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SEED_KEYS = ("seed", "num_seeds")

ConfigStore.instance().store("defaults", nest(flatten(Config())))


class Job(NamedTuple):
    point: Config  # with the default seed and num_seeds, so that equal points compare equal
    seeds: range

    @classmethod
    def of(cls, config: Config) -> "Job":
        return cls(replace(config, seed=0, num_seeds=1), config.seeds)


def _settings(composed: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])


def to_config(composed: DictConfig, experiment: str) -> Config:
    values = flatten(
        OmegaConf.to_container(_settings(composed), resolve=True, throw_on_missing=True)
    )
    return assign(Config(), values | {"experiment": experiment})


def compose(overrides: Sequence[str]) -> tuple[Config, Path]:
    """One job's config and default folder, leaving the state of any Hydra app around us alone."""
    setup_globals()
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF)))
    with short_errors():
        composed = loader.load_configuration("config", list(overrides), RunMode.RUN)
        return _config_of(composed), Path(composed.hydra.run.dir)


def _config_of(composed: DictConfig) -> Config:
    return to_config(composed, composed.hydra.runtime.choices.experiment)


class Composer:
    """Composes once for each choice of config groups, then assigns plain values directly."""

    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self.loader, self.master = loader, master
        self.parser = OverridesParser.create(loader)
        self._plain: dict[str, tuple[str, Any] | None] = {}
        self._bases: dict[tuple[str, ...], Config | None] = {}
        self._points: dict[tuple[str, ...], Config] = {}

    def job(self, overrides: Sequence[str]) -> Job:
        plain = {text: pair for text in overrides if (pair := self._plain_value(text))}
        rest = tuple(text for text in overrides if text not in plain)
        if rest not in self._bases:
            composed = self.loader.load_sweep_config(self.master, list(rest))
            self._bases[rest] = None if "${" in str(_settings(composed)) else _config_of(composed)
        if (base := self._bases[rest]) is None:  # one value may depend on another
            return Job.of(_config_of(self.loader.load_sweep_config(self.master, list(overrides))))

        values = dict(plain.values())
        seed, count = (
            declarations(Config)[key].convert(key, values.pop(key, getattr(base, key)))
            for key in SEED_KEYS
        )
        name = tuple(text for text in overrides if not text.startswith(("seed=", "num_seeds=")))
        if name not in self._points:
            self._points[name] = Job.of(assign(base, values)).point
        return Job(self._points[name], range(seed, seed + count))

    def _plain_value(self, text: str) -> tuple[str, Any] | None:
        """The key and value of an override that only sets one known setting."""
        if text not in self._plain:
            key, _, value = text.partition("=")
            if key not in declarations(Config) or key == "experiment" or "${" in value:
                self._plain[text] = None
            elif re.fullmatch(r"[1-9][0-9]*|[0-9]\.[0-9]+", value):  # Hydra's parser is slow
                self._plain[text] = key, float(value) if "." in value else int(value)
            else:
                self._plain[text] = key, self.parser.parse_override(text).value()
        return self._plain[text]


def unresolved(node: Any) -> Any:
    """Overrides as they were typed. Plain reading would fill in any ${…} too soon."""
    return OmegaConf.to_container(node, resolve=False)


def override_key(text: str) -> str:
    return text.partition("=")[0].lstrip("+~")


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
        text = f"{error}\n{error.__cause__ or ''}"
        if match := re.search(r"Could not override '([^']*)'", text):
            raise unknown_key(match[1], list(declarations(Config))) from None
        if match := re.search(r"(?:Ambiguous value for argument|Sweep parameters) '([^']*)'", text):
            raise UserError(f"{match[1]} is a sweep; add -m, or write a list as [a,b].") from None
        raise UserError(" ".join(text.split())) from None
    except ValueError as error:
        if not str(error).startswith("Config group override must be"):
            raise
        raise UserError(
            "A config group, such as experiment, takes the name of one of its files."
        ) from None
