"""Where a command puts its files, so that it overwrites nobody's."""

import itertools
from datetime import datetime
from pathlib import Path

from rc_rl.errors import UserError


def output_folder(given: Path | None, default: Path) -> Path:
    """`given`, which must be empty; else the first of `default`, `default-2`, … that is new."""
    if given:
        if given.exists() and (not given.is_dir() or any(given.iterdir())):
            raise UserError(f"--out {given} is not an empty folder. Choose another, or empty it.")
        return given
    numbered = (default.with_name(f"{default.name}-{n}") for n in itertools.count(2))
    return next(path for path in itertools.chain([default], numbered) if not path.exists())


def dated(kind: str) -> Path:
    return Path("outputs") / f"{kind}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
