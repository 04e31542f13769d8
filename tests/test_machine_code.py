"""What the compilers make of the kernels, for machines that the tests may not have."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from rc_rl.kernels.cases import CASES


def test_triton_kernels_compile_without_spills_and_the_replay_loads_ahead():
    pytest.importorskip("triton")
    done = subprocess.run(
        [sys.executable, ROOT / "tests/compile_triton.py"],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    kernels = [json.loads(line) for line in done.stdout.splitlines()]
    for capability in 80, 90:
        names = {each["kernel"] for each in kernels if each["capability"] == capability}
        assert len(names) == len(CASES) - 3  # three share one, and `traces` has none
    updates = [each for each in kernels if "update" in each["kernel"]]
    assert {(each["NODES"], each["ACTIONS"]) for each in updates} > {(600, 18), (20_000, 2)}
    assert [each["spilled"] for each in updates] == [0] * len(updates)
    products = [each for each in kernels if each["kernel"] == "matmul_kernel"]
    assert all(
        each["spilled"] == 0 and "MMA" in each["code"] for each in products if each["TERMS"] > 32
    )

    for each in updates:
        if each["NODES"] == 600 and each["IS_HELD"]:
            loop = replay_loop(each["code"])
            assert samples_in_flight(loop) >= 3
            # With 18 actions, Triton 3.6 reads the last 88 nodes by a load too narrow to be copied.
            if each["ACTIONS"] == 2:
                assert not re.search(r"\bLDG\.", loop)  # no load from global memory blocks it


def replay_loop(code):
    (loop,) = (
        code[code.index(f"{branch[1]}:") : branch.start()]
        for branch in re.finditer(r"BRA `\((\.L_x_\d+)\)", code)
        if "LDGSTS" in code[code.index(f"{branch[1]}:") : branch.start()]
    )
    return loop


def samples_in_flight(loop):
    """The groups of asynchronous copies that a wait leaves open, over the groups of one sample."""
    left_open = min(int(count, 16) for count in re.findall(r"DEPBAR\.LE SB0, (\w+)", loop))
    return left_open / loop.count("LDGDEPBAR")


def test_editing_a_constant_leaves_no_stale_kernel(tmp_path):
    shutil.copytree(ROOT / "rc_rl", "rc_rl", ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "import torch; from rc_rl.kernels.random import cpu; draw = torch.empty(1, 1, 1); "
        "cpu.run(torch.tensor([1]), torch.tensor([0]), draw); print(float(draw))"
    )
    before = subprocess.check_output([sys.executable, "-c", script])
    assert list(tmp_path.rglob("*.nbi"))
    constants = tmp_path / "rc_rl/kernels/random/__init__.py"
    constants.write_text(constants.read_text().replace("MIX_2 = 0x94", "MIX_2 = 0x0095"))
    assert subprocess.check_output([sys.executable, "-c", script]) != before


WITHOUT_F16C = """
import numpy as np, torch
from numba import njit
from rc_rl.kernels.half import narrow, widen
from rc_rl.kernels.lanes import WIDTH, load, store

@njit
def convert(halves, widened, in_lanes, singles, narrowed):
    for i in range(len(halves)):
        widened[i] = widen(halves[i])
    for i in range(0, len(halves), WIDTH):
        store(in_lanes, i, load(halves, i))
    for i in range(len(singles)):
        narrowed[i] = narrow(singles[i], narrowed)

halves = np.arange(2**16).astype(np.int16)
exact = halves.view(np.float16).astype(np.float32)
midpoints = (exact.view(np.int32) + 2**12).view(np.float32)
scattered = np.random.default_rng(0).integers(2**32, size=10**6, dtype=np.uint32).view(np.float32)
singles = np.concatenate([exact, midpoints, (exact[:-1] + exact[1:]) / 2, scattered])
widened, in_lanes, narrowed = exact * 0, exact * 0, np.zeros(len(singles), np.int16)
convert(halves, widened, in_lanes, singles, narrowed)
np.testing.assert_array_equal(widened, exact)
np.testing.assert_array_equal(in_lanes, exact)
np.testing.assert_array_equal(narrowed.view(np.float16), singles.astype(np.float16))
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="F16C is an extension of x86")
def test_float16_converts_as_numpy_does_on_a_cpu_without_f16c():
    old_cpu = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-W", "ignore", "-c", WITHOUT_F16C]
    done = subprocess.run(command, env=os.environ | old_cpu, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
