"""From overrides to a job.

Hydra composes the preset, once for each choice of config files. The settings that were typed go on
top of that, and the chosen components supply the rest.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from rc_rl.agents import learner_part
from rc_rl.catalogue import shipped_keys
from rc_rl.config import RunSettings
from rc_rl.config.keys import FrozenDict, freeze, is_in_a_loop, leaves, nest, prefixed
from rc_rl.errors import UserError
from rc_rl.pipeline import Config
from rc_rl.sweep.jobs import SEED_KEYS, Job
from rc_rl.sweep.overrides import Word, parse, short_errors, unresolved
from rc_rl.sweep.starts import Sources

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
COMPONENT_KEYS = ("env.id", "reservoir.kind", "agent.learner")
PRESETS = sorted(path.stem for path in (CONF / "experiment").glob("*.yaml"))
# Each is a keyword that one of Hydra 1.3 and 1.4 wants, and the other does not.
VERSION_BASE: dict[str, Any] = {"version_base": "1.3"} if hydra.__version__ < "1.4" else {}
_REPLACE: dict[str, Any] = {} if hydra.__version__ < "1.4" else {"replace": True}


class Composer:
    """`search_path` is in Hydra's form. Of two files with one name, the earlier counts."""

    def __init__(self, search_path: Sequence[str] = (f"file://{CONF}",)) -> None:
        self.search_path = list(search_path)
        self._presets: dict[tuple[str, ...], dict[str, Any]] = {}
        self._hydra: dict[tuple[str, ...], dict[str, Any]] = {}
        self._points: dict[tuple[str, ...], Job] = {}
        self._sources = Sources()

    @classmethod
    def with_folder(cls, folder: str | os.PathLike[str] | None, more: Sequence[str] = ()) -> Self:
        """A user's config folder comes before the shipped one."""
        if folder is not None and not Path(folder).is_dir():
            raise UserError(f"The config folder {folder} does not exist. It holds experiment/.")
        own = [] if folder is None else [f"file://{Path(folder).absolute()}"]
        return cls([*own, *more, f"file://{CONF}"])

    def stored(self) -> list[Any]:
        """The presets that it has composed, as plain data."""
        return _plain(list(self._presets.items()))

    @classmethod
    def from_stored(cls, stored: Sequence[Any]) -> Self:
        """It gives the same jobs, whatever has become of the presets' files."""
        composer = cls()
        composer._presets = {tuple(choices): values for choices, values in stored}
        return composer

    def store_primary(self, name: str, settings: Mapping[str, Any]) -> str:
        """Give Hydra a primary config that has `settings` below any preset's. Returns `name`.

        Names are used again, since Hydra copies all that it has stored whenever it composes.
        """
        defaults = ["_self_", "rc_rl", {"search": "grid"}, {"experiment": RunSettings.experiment}]
        own = {key: value for key, value in settings.items() if key != "experiment"}
        node = {"defaults": defaults, "hydra": {"searchpath": self.search_path}, **nest(own)}
        ConfigStore.instance().store(name, _plain(node), **_REPLACE)
        return name

    def hydra_settings(self, choices: Sequence[str], job: Job | None = None) -> DictConfig:
        """Return the `hydra` section for these choices. A ${…} may name a setting of `job`."""
        files = tuple(text for text in choices if not _is_a_folder(text))
        self._preset(files)
        settings = nest(job.values() if job else {})
        whole = OmegaConf.create(_plain(settings | {"hydra": self._hydra[files]}))
        for folder in parse([text for text in choices if _is_a_folder(text)]):
            OmegaConf.update(whole, folder.key_or_group, str(folder.value()))
        return whole.hydra

    def compose(self, overrides: Sequence[str], settings: Mapping[str, Any]) -> DictConfig:
        """Return Hydra's own composition, with its `hydra` section."""
        name = self.store_primary("rc_rl_preset", settings)
        try:
            with _own_hydra(), short_errors():
                return hydra.compose(name, list(overrides), return_hydra_config=True)
        except UnicodeDecodeError as error:
            folders = [Path(entry.removeprefix("file://")) for entry in self.search_path]
            files = (file for folder in folders for file in folder.rglob("*.yaml"))
            file = next((each for each in files if error.object in each.read_bytes()), "A preset")
            raise UserError(f"{file} is not UTF-8 text; save it as such.") from None

    def job(self, words: Sequence[Word]) -> Job:
        choices = tuple(w.text for w in words if w.values is None and not _is_a_folder(w.text))
        typed = {key: value for word in words for key, value in (word.values or {}).items()}
        values = _outranked(self._preset(choices), typed) | typed
        if "${" in str(values):
            values = _resolved(values)
            name = (*choices, str(values | dict.fromkeys(SEED_KEYS)))
        else:  # a sweep has many jobs that differ only in their seeds
            name = tuple(w.text for w in words if not w.values or w.values.keys() - SEED_KEYS)
        seeds = RunSettings.read({key: values[key] for key in SEED_KEYS if key in values}).seeds
        if name not in self._points:
            point = Config.read(values).without_seeds()
            ignored = {key: value for key, value in values.items() if key not in point.values}
            if point.run.init:
                point = self._started(point, choices, values, typed.keys()).without_seeds()
                ignored |= {key: values[key] for key in typed}
                ignored = {key: value for key, value in ignored.items() if key not in point.values}
            if (ignored.keys() - typed.keys()) - shipped_keys():
                # The preset may set up a component of the user's that the words have replaced.
                for key in (
                    Config.read(_resolved(self._preset(choices))).values.keys() - typed.keys()
                ):
                    ignored.pop(key, None)
            changed = _changed(self._preset(choices), typed)
            if point.run.init:
                changed += self._sources.of(point).changed_keys(point)
            self._points[name] = Job(point, seeds, FrozenDict(freeze(ignored)), changed)
        return self._points[name]._replace(seeds=seeds)

    def _started(
        self, point: Config, choices: tuple[str, ...], values: dict[str, Any], keys: Iterable[str]
    ) -> Config:
        """Return `point` with the settings of the agents of `init`, but for what the user changes.

        That is the typed `keys`, and whatever another preset has that theirs did not.
        """
        typed, has_preset = {key: values[key] for key in keys}, "experiment=" in " ".join(choices)
        source = self._sources.find(point.run, (point.values if has_preset else {}) | freeze(typed))
        theirs, preset, stated = source.settings["experiment"], self._preset(choices), {}
        if not has_preset:
            values = {key: source.settings.get(key) for key in ("experiment", "episodes", "steps")}
        elif point.run.experiment != theirs:
            before: dict[str, Any] = {}
            with suppress(UserError):  # their preset may be in a folder that we were not given
                before = self._preset((f"experiment={theirs}",))
            stated = {
                key: values[key]
                for key in preset.keys() & values.keys()
                if key not in before or before[key] != preset[key] or key in COMPONENT_KEYS
            }
        wanted = _outranked(stated, typed) | typed
        values = _outranked(values | source.carried(wanted), wanted) | wanted
        if values.get("agent.learner") == source.settings["agent.learner"]:
            exploration = source.exploration()
        else:
            learner = learner_part(values)
            exploration = prefixed("agent.", learner.component.taking_over(learner.settings))
        kept = wanted if "init" in preset else typed
        values |= {key: value for key, value in exploration.items() if key not in kept}
        return source.with_its_inputs(Config.read(values | {"init_point": source.point}), wanted)

    def _preset(self, choices: tuple[str, ...]) -> dict[str, Any]:
        """The flat settings that these choices of config files give."""
        if choices not in self._presets:
            if self.search_path == [f"file://{CONF}"]:
                files = tuple((file, file.read_bytes()) for file in sorted(CONF.rglob("*.yaml")))
                self._presets[choices], self._hydra[choices] = _shipped_preset(choices, files)
            else:
                self._presets[choices], self._hydra[choices] = _composed_preset(self, choices)
        return self._presets[choices]


