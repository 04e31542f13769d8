"""`Players` in another process, since Python steps environments on only one core at a time.

The process is a new one, and not a fork, which an environment's own threads would not survive.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium
import torch

from rc_rl.envs.gym.players import Players, trial
from rc_rl.errors import UserError, one_line

CLOSING_SECONDS = 10


class RemotePlayers:
    """`ask` calls a method of its `Players`, and `answer` waits for the result."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as m; m.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for us, who then close it
            )
        self._line = Connection(ours.detach())

    def begin(self, settings: list[Any], rules: Any, keys: list[int], actions: list[Any]) -> None:
        """Its answer is the `trial` of `actions` there, or why it has no environments."""
        name = settings[0].id.rpartition(":")[2]
        registered = {name: gymnasium.registry[name]} if name in gymnasium.registry else {}
        self._line.send_bytes(cloudpickle.dumps((registered, settings, rules, keys, actions)))

    def ask(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # `answer` will say so
            self._line.send((method, arguments))

    def answer(self) -> Any:
        try:
            return self._line.recv()
        except (EOFError, OSError):
            raise UserError(
                f"A process that played the task ended, with the status {self._process.wait()}. "
                "Resume the run; or train with env.processes=1, to see the cause."
            ) from None

    def close(self) -> None:
        self._line.close()
        try:
            self._process.wait(CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()


def serve(descriptor: int) -> None:
    """Until the other end closes. A cluster signals every process, but only that end may stop."""
    for number in signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(number, lambda *_: None)
    torch.set_num_threads(1)
    with Connection(descriptor) as line, suppress(EOFError, ConnectionError):
        question = line.recv_bytes()
        try:
            registered, settings, rules, keys, actions = pickle.loads(question)
            gymnasium.registry.update(registered)
            answers, players = trial(settings[0], rules, actions), Players(settings, rules, keys)
        except Exception as error:
            line.send(one_line(error))
            return
        with closing(players):
            line.send(answers)
            while True:
                method, arguments = line.recv()
                line.send(getattr(players, method)(*arguments))
