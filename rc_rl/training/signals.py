"""Turn the signals that end a job, and a callback's wish, into a request to checkpoint and stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

from rc_rl.errors import STOP_SIGNALS, Interrupted

ECHO_SECONDS = 0.05  # a signal to a process group may also be passed on by a parent in it
BY_THE_CALLBACK = -1  # in the place of a signal's number


class StopRequest:
    """While entered, a signal only sets `signal_number`. A second Ctrl-C or SIGTERM stops at once.

    A `patient` one waits for its checkpoint however often it is asked. Workers are patient, since
    each level above them repeats the request, and kills them in the end.
    """

    def __init__(self, patient: bool = False, callback: Callable[..., Any] | None = None) -> None:
        self.callback = callback
        self.callback_error: Exception | None = None  # to raise once the checkpoint is written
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
        if self.signal_number in (0, BY_THE_CALLBACK):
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

    def consult(self, progress: object) -> None:
        """Call the callback. As in Stable-Baselines3 false means stop; None means go on."""
        if not self.callback or self.signal_number:
            return
        try:
            goes_on = (answer := self.callback(progress)) is None or bool(answer)
        except Exception as error:
            self.callback_error, goes_on = error, False
        if not (goes_on or self.signal_number):
            self.signal_number = BY_THE_CALLBACK

    def check(self) -> None:
        if self.signal_number:
            raise Interrupted(self.signal_number)
