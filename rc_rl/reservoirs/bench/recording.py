"""All that a bench was given and gave back, as numbered .npz files in one folder."""

import itertools
import time
from pathlib import Path

import numpy as np

from rc_rl.files import write_arrays

PIECE_BYTES, PIECE_SECONDS = 2**24, 10


class Recording:
    """Each array has a row per period. No file that is already there is replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._numbers = folder, itertools.count()
        self._calls: list[dict[str, np.ndarray]] = []
        self._bytes, self._began = 0, time.monotonic()

    def add(self, levels: np.ndarray, samples: np.ndarray, from_rest: bool) -> None:
        """One call of `play`."""
        first = np.arange(len(levels)) == 0
        self._calls.append(
            {
                "levels": levels,
                "samples": samples,
                "begins_call": first,
                "from_rest": first & from_rest,
                "time": np.full(len(levels), time.time()),
            }
        )
        self._bytes += levels.nbytes + samples.nbytes
        if self._bytes > PIECE_BYTES or time.monotonic() - self._began > PIECE_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._calls:
            files = (self.folder / f"{number:06d}.npz" for number in self._numbers)
            arrays = {key: np.concatenate([c[key] for c in self._calls]) for key in self._calls[0]}
            write_arrays(next(file for file in files if not file.exists()), arrays)
        self._calls, self._bytes, self._began = [], 0, time.monotonic()
