"""Turn the signals that end a job into a request to checkpoint and stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

from rc_rl.errors import STOP_SIGNALS, Interrupted

ECHO_SECONDS = 0.05  # a signal to a process group may also be passed on by a parent in it


class StopRequest:
    """While entered, a signal only sets `signal_number`. A second Ctrl-C or SIGTERM stops at once.

    A `patient` one waits for its checkpoint however often it is asked. Workers are patient, since
    each level above them repeats the request, and kills them in the end.
    """

    def __init__(self, patient: bool = False) -> None:
        self.signal_number = 0  # the first to arrive
        self.received: set[int] = set()
        self._patient, self._saving, self._asked_at = patient, False, 0.0
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.received.add(number)
        if not self.signal_number:
            self.signal_number, self._asked_at = number, time.monotonic()
            return
        insists = number == signal.SIGINT or (number == signal.SIGTERM and not self._saving)
        if insists and not self._patient and time.monotonic() - self._asked_at > ECHO_SECONDS:
            raise Interrupted(number, saved=False)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Only a second Ctrl-C cuts this short."""
        self._saving = True
        try:
            yield
        finally:
            self._saving = False

    def check(self) -> None:
        if self.signal_number:
            raise Interrupted(self.signal_number)
