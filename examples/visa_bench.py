"""A bench over PyVISA, to copy and to adapt to your instrument's commands. See docs/bench.md.

PYTHONPATH=examples rc-rl train experiment=cartpole_no_velocity \
    reservoir.kind=bench reservoir.bench=visa_bench:MockBench

It has been tried on the mock instrument beside it, and on no real one.
"""

import socket

import mock_instrument
import numpy as np
import pyvisa

from rc_rl.reservoirs import Alignment

LEVEL_RANGE, SAMPLE_RANGE = 4.0, 1.0  # the full scales of the generator and of the digitiser


class VisaBench:
    """`library` is PyVISA's: "@py", "@ivi" or a file. By default it is a vendor's, if there is one.

    With the `alignment` from `rc-rl calibrate`, the node states are cut out of the scope's raw
    trace. Without it, the instrument must give one sample for each node itself.
    """

    def __init__(
        self, address: str, mode: str = "HOLD", library: str = "", alignment: str | None = None
    ) -> None:
        self.alignment = Alignment.load(alignment) if alignment else None
        self.instrument = pyvisa.ResourceManager(library).open_resource(
            address, read_termination="\n", write_termination="\n", timeout=10_000
        )
        send_at_once(self.instrument)
        self.mode = mode
        self.reset()

    def reset(self) -> None:
        self.instrument.query(f"*RST\nLOOP:MODE {self.mode}\n*IDN?")  # the answer ends the wait

    def play(self, levels: np.ndarray) -> np.ndarray:
        """[periods, nodes] → [periods, nodes]: each node's state."""
        if self.alignment:
            return self.alignment(self.capture(levels), levels.shape)
        return self._ask("PLAY? ", levels, "b").reshape(levels.shape) * (SAMPLE_RANGE / 127)

    def capture(self, levels: np.ndarray) -> np.ndarray:
        """Return the scope's raw trace."""
        return self._ask("CAPTURE? ", levels, "B")

    def _ask(self, command: str, levels: np.ndarray, kind: str) -> np.ndarray:
        codes = (127 * (levels / LEVEL_RANGE).clip(-1, 1)).round().astype(np.int8)
        self.instrument.write_binary_values(command, codes.ravel(), "b")
        # A block says how long it is. Reading by lines would stop at each of its bytes that is 10.
        with self.instrument.read_termination_context(None):
            digits = int(self.instrument.read_bytes(2)[1:])
            length = int(self.instrument.read_bytes(digits))
            return np.frombuffer(self.instrument.read_bytes(length + 1)[:-1], kind)

    def close(self) -> None:
        self.instrument.close()


def send_at_once(instrument: pyvisa.Resource) -> None:
    """Switch off Nagle's algorithm, which holds the end of each long write back for about 40 ms.

    A vendor's library does so itself. PyVISA-py does not, and refuses VISA's attribute for it.
    """
    session = getattr(instrument.visalib, "sessions", {}).get(instrument.session)
    if isinstance(link := getattr(session, "interface", None), socket.socket):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class MockBench(VisaBench):
    def __init__(
        self, mode: str = "HOLD", alignment: str | None = None, round_trip: float = 0.0
    ) -> None:
        super().__init__(mock_instrument.start(round_trip), mode, "@py", alignment)
