"""All that a bench was given and gave back, as numbered .npz files in one folder."""

import itertools
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rc_rl.files import write_arrays

PIECE_BYTES, PIECE_SECONDS = 2**24, 10
WHOLE_BYTES = 2**24  # after so much, the periods that only wash out another copy's are left out


class Recording:
    """Each array has a row per period. No file that is already there is replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._numbers = folder, itertools.count()
        self._calls: list[dict[str, np.ndarray]] = []
        self._kept = np.empty(0, int)  # the periods of the latest call
        self._bytes, self._bytes_in_all, self._began = 0, 0, time.monotonic()

    def add(
        self, levels: np.ndarray, samples: np.ndarray, from_rest: bool, needed: np.ndarray | None
    ) -> None:
        """Keep one call of `play`. One with `needed` periods does not follow on from the last."""
        if self._bytes > PIECE_BYTES or time.monotonic() - self._began > PIECE_SECONDS:
            self.flush()
        is_thinned = needed is not None and self._bytes_in_all > WHOLE_BYTES
        self._kept = kept = np.sort(needed) if is_thinned else np.arange(len(levels))  # type: ignore[arg-type]
        first = np.arange(len(kept)) == 0
        call = {
            "levels": levels[kept],
            "samples": samples[kept],
            "begins_call": first,
            "from_rest": first & from_rest,
            "after_a_gap": (np.diff(kept, prepend=-2) > 1) & (needed is not None),
            "time": np.full(len(kept), time.time()),
            "is_step": np.zeros(len(kept), bool),
        }
        self._calls.append(call)
        self._bytes += (size := 2 * call["levels"].nbytes)
        self._bytes_in_all += size

    def add_steps(self, periods: np.ndarray, steps: Mapping[str, np.ndarray]) -> None:
        """Say what the task and the agent did at these `periods` of the latest call."""
        call, rows = self._calls[-1], np.searchsorted(self._kept, periods)
        call["is_step"][rows] = True
        for name, values in steps.items():
            call[name] = _blank(len(self._kept), values)
            call[name][rows] = values

    def flush(self) -> None:
        if self._calls:
            files = (self.folder / f"{number:06d}.npz" for number in self._numbers)
            models = {name: values for call in self._calls for name, values in call.items()}
            arrays = {
                name: np.concatenate(
                    [c.get(name, _blank(len(c["time"]), model)) for c in self._calls]
                )
                for name, model in models.items()
            }
            write_arrays(next(file for file in files if not file.exists()), arrays)
        self._calls, self._bytes, self._began = [], 0, time.monotonic()


def _blank(rows: int, model: np.ndarray) -> np.ndarray:
    return np.full((rows, *model.shape[1:]), np.nan if model.dtype.kind == "f" else 0, model.dtype)
