"""Each fast kernel against its plain-torch twin, in output and in carried state."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats
from support import ROOT

from rc_rl import ElectroOpticReservoir
from rc_rl.kernels import kernel
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import bits, stream_keys, uniform

NAN = float("nan")


def both(operation, fast, arguments):
    """The arguments as the fast kernel leaves them, and as the reference does."""
    results = []
    for backend, device in fast, ("reference", torch.device("cpu")):
        own = [a.clone().to(device) if torch.is_tensor(a) else a for a in arguments]
        kernel(operation, backend, device)(*own)
        results.append([a.cpu() for a in own if torch.is_tensor(a)])
    return results


def test_bits_are_splitmix64():
    outputs = bits(torch.tensor(1234567), torch.arange(1, 4)).numpy().view(np.uint64)
    assert outputs.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize(("agents", "width"), [(1, 1), (91, 3)])
def test_draws(fast, agents, width):
    keys = stream_keys(range(agents), Purpose.AGENT)
    quick, plain = both(
        "random", fast, [keys, torch.tensor([2**33]), torch.full((4, agents, width), NAN)]
    )
    assert torch.equal(quick[-1], plain[-1])


def test_streams_are_uniform_and_unrelated():
    keys = torch.cat([stream_keys(range(4), purpose) for purpose in (Purpose.MASK, Purpose.AGENT)])
    draws = uniform(keys[:, None], torch.arange(20_000)).numpy()
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(draws) - np.eye(8)).max() < 0.03


@pytest.mark.parametrize(
    ("nodes", "delay", "inputs", "substeps"),
    [
        (1, 1, 1, [1, 3, 2]),
        (7, 2, 3, [1, 3, 2]),
        (37, 36, 5, [4, 1, 9]),
        (33, 80, 2, [2, 1, 1]),
        (131, 131, 1, [1, 9, 1]),
    ],
)
def test_reservoir(fast, nodes, delay, inputs, substeps):
    settings = {
        "nodes": nodes,
        "delay_nodes": delay,
        "substeps": substeps,
        "theta": [5e-8, 3e-9, 1e-9],
        "kappa": [0.9, -0.6, 0.4],
        "phi": [-0.7, 0.3, 2.0],
        "noise": [0, 0.05, 0.01],
        "dac_bits": [None, None, 5],
        "washout": [0, 0, 1],
    }
    backend, device = fast
    quick = ElectroOpticReservoir([4, 5, 6], inputs, backend=backend, **settings).to(device)
    plain = ElectroOpticReservoir([4, 5, 6], inputs, backend="reference", **settings)
    generator = torch.Generator().manual_seed(nodes)
    quick.states.fill_(NAN)
    for step in range(3):
        arguments = (
            2 * torch.rand(3, inputs, generator=generator) - 1,
            torch.tensor([True, step != 1, True]),
            torch.full((3,), step != 2),
        )
        quick.step(*(each.to(device) for each in arguments))
        plain.step(*arguments)
        torch.testing.assert_close(
            quick.state_dict(), plain.state_dict(), check_device=False, atol=3e-6, rtol=1e-5
        )


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(("nodes", "actions"), [(1, 2), (5, 1), (64, 3), (67, 5), (600, 2)])
def test_replay(fast, nodes, actions, dtype):
    torch.manual_seed(nodes)
    agents, ring = 3, 9
    fields = [
        torch.randint(ring, (agents, ring)),
        torch.randint(actions, (agents, ring)),
        torch.randn(agents, ring),
        0.9 * torch.randint(2, (agents, ring)),
    ]
    transitions = torch.stack(fields, 2)
    transitions[0, [2, 3, 4]] = NAN  # outside its window of 5 … 10
    weights = torch.randn(agents, actions, nodes) / nodes**0.5
    arguments = [
        torch.randn(agents, ring, nodes).to(dtype),
        transitions,
        torch.tensor([5, 0, 2**33]),
        torch.tensor([11, 0, 2**33 + 8]),
        torch.tensor([True, False, True]),
        torch.tensor([0.3, 0.3, 0.1 / nodes]),
        torch.tensor([True, True, False]),
        stream_keys(range(agents), Purpose.REPLAY),
        weights,
        torch.full((agents,), NAN),
        13,
    ]
    quick, plain = both("replay", fast, arguments)
    torch.testing.assert_close(quick[-2:], plain[-2:], atol=1e-5, rtol=1e-4)
    assert [torch.equal(new, old) for new, old in zip(quick[-2], weights, strict=True)] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("nodes", [1, 37, 1030])
def test_store(fast, nodes, dtype):
    torch.manual_seed(nodes)
    state = [
        torch.full((3, 4, nodes), NAN, dtype=dtype),
        torch.zeros(3, 4, 4),
        *torch.zeros(3, 3, dtype=torch.int64),
    ]
    for step in range(10):
        flags = [torch.rand(3) < 0.3, (torch.rand(3) < 0.7) & (state[2] > 0), torch.rand(3) < 0.9]
        news = [
            torch.randn(3, nodes),
            torch.randint(5, (3,)),
            torch.randn(3),
            *flags,
            torch.rand(3),
        ]
        quick, plain = both("store", fast, state + news)
        torch.testing.assert_close(quick, plain, atol=0, rtol=0, equal_nan=True, msg=f"step {step}")
        state = plain[:5]


@pytest.mark.parametrize(("nodes", "actions"), [(1, 1), (37, 3), (1030, 2)])
def test_readout(fast, nodes, actions):
    torch.manual_seed(nodes)
    arguments = [
        torch.randn(3, actions, nodes),
        torch.randn(3, nodes),
        torch.full((3, actions), NAN),
    ]
    torch.testing.assert_close(*both("readout", fast, arguments), atol=1e-4, rtol=1e-5)


def test_triton_kernels_compile_for_ampere_and_hopper():
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(
        [sys.executable, ROOT / "tests/compile_triton.py"],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    compiled = {tuple(line.split()[:2]) for line in done.stdout.splitlines()}
    names = ["draw_kernel", "period_kernel", "store_kernel", "update_kernel", "readout_kernel"]
    assert compiled == {(name, target) for name in names for target in ("sm_80", "sm_90")}
