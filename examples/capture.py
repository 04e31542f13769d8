"""Play random levels on the mock bench, and save them and the raw trace as a scope would.

PYTHONPATH=examples python examples/capture.py
rc-rl calibrate trace.csv --levels levels.npy
"""

import numpy as np
from mock_instrument import SAMPLES_PER_NODE, THETA
from visa_bench import MockBench

PERIODS, NODES = 150, 128

if __name__ == "__main__":
    # Levels that the DAC can put out exactly, and that reach across a whole fringe.
    levels = np.random.default_rng(0).integers(-63, 64, (PERIODS, NODES)) * 4 / 127
    bench = MockBench()
    trace = bench.capture(levels)
    bench.close()
    np.save("levels.npy", levels)
    header = f"Model,Mock scope\nRecord length,{len(trace)}\nTime (s),CH1 (code)"
    table = np.column_stack([np.arange(len(trace)) * THETA / SAMPLES_PER_NODE, trace])
    np.savetxt("trace.csv", table, ["%.6e", "%d"], ",", header=header, comments="")
