"""Each fast kernel against its plain-torch twin, in output and in carried state."""

import math

import numpy as np
import pytest
import torch
from scipy import linalg, stats

from rc_rl import ElectroOpticReservoir
from rc_rl.kernels import Launcher
from rc_rl.kernels.algebra import factorise
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import bits, stream_keys, uniform
from rc_rl.reservoirs import FunctionReservoir
from rc_rl.training.record import Record

NAN = float("nan")


def both(operation, fast, arguments):
    """The arguments as the fast kernel leaves them, and as the reference does."""
    results = []
    for backend, device in fast, ("reference", torch.device("cpu")):
        own = [a.clone().to(device) if torch.is_tensor(a) else a for a in arguments]
        Launcher(backend)(operation, *own)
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
    ("nodes", "delay", "inputs", "points"),
    [
        (1, 1, 1, [1, 3, 2]),
        (7, 2, 3, [1, 3, 2]),
        (37, 36, 5, [4, 1, 9]),
        (33, 80, 2, [2, 1, 1]),
        (131, 131, 1, [1, 9, 1]),
        (40, 39, 1, [6, 17, 15]),
        (7, 1.5, 2, [2, 4, 3]),
        (37, 20.3, 1, [5, 2, 3]),
    ],
)
def test_reservoir(fast, nodes, delay, inputs, points):
    settings = {
        "nodes": nodes,
        "delay_nodes": delay,
        "sample_phase": [0.2, 0.9, 0.5] if delay > 2 and delay % 1 else 1,
        "points": points,
        "theta": [5e-8, 3e-9, 1e-9],
        "kappa": [0.9, -0.6, 0.4],
        "tau_high": [3e-5, 3e-5, 2e-8],
        "phi": [-0.7, 0.3, 2.0],
        "noise": [0, 0.05, 0.01],
        "dac_bits": [None, None, 5],
        "washout": [0, 0, 1],
        "reset": [False, True, True],
    }
    backend, device = fast
    quick = ElectroOpticReservoir([4, 5, 6], inputs, backend=backend, **settings).to(device)
    plain = ElectroOpticReservoir([4, 5, 6], inputs, backend="reference", **settings)
    generator = torch.Generator().manual_seed(nodes)
    for step in range(3):
        arguments = (
            2 * torch.rand(3, inputs, generator=generator) - 1,
            torch.tensor([True, step != 1, True]),
            torch.full((3,), step != 2),
        )
        found, expected = (
            quick.step(*(each.to(device) for each in arguments)),
            plain.step(*arguments),
        )
        torch.testing.assert_close(
            [found, quick.state_dict()],
            [expected, plain.state_dict()],
            check_device=False,
            atol=3e-6,
            rtol=1e-5,
        )


