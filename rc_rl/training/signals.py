"""Turn the signals that end a job into a request to checkpoint and stop."""

import signal
import threading
from types import FrameType
from typing import Any, Self

from rc_rl.errors import Interrupted

# Slurm warns of a time limit or a pre-emption with one of the user signals.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class StopRequest:
    """While entered, a signal only sets `signal_number`. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal_number = 0  # the first to arrive
        self.received: set[int] = set()
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.signal_number = self.signal_number or number
        self.received.add(number)

    def check(self) -> None:
        if self.signal_number:
            raise Interrupted(self.signal_number)
