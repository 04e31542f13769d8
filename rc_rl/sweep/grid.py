"""The one grid expander, and the checks that every grid of jobs gets before any is trained."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from hydra.core.override_parser.types import Override

from rc_rl.config.keys import varying_keys
from rc_rl.errors import UserError
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.jobs import SEED_KEYS, Job, check_distinct_seeds, check_keys, check_size
from rc_rl.sweep.overrides import Word, count, read_word, texts_of, unresolved

T = TypeVar("T")


class Axis(NamedTuple):
    """One key's values. It may be swept and still have only one."""

    key: str
    words: list[Word]
    swept: bool


def axes_of(overrides: Sequence[Override]) -> list[Axis]:
    check_size(math.prod(map(count, overrides)))
    return [
        Axis(each.key_or_group, list(map(read_word, texts_of(each))), each.is_sweep_override())
        for each in overrides
    ]


def combinations(axes: Sequence[Sequence[T]]) -> list[tuple[T, ...]]:
    """One value from each axis, in every way; the last axis varies fastest."""
    check_size(size := math.prod(map(len, axes)))
    if not size:
        raise UserError("The sweep has no jobs: one of its ranges is empty.")
    return list(itertools.product(*axes))


def checked_jobs(
    composer: Composer, axes: Sequence[Axis], searched: Sequence[Word] = ()
) -> list[Job]:
    """`searched` has a value for each further key that a search will vary."""
    jobs, agents = [], 0
    for words in combinations([axis.words for axis in axes]):
        jobs.append(composer.job(words))
        agents += len(jobs[-1].seeds)
        check_size(agents)
    given = {key: axis.swept for axis in axes for word in axis.words for key in word.values or ()}
    keys = [key for word in searched for key in word.values or ()]
    swept = [key for key in (*filter(given.get, given), *keys) if key not in SEED_KEYS]
    # A value for every loop counts only once it is typed.
    for_loops = [
        word
        for word, key in zip(searched, keys, strict=False)
        if any(job.point.reached_by(key) != [key] for job in jobs)
    ]
    typed = combinations([axis.words for axis in axes]) if for_loops else []
    check_keys([composer.job([*words, *for_loops]) for words in typed] or jobs, given, swept)
    check_distinct_seeds(jobs)
    return jobs


def column_keys(swept: Sequence[str], jobs: Sequence[Job]) -> list[str]:
    """The settings that tell the points apart. A swept section or group gives those it changes."""
    points = [point.values for point in {id(job.point): job.point for job in jobs}.values()]
    plain = [key for key in swept if any(key in point for point in points)]
    changed = varying_keys(points) if len(plain) < len(swept) else []
    return [key for key in dict.fromkeys(plain + changed) if key not in SEED_KEYS]


def fixed_files(axes: Sequence[Axis]) -> list[str]:
    """Return the overrides that choose config files or set Hydra's own keys, and are not swept."""
    return [axis.words[0].text for axis in _of_files(axes) if not axis.swept]


def check_one_launch(composer: Composer, axes: Sequence[Axis]) -> None:
    """Refuse a sweep over config files that differ in their folder, launcher or sweeper."""
    if not any(axis.swept for axis in _of_files(axes)):
        return
    common = unresolved(composer.hydra_settings(fixed := fixed_files(axes)))
    for words in combinations([axis.words for axis in _of_files(axes)]):
        own = unresolved(composer.hydra_settings(texts := [word.text for word in words]))
        for key in "launcher", "sweeper", "run", "sweep":
            if own[key] != common[key]:
                raise UserError(
                    f"{' '.join(text for text in texts if text not in fixed)} sets hydra.{key}, "
                    "which must be one for a whole sweep. Give that on the command line, or train "
                    "each on its own."
                )


def _of_files(axes: Sequence[Axis]) -> list[Axis]:
    return [axis for axis in axes if axis.words and axis.words[0].values is None]
