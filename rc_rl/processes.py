"""Objects that live in processes of their own, so that each core can do Python's work.

The processes are forks. They start in milliseconds, with the compiled kernels loaded, and have the
caller's task as it is now, even if a notebook has defined or changed it.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import pairwise
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import torch

from rc_rl.errors import STOP_SIGNALS, UserError

CLOSING_SECONDS = 10
PR_SET_PDEATHSIG = 1  # Linux's request for a signal when the parent ends


def even_shares(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(n * count // parts for n in range(parts + 1))]


class InProcess:
    """The object that `build` gives, here in this process. `Worker` has the same methods."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self.held = build()

    def ask(self, method: str, *arguments: Any) -> None:
        """Call a method of the object. A `Worker` does not wait for it."""
        self._question = method, arguments

    def answer(self) -> Any:
        """Return that method's result, or raise its exception."""
        method, arguments = self._question
        return getattr(self.held, method)(*arguments)

    def close(self) -> None:
        self.held.close()


class Worker(InProcess):
    """The object that `build` gives, in a single-threaded process that ends with this one.

    While no question is waiting, it calls the object's `keep_busy`, until that returns false.
    """

    def __init__(self, build: Callable[[], Any]) -> None:
        self._line, theirs = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=_serve, args=(build, theirs, os.getpid()))
        with theirs, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of threads, which BLAS always has
            self._process.start()
        self._is_asked = False

    def ask(self, method: str, *arguments: Any) -> None:
        self._is_asked = True
        with suppress(OSError):  # `answer` will give the cause
            self._line.send((method, arguments))

    def has_answered(self, seconds: float) -> bool:
        return self._line.poll(seconds)

    def answer(self) -> Any:
        try:
            result, failure = self._line.recv()
        except (EOFError, OSError):
            self._process.join()
            raise UserError(
                f"One of the run's processes ended, with the status {self._process.exitcode}. "
                "Resume the run, or add env.processes=1 to see the cause."
            ) from None
        self._is_asked = False
        if failure is None:
            return result
        name, text, trace = failure
        error = result or type(name, (Exception,), {})(text)  # a user's own may not be picklable
        error.add_note(trace)
        raise error

    def close(self) -> None:
        """Let the object close, unless it is still at work on a question, which may never end."""
        try:
            if not self._is_asked:
                self.ask("close")
                self.has_answered(CLOSING_SECONDS)
        finally:
            self._process.kill()
            self._process.join()
            self._line.close()


def ask_each(workers: Sequence[InProcess], method: str, *arguments: Any) -> list[Any]:
    for worker in workers:
        worker.ask(method, *arguments)
    return [worker.answer() for worker in workers]


def in_processes(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    """Return `function` of each part. If there are several, each has a process."""
    held = SimpleNamespace(run=function, close=lambda: None)
    start = Worker if len(parts) > 1 else InProcess
    with ExitStack() as cleanup:
        workers = [cleanup.enter_context(closing(start(lambda: held))) for _ in parts]
        for worker, part in zip(workers, parts, strict=True):
            worker.ask("run", part)
        return [worker.answer() for worker in workers]


def _serve(build: Callable[[], Any], line: Connection, parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in STOP_SIGNALS:  # a terminal or a cluster signals us all, but the parent decides
        signal.signal(number, lambda *_: None)
    gc.freeze()  # collecting the parent's objects would copy their memory
    torch.set_num_threads(1)
    held = None
    try:
        held = build()
        while os.getppid() == parent:
            while not line.poll() and hasattr(held, "keep_busy") and held.keep_busy():
                pass
            method, arguments = line.recv()
            result = getattr(held, method)(*arguments)
            sys.stdout.flush()
            line.send((result, None))
    except (Exception, SystemExit) as error:  # a user's code may call sys.exit
        if held:
            with suppress(Exception):
                held.close()
        expected = UserError(str(error)) if isinstance(error, UserError | OSError) else None
        with suppress(OSError):
            line.send((expected, (type(error).__name__, str(error), traceback.format_exc())))
