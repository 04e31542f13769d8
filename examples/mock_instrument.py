"""A simulated instrument on a loopback port: a waveform generator, a fibre loop and a scope.

It shares no code with rc_rl, and differs from the default loop as a real one would: in every
parameter, and by noise, a wandering bias point, a delay that is no whole number of nodes, a cable
to the scope, and 8-bit converters. It answers these lines:

    *IDN?                           its name
    *RST                            open the loop until it is at rest
    LOOP:MODE HOLD  or  FORGET      whether the loop keeps its state from one waveform to the next
    PLAY? #<block of bytes>         a signed byte for each node in, and one for each sample out
    CAPTURE? #<block of bytes>      the same in, and the scope's raw trace out, in unsigned bytes
"""

import math
import socketserver
import threading
import time

import numpy as np
from scipy.signal import lfilter

NAME = b"rc_rl,mock instrument,0,1\n"
LEVEL_RANGE, SAMPLE_RANGE = 4.0, 1.0  # what a byte of 127 stands for

THETA, DELAY_NODES, STEPS_PER_NODE = 5e-8, 127.4, 40
TAU_LOW, TAU_HIGH = 1.4e-8, 1.2e-5
BETA, KAPPA, PHI, DRIVE_GAIN = 1.1, 0.7, -0.62, 0.7
LOOP_NOISE, SCOPE_NOISE = 0.001, 0.002
DRIFT, DRIFT_PERIOD = 0.015, 0.05  # of φ, in radians; and in seconds of playing
SAMPLES_PER_NODE, LATENCY, SPARE_NODES = 8, 5.4, 10  # of a raw trace, which runs on for a while
TRACE_GAIN, TRACE_OFFSET = -150, 131  # its bytes for an x of 1 and of 0; the amplifier inverts


class Loop:
    """Two first-order filters after a cos², in fine steps."""

    def __init__(self) -> None:
        self.generator, self.time = np.random.default_rng(0), 0.0
        self.rest()

    def phi(self) -> float:
        return PHI + DRIFT * math.sin(math.tau * self.time / DRIFT_PERIOD)

    def rest(self) -> None:
        self.fibre = np.zeros(round(DELAY_NODES * STEPS_PER_NODE) + 1, np.float32)
        self.low = self.high = BETA * math.cos(self.phi()) ** 2

    def play(self, levels: np.ndarray) -> np.ndarray:
        """Return x at the end of each node's interval, as a digitiser on the generator's clock."""
        return self._with_noise(self._waveform(levels)[STEPS_PER_NODE - 1 :: STEPS_PER_NODE])

    def capture(self, levels: np.ndarray) -> np.ndarray:
        """Return x as it reaches a scope that the start of the waveform has triggered."""
        on_its_way = self.fibre[-round(LATENCY * STEPS_PER_NODE) - 1 :]
        x = np.concatenate([on_its_way, self._waveform(levels)])
        x = np.pad(x, (0, (len(levels) + SPARE_NODES) * STEPS_PER_NODE - len(x)), "edge")
        return self._with_noise(x[:: STEPS_PER_NODE // SAMPLES_PER_NODE])

    def _with_noise(self, samples: np.ndarray) -> np.ndarray:
        return samples + SCOPE_NOISE * self.generator.standard_normal(len(samples), np.float32)

    def _waveform(self, levels: np.ndarray) -> np.ndarray:
        pieces = np.split(levels, range(int(DELAY_NODES), len(levels), int(DELAY_NODES)))
        return np.concatenate([self._within_one_delay(piece) for piece in pieces])

    def _within_one_delay(self, levels: np.ndarray) -> np.ndarray:
        noise = LOOP_NOISE * self.generator.standard_normal(len(levels))
        phase = np.float32(DRIVE_GAIN * levels + self.phi() + noise).repeat(STEPS_PER_NODE)
        delayed = (self.fibre[: len(phase)] + self.fibre[1 : len(phase) + 1]) / 2
        light, step = BETA * np.cos(KAPPA * delayed + phase) ** 2, THETA / STEPS_PER_NODE
        low = _low_pass(light, step / TAU_LOW, self.low)
        high = _low_pass(low, step / TAU_HIGH, self.high)
        self.low, self.high, self.time = low[-1], high[-1], self.time + len(levels) * THETA
        x = np.float32(low - high)
        self.fibre = np.concatenate([self.fibre[len(x) :], x])
        return x


def _low_pass(signal: np.ndarray, step: float, before: float) -> np.ndarray:
    keep = math.exp(-step)
    return lfilter([1 - keep], [1, -keep], signal, zi=[keep * before])[0]


class Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    round_trip = 0.0  # seconds that each waveform takes besides

    def handle(self) -> None:
        loop, forgets = Loop(), False
        while command := self._read_command():
            if command == b"*IDN?":
                self.wfile.write(NAME)
            elif command == b"*RST":
                loop.rest()
            elif command.startswith(b"LOOP:MODE"):
                forgets = command.endswith(b"FORGET")
            elif command in (b"PLAY?", b"CAPTURE?"):
                length = int(self.rfile.read(int(self.rfile.read(1))))
                levels = np.frombuffer(self.rfile.read(length + 1)[:-1], np.int8) * (
                    LEVEL_RANGE / 127
                )
                if forgets:
                    loop.rest()
                if command == b"PLAY?":
                    codes = (
                        (127 * (loop.play(levels) / SAMPLE_RANGE).clip(-1, 1))
                        .round()
                        .astype(np.int8)
                    )
                else:
                    codes = (
                        (TRACE_OFFSET + TRACE_GAIN * loop.capture(levels))
                        .clip(0, 255)
                        .round()
                        .astype(np.uint8)
                    )
                time.sleep(self.round_trip)
                self.wfile.write(b"#9%09d%b\n" % (len(codes), codes.tobytes()))

    def _read_command(self) -> bytes:
        """Up to the end of the line, or the start of a block."""
        command = b""
        while (letter := self.rfile.read(1)) not in (b"", b"\n", b"#"):
            command += letter
        return command.strip()


def start(round_trip: float = 0.0) -> str:
    """Serve one connection, on a free port of this machine alone. Returns the VISA address."""
    session = type("Session", (Session,), {"round_trip": round_trip})
    server = socketserver.TCPServer(("127.0.0.1", 0), session)

    def serve() -> None:
        with server:
            server.handle_request()

    threading.Thread(target=serve, daemon=True).start()
    return f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
