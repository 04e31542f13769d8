"""A bench over PyVISA, to copy and to adapt to your instrument's commands. See docs/bench.md.

PYTHONPATH=examples rc-rl train experiment=cartpole_no_velocity \
    reservoir.kind=bench reservoir.bench=visa_bench:MockBench

It has been tried on the mock instrument beside it, and on no real one.
"""

import mock_instrument
import numpy as np
import pyvisa

LEVEL_RANGE, SAMPLE_RANGE = 4.0, 1.0  # the full scales of the generator and of the scope


class VisaBench:
    def __init__(self, address: str, mode: str = "HOLD") -> None:
        self.instrument = pyvisa.ResourceManager("@py").open_resource(
            address, read_termination="\n", write_termination="\n", timeout=10_000
        )
        self.mode = mode

    def reset(self) -> None:
        self.instrument.query(f"*RST\nLOOP:MODE {self.mode}\n*IDN?")  # the answer ends the wait

    def play(self, levels: np.ndarray) -> np.ndarray:
        """[periods, nodes] → [periods, nodes]: x at the end of each node's interval."""
        codes = (127 * (levels / LEVEL_RANGE).clip(-1, 1)).round().astype(np.int8)
        self.instrument.write_binary_values("PLAY? ", codes.ravel(), "b")
        answer = self.instrument.read_binary_values("b", container=np.array)
        return answer.reshape(levels.shape) * (SAMPLE_RANGE / 127)

    def close(self) -> None:
        self.instrument.close()


class MockBench(VisaBench):
    def __init__(self, mode: str = "HOLD") -> None:
        super().__init__(mock_instrument.start(), mode)