@pytest.mark.parametrize(("nodes", "delay"), [(7, 2), (37, 80)])
def test_reservoir_with_a_table_and_drift(fast, nodes, delay):
    settings = {
        "nodes": nodes,
        "delay_nodes": delay,
        "function": [math.tanh, math.sin, math.sqrt],
        "phi": [0.3, 0, 0.5],
        "mu": [0.8, 0.8, 50],  # so the last is driven to where it has no value
        "substeps": [1, 3, 2],
        "theta": [5e-8, 3e-9, 1e-9],
        "tau_high": [None, 1e-7, None],
        "drift_rate": 0.02,
        "drift_of": ["beta", "phi", "kappa"],
        "reset": True,
    }
    backend, device = fast
    quick = FunctionReservoir([4, 5, 6], 2, backend=backend, **settings).to(device)
    plain = FunctionReservoir([4, 5, 6], 2, backend="reference", **settings)
    for step in range(3):
        arguments = (
            torch.full((3, 2), step - 0.9),
            torch.full((3,), True),
            torch.full((3,), step != 1),
        )
        found, expected = (
            quick.step(*(each.to(device) for each in arguments)),
            plain.step(*arguments),
        )
        torch.testing.assert_close(found[:2].cpu(), expected[:2], atol=3e-6, rtol=1e-5)
        assert quick.failed().tolist() == plain.failed().tolist() == [False, False, True]
        for name in "history", "filters":
            found, expected = (getattr(each, name)[:2].cpu() for each in (quick, plain))
            torch.testing.assert_close(found, expected, atol=3e-6, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(
    ("nodes", "actions"),
    [(1, 2), (5, 1), (64, 3), (67, 5), (600, 2), (600, 18), (9, 35), (2100, 2)],
)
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
    allowed = (torch.rand(agents, ring, actions) < 0.5) | (torch.arange(actions) == 1)
    arguments = [
        torch.randn(agents, ring, nodes).to(dtype),
        transitions,
        torch.tensor([5, 0, 2**33]),
        torch.tensor([11, 0, 2**33 + 8]),
        torch.tensor([True, nodes % 3 != 0, True]),  # each of the three skips the second agent
        torch.tensor([True, nodes % 3 != 1, True]),
        torch.tensor([False, nodes % 3 == 2, False]),
        torch.tensor([0.3, 0.3, 0.1 / nodes]),
        torch.tensor([True, True, False]),
        stream_keys(range(agents), Purpose.REPLAY),
        weights,
        torch.full((agents,), NAN),
        allowed if nodes in (64, 67, 9) else torch.ones(agents, 1, 1, dtype=torch.bool),
        13,
    ]
    quick, plain = both("replay", fast, arguments)
    torch.testing.assert_close(quick[10:12], plain[10:12], atol=1e-5, rtol=1e-4)
    assert [torch.equal(new, old) for new, old in zip(quick[10], weights, strict=True)] == [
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
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_readout(fast, nodes, actions, dtype):
    torch.manual_seed(nodes)
    arguments = [
        torch.randn(3, actions, nodes),
        torch.randn(3, nodes),
        torch.full((3, actions), NAN),
    ]
    torch.testing.assert_close(
        *both("readout", fast, [each.to(dtype) for each in arguments]),
        atol=1000 * torch.finfo(dtype).eps,
        rtol=0,
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(("rows", "size", "vectors"), [(1, 1, 1), (37, 21, 3), (300, 48, 2)])
def test_the_products_of_a_fit(fast, rows, size, vectors, dtype):
    torch.manual_seed(rows)
    x = torch.randn(2, rows, size).to(dtype)
    weights, factors = torch.randn(2, vectors, size), torch.randn(2, vectors, rows).relu()
    cases = {"project": [x, weights, factors * NAN], "accumulate": [x, factors, weights * NAN]}
    for operation, arguments in cases.items():
        torch.testing.assert_close(*both(operation, fast, arguments), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(("rows", "size"), [(1, 1), (37, 21), (530, 70)])
def test_gram(fast, rows, size):
    torch.manual_seed(rows)
    x, counted = torch.randn(2, rows, size), torch.rand(2, rows) < 0.8
    kept = (x * counted[..., None]).double().numpy()
    x[~counted] = NAN
    for *_, found in both("gram", fast, [x, counted, torch.full((2, size, size), NAN)]):
        np.testing.assert_allclose(found, np.tril(kept.mT @ kept), atol=2e-6 * rows)


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("size", [1, 37])
def test_a_factor_and_two_substitutions_are_scipys_solve(fast, agents, size):
    torch.manual_seed(size)
    roots, vectors = torch.randn(agents, size, 3 * size), torch.randn(agents, 2, size)
    matrices = roots @ roots.mT
    expected = [linalg.solve(a, b.T).T for a, b in zip(matrices, vectors, strict=True)]
    upper = matrices.tril().to(fast[1])
    assert not factorise(upper).any()
    assert factorise(-matrices.to(fast[1])).all()
    for side in 0, 1:
        found = vectors
        for transposed in 1, 0:
            _, found = both("substitute", fast, [upper, found, transposed])[side]
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("backward", [0, 1])
@pytest.mark.parametrize(("nodes", "delay"), [(1, 1), (7, 3), (5, 12), (131, 130)])
def test_echo(fast, nodes, delay, backward):
    torch.manual_seed(nodes)
    signal, slopes = 2 * torch.rand(2, 2, 5, 2, nodes) - 1
    arguments = [signal, slopes, torch.rand(2, 5, 2) < 0.25, torch.rand(2, 15), delay, backward]
    torch.testing.assert_close(*both("echo", fast, arguments))


@pytest.mark.parametrize(("steps", "copies"), [(1, 1), (23, 19)])
def test_scan(fast, steps, copies):
    torch.manual_seed(steps)
    values, keep = (
        torch.randn(2, 3, steps, copies).double(),
        torch.rand(2, 1, steps, copies).double(),
    )
    torch.testing.assert_close(*both("scan", fast, [values, keep]))


@pytest.mark.parametrize("agents", [1, 131])
def test_traces(agents):
    """CUDA has only the reference."""
    fast = "numba", torch.device("cpu")
    torch.manual_seed(agents)
    places = torch.randperm(agents * 20)[: agents * 7].view(agents, 7)
    arguments = [torch.randn(agents * 20), places, torch.randn(agents, 7).relu()]
    quick, plain = both("traces", fast, [*arguments, torch.randn(agents, 1)])
    assert torch.equal(quick[0], plain[0])


@pytest.mark.parametrize(("nodes", "delay"), [(16, 15), (37, 36), (50, 17), (20, 70)])
def test_copies_that_share_a_mask_equal_loops_on_their_own(nodes, delay):
    seeds = [4] * 35 + [5] * 35
    settings = {
        "nodes": nodes,
        "delay_nodes": delay,
        "reset": True,
        "kappa": [0.5] * 35 + [0.9] * 35,
    }
    together = ElectroOpticReservoir(seeds, 3, copies=35, **settings)
    alone = ElectroOpticReservoir(seeds, 3, **settings)
    torch.manual_seed(nodes)
    for step in range(9):
        given = torch.randn(70, 3), (torch.arange(70) != 20) | (step != 5), torch.rand(70) < 0.8
        torch.testing.assert_close(together.step(*given), alone.step(*given), atol=1e-6, rtol=0)
    torch.testing.assert_close(together.checkpoint(), alone.checkpoint(), atol=1e-6, rtol=0)


@pytest.mark.parametrize("nodes", [1, 2, 37, 301])
def test_detector(fast, nodes):
    torch.manual_seed(nodes)
    columns = torch.tensor([[0.1, 0, 0.2], [0, 0.3, 0.05], [1, 0.75, 0.5]])
    keys = stream_keys(range(3), Purpose.DETECTION_NOISE)[:, None]
    arguments = [torch.randn(3, nodes + 5), *columns[..., None], keys, torch.tensor([0, 5, 2**33])]
    quick, plain = both("detector", fast, [*arguments, 2, nodes])
    torch.testing.assert_close(quick, plain, atol=1e-5, rtol=0)


@pytest.mark.parametrize("agents", [1, 131])
def test_episode(fast, agents):
    torch.manual_seed(agents)
    time, last = torch.zeros(agents, dtype=torch.int64), torch.ones(agents, dtype=torch.bool)
    for _ in range(8):
        earned = torch.randn(agents).masked_fill(last, NAN)
        written = [torch.full((agents,), NAN), *(torch.rand(2, agents) < 0.5)]
        quick, plain = both(
            "episode", fast, [earned, torch.rand(agents) < 0.2, time, last, *written, 3]
        )
        torch.testing.assert_close(quick[1:], plain[1:], atol=0, rtol=0)
        time, last = plain[2:4]


@pytest.mark.parametrize(("agents", "actions"), [(1, 1), (131, 2), (300, 7)])
def test_explore(fast, agents, actions):
    torch.manual_seed(agents)
    values = torch.tensor([NAN, -torch.inf, 0, 1, 1, torch.inf])[
        torch.randint(6, (agents, actions))
    ]
    schedule = torch.rand(agents, 3) / 2
    arguments = [values, torch.randint(9, (agents,)), schedule, torch.rand(agents, 2)]
    quick, plain = both("explore", fast, [*arguments, torch.full((agents,), -1)])
    assert torch.equal(quick[-1], plain[-1])


def test_exploring_has_the_chance_epsilon_and_ties_are_broken_evenly():
    agents, epsilon = 40_000, 0.1 + 0.6 * np.exp(-0.5)
    values, schedule = torch.tensor([[1.0, 2, 2, 1]]), torch.tensor([[0.1, 0.6, 0.25]])
    draws = torch.rand(agents, 2, generator=torch.Generator().manual_seed(0))
    action, episode = torch.full((2, agents), 2)
    given = values.repeat(agents, 1), episode, schedule.repeat(agents, 1), draws
    Launcher("reference")("explore", *given, action)
    expected = agents * (epsilon / 4 + (1 - epsilon) * np.array([0, 0.5, 0.5, 0]))
    assert stats.chisquare(action.bincount(), expected).pvalue > 0.001


@pytest.mark.parametrize(("agents", "inputs"), [(1, 1), (131, 5)])
def test_record(fast, agents, inputs):
    torch.manual_seed(agents)
    budget, *state = Record([300] * agents, False, 1).buffers()
    state = [torch.randint(1, 7, budget.shape), *state]
    state[-4] += torch.randint(2, (agents,)) * 31  # so that some go round the ring
    state[0][:, 0] += state[-4]
    for _ in range(8):
        news = [torch.randn(agents, inputs), torch.randn(agents), torch.rand(agents)]
        news[0][torch.rand(agents, inputs) < 0.02] = NAN
        news[1][torch.rand(agents) < 0.02] = -torch.inf
        news += [torch.randint(4, (agents,)), torch.rand(agents) < 0.3]
        quick, plain = both("record", fast, news + state)
        torch.testing.assert_close(quick[5:], plain[5:], atol=0, rtol=0)
        state = plain[5:]
