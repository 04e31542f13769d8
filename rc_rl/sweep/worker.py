"""Train some of a run's batches in this process, so that one's failure spares the others."""

import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rc_rl.errors import UserError
from rc_rl.results import RunFolder
from rc_rl.results.files import locked, write_text
from rc_rl.training.batch import train_batch
from rc_rl.training.signals import StopRequest


def train_batches(
    run: RunFolder, batches: Sequence[int], changes: Mapping[str, Any], stop: StopRequest
) -> dict[int, str]:
    """Returns the cause of each failure, by batch."""
    failures = {}
    for index in batches:
        stop.check()
        folder = run.batch(index)
        with locked(folder.path):
            if folder.finished:
                continue
            try:
                folder.error.unlink(missing_ok=True)
                train_batch(run, index, changes, stop)
                folder.checkpoint.unlink(missing_ok=True)
            except Exception as error:
                expected = isinstance(error, UserError | OSError)
                cause = f"{type(error).__name__}: {error} (the traceback is in {folder.error})"
                failures[index] = str(error) if expected else cause
                with suppress(UserError):  # a full disk may be the cause itself
                    write_text(folder.error, f"{error}\n" if expected else traceback.format_exc())
                if index != batches[-1]:
                    print(f"batch {index + 1} failed: {failures[index]}", file=sys.stderr)
    return failures
