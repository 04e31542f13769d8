"""The errors that the command line reports in one line, with no traceback."""

import signal
import traceback
from pathlib import Path

# Slurm warns of a time limit with one of the user signals.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class UserError(ValueError):
    """Bad input, or a fault of the machine that the user can mend. The message says how."""


class HardwareError(UserError):
    """A bench failed in the middle of a step."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training: at a checkpoint if `saved`, and otherwise at once."""

    def __init__(self, signal_number: int, saved: bool = True) -> None:
        super().__init__(signal_number)
        self.signal_number, self.saved = signal_number, saved


def one_line(error: BaseException) -> str:
    """An exception from a user's code: its type, its text, and where it was raised."""
    text = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    frames = traceback.extract_tb(error.__traceback__)
    return f"{text} ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else text