@lru_cache(maxsize=256)
def _shipped_preset(choices: tuple[str, ...], files: object) -> tuple[dict[str, Any], Any]:
    """Hydra takes a tenth of a second, so this is kept for as long as the `files` are the same."""
    return _composed_preset(Composer(), choices)


def _composed_preset(composer: Composer, choices: tuple[str, ...]) -> tuple[dict[str, Any], Any]:
    """Return the flat settings, and the `hydra` section."""
    # A key that is no config group is set like any other, and later found to be unknown.
    keys = [text.partition("=")[0] for text in choices if not text.startswith(("+", "~"))]
    room = dict.fromkeys(
        key for key in keys if not key.startswith(("experiment", "search", "hydra"))
    )
    composed = unresolved(composer.compose(choices, room))
    section = composed.pop("hydra")
    values = _flat_preset(composed, section["runtime"]["choices"].get("experiment"))
    return {k: value for k, value in values.items() if k not in room or value is not None}, section


def _is_a_folder(text: str) -> bool:
    """Whether an override only names the run's folder, and so needs no composition of its own."""
    return text.startswith(("hydra.run.dir=", "hydra.sweep.dir="))


def _outranked(preset: dict[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """The preset, less what would keep a typed setting from taking effect.

    `episodes` replaces its `steps`, and `reservoir.kappa` the κ that it gives any one loop.
    """
    gone = {"steps"} if "episodes" in typed else set()
    gone |= {"env.layout_file"} if "env.layout" in typed else set()
    gone |= {key for key in preset for shared in typed if is_in_a_loop(key, shared)}
    return {key: value for key, value in preset.items() if key not in gone}


def _changed(preset: dict[str, Any], typed: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the typed keys that make a difference to the preset, or to any one of its loops."""
    frozen = freeze(preset)
    return tuple(
        key
        for key, value in freeze(typed).items()
        if key not in frozen
        or any(
            own != value for each, own in frozen.items() if each == key or is_in_a_loop(each, key)
        )
    )


def _flat_preset(composed: dict[str, Any], name: str) -> dict[str, Any]:
    """Keys may be nested or dotted. They land under `experiment` if Hydra missed the header."""
    remedy = "Begin the file with the line `# @package _global_`, and save it with no BOM."
    astray = composed.pop("experiment", None)
    values: dict[str, Any] = {}
    for key, value in leaves(composed):
        if values.setdefault(key, value) != value:
            raise UserError(
                f"experiment={name} gives {key} both as a dotted key and in a section. Keep one."
            )
    for key, value in leaves(astray if isinstance(astray, dict) else {}):
        if key.startswith("hydra.") or values.setdefault(key, value) != value:
            raise UserError(f"experiment={name} cannot set {key} as it is. {remedy}")
    return values | {"experiment": name}


def _resolved(values: dict[str, Any]) -> dict[str, Any]:
    """With each ${…} filled in, from the other values or from the components' defaults."""
    open_keys = [key for key, value in values.items() if "${" in str(value)]
    defaults = Config.read({k: v for k, v in values.items() if k not in open_keys}).values
    with short_errors():
        whole = OmegaConf.create(_plain(nest(defaults | values)))
        filled: Any = OmegaConf.to_container(whole, resolve=True)
    resolved = dict(leaves(filled))
    return {key: resolved.get(key) for key in values}


def _plain(value: Any) -> Any:
    """Of the ordinary lists and dicts that OmegaConf takes."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra's compose API is global, so any Hydra app around us is set aside meanwhile."""
    around = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        # This package holds no config, so only the primary config's search path counts.
        with hydra.initialize_config_module("rc_rl.sweep", job_name="train", **VERSION_BASE):
            yield
    finally:
        if around is not None:
            GlobalHydra.instance().initialize(around)
