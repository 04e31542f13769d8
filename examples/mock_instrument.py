"""A simulated instrument on a loopback port: a waveform generator, a fibre loop and a scope.

It shares no code with rc_rl, and differs from the default loop as a real one would: in every
parameter, and by noise, a wandering bias point and 8-bit converters. It answers these lines:

    *IDN?                           its name
    *RST                            open the loop until it is at rest
    LOOP:MODE HOLD  or  FORGET      whether the loop keeps its state from one waveform to the next
    PLAY? #<block of bytes>         a signed byte for each node in, and one for each sample out
"""

import math
import socketserver
import threading

import numpy as np
from scipy.signal import lfilter

NAME = b"rc_rl,mock instrument,0,1\n"
LEVEL_RANGE, SAMPLE_RANGE = 4.0, 1.0  # what a byte of 127 stands for

THETA, DELAY_NODES, STEPS_PER_NODE = 5e-8, 127, 40
TAU_LOW, TAU_HIGH = 1.4e-8, 1.2e-5
BETA, KAPPA, PHI, DRIVE_GAIN = 1.1, 0.7, -0.62, 0.7
LOOP_NOISE, SCOPE_NOISE = 0.003, 0.002
DRIFT, DRIFT_PERIOD = 0.015, 0.05  # of φ, in radians; and in seconds of playing


class Loop:
    """Two first-order filters after a cos², in fine steps."""

    def __init__(self) -> None:
        self.generator, self.time = np.random.default_rng(0), 0.0
        self.rest()

    def phi(self) -> float:
        return PHI + DRIFT * math.sin(math.tau * self.time / DRIFT_PERIOD)

    def rest(self) -> None:
        self.fibre = np.zeros(DELAY_NODES * STEPS_PER_NODE + 1)
        self.low = self.high = BETA * math.cos(self.phi()) ** 2

    def play(self, levels: np.ndarray) -> np.ndarray:
        pieces = np.split(levels, range(DELAY_NODES, len(levels), DELAY_NODES))
        samples = np.concatenate([self._within_one_delay(piece) for piece in pieces])
        return samples + SCOPE_NOISE * self.generator.standard_normal(len(samples))

    def _within_one_delay(self, levels: np.ndarray) -> np.ndarray:
        drive, step = levels.repeat(STEPS_PER_NODE), THETA / STEPS_PER_NODE
        delayed = (self.fibre[: len(drive)] + self.fibre[1 : len(drive) + 1]) / 2
        light = BETA * np.cos(KAPPA * delayed + DRIVE_GAIN * drive + self.phi()) ** 2
        light += LOOP_NOISE * self.generator.standard_normal(len(light))
        low = _low_pass(light, step / TAU_LOW, self.low)
        high = _low_pass(low, step / TAU_HIGH, self.high)
        self.low, self.high, self.time = low[-1], high[-1], self.time + len(levels) * THETA
        self.fibre = np.concatenate([self.fibre[len(drive) :], low - high])
        return (low - high)[STEPS_PER_NODE - 1 :: STEPS_PER_NODE]


def _low_pass(signal: np.ndarray, step: float, before: float) -> np.ndarray:
    keep = math.exp(-step)
    return lfilter([1 - keep], [1, -keep], signal, zi=[keep * before])[0]


class Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        loop, forgets = Loop(), False
        while command := self._read_command():
            if command == b"*IDN?":
                self.wfile.write(NAME)
            elif command == b"*RST":
                loop.rest()
            elif command.startswith(b"LOOP:MODE"):
                forgets = command.endswith(b"FORGET")
            elif command == b"PLAY?":
                length = int(self.rfile.read(int(self.rfile.read(1))))
                codes = np.frombuffer(self.rfile.read(length + 1)[:-1], np.int8)
                if forgets:
                    loop.rest()
                samples = loop.play(codes * (LEVEL_RANGE / 127)) / SAMPLE_RANGE
                answer = (127 * samples.clip(-1, 1)).round().astype(np.int8).tobytes()
                self.wfile.write(b"#9%09d%b\n" % (len(answer), answer))

    def _read_command(self) -> bytes:
        """Up to the end of the line, or the start of a block."""
        command = b""
        while (letter := self.rfile.read(1)) not in (b"", b"\n", b"#"):
            command += letter
        return command.strip()


def start() -> str:
    """Serve one connection, on a free port of this machine alone. Returns the VISA address."""
    server = socketserver.TCPServer(("127.0.0.1", 0), Session)

    def serve() -> None:
        with server:
            server.handle_request()

    threading.Thread(target=serve, daemon=True).start()
    return f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
