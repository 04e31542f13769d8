"""Calls to the user's bench class, each with a time limit and a check of what it gives."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

import numpy as np

from rc_rl.errors import HardwareError, one_line
from rc_rl.output import note


class _Caller:
    """A thread that makes every call, since some drivers work only where they were opened.

    It is a daemon, so that a call which never returns cannot keep the program from ending.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._latest: Future[Any] | None = None
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        for call, answer in iter(self._calls.get, None):
            try:
                answer.set_result(call())
            except BaseException as error:  # even sys.exit
                answer.set_exception(error)

    @property
    def is_stuck(self) -> bool:
        return self._latest is not None and not self._latest.done()

    def __call__(self, what: str, call: Callable[[], Any]) -> Any:
        answer: Future[Any] = Future()
        self._latest = answer
        self._calls.put((call, answer))
        if not wait([answer], self.timeout).done:
            raise HardwareError(
                f"The bench timed out: {what} took over reservoir.timeout={self.timeout:g} s."
            )
        if error := answer.exception():
            raise HardwareError(f"The bench's {what} raised {one_line(error)}.") from error
        return answer.result()

    def end(self) -> None:
        self._calls.put(None)
        if not self.is_stuck:  # or it might still be tidying up when the program ends
            self._thread.join(self.timeout)


class Connection:
    """An open bench. If `close` is never called, it is closed when the program ends."""

    def __init__(self, make: Callable[[], Any], timeout: float) -> None:
        self._call = _Caller(timeout)
        try:
            self._bench = self._call("constructor", make)
        except HardwareError:
            self._call.end()
            raise
        self.close = weakref.finalize(self, _close, self._bench, self._call)
        self.can_reset = hasattr(self._bench, "reset")

    def reset(self) -> None:
        self._call("reset()", self._bench.reset)

    def play(self, levels: np.ndarray) -> np.ndarray:
        """Real numbers in the shape of `levels`. They may not be finite."""
        samples = self._call("play()", lambda: np.asarray(self._bench.play(levels.copy())))
        if samples.shape != levels.shape or samples.dtype.kind not in "fiu":
            raise HardwareError(
                f"The bench's play() gave the shape {samples.shape} of {samples.dtype}. It must "
                f"give a real number for each level, in the shape {levels.shape}."
            )
        with np.errstate(over="ignore"):
            return samples.astype(np.float32)


def _close(bench: Any, call: _Caller) -> None:
    """A failure here is only mentioned, so that it hides neither a result nor an earlier cause."""
    if call.is_stuck:
        call.end()
        call = _Caller(call.timeout)
    try:
        if hasattr(bench, "close"):
            call("close()", bench.close)
    except HardwareError as error:
        note(f"{error} Check that its output is off.")
    finally:
        call.end()
