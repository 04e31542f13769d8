"""The database of a study. One that an older Optuna has written is brought up to date."""

import shutil
import sqlite3
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from optuna.storages import RDBStorage
from sqlalchemy.engine import make_url

from rc_rl.errors import UserError
from rc_rl.files import atomic
from rc_rl.output import note


def open_storage(url: str | None, default_file: Path) -> Any:
    """Return the storage at `url`, or with none the one in `default_file`."""
    file = _file_of(url) if url else default_file
    here = {"creator": lambda: sqlite3.connect(default_file)}  # a path would need quoting in a URL
    connect = partial(RDBStorage, url or "sqlite://", None if url else here)
    found = connect(skip_compatibility_check=True, skip_table_creation=_has_data(file))
    if (version := found.get_current_version()) == found.get_head_version():
        return found
    found.engine.dispose()
    if version not in found.get_all_versions():
        raise UserError("The search's study is of a newer Optuna than this one. Upgrade Optuna.")
    if not file:
        raise UserError(
            "hydra.sweeper.storage is of an older Optuna. Back it up, and run "
            "`optuna storage upgrade --storage URL`."
        )
    _upgrade(file)
    return connect()


def _file_of(url: str) -> Path | None:
    parts = make_url(url)
    return Path(parts.database) if parts.get_backend_name() == "sqlite" and parts.database else None


def _has_data(file: Path | None) -> bool:
    return bool(file and file.exists() and file.stat().st_size)


def _upgrade(file: Path) -> None:
    """Upgrade a copy, so that a failure loses nothing. The original stays beside the result."""
    original = file.with_name(f"{file.name}.old")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile(file, Path(folder, "study.db")))
        storage = RDBStorage(
            f"sqlite:///{copy}", skip_compatibility_check=True, skip_table_creation=True
        )
        storage.upgrade()
        storage.engine.dispose()
        for source, target in (file, original), (copy, file):
            with atomic(target) as output:
                output.write(source.read_bytes())
    note(f"{file} was upgraded for this Optuna. {original.name} is the study as it was.")
