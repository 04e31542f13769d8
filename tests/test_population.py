"""An agent is a function of its config and seed; and the step can be replayed."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from support import SMALL, fingerprint, preset, step_once, trained
from torch.utils._python_dispatch import TorchDispatchMode

from rc_rl.config.run import CHUNK
from rc_rl.errors import UserError
from rc_rl.training.host_reads import NoHostReads
from rc_rl.training.population import Population
from rc_rl.training.tape import Tape

NOISY = SMALL | {
    "reservoir.noise": 0.01,
    "reservoir.detection_noise": 0.01,
    "reservoir.adc_bits": 9,
}
SHORT = {"episodes": 3, "env.max_steps": 60, "agent.fit_interval": 50}
CASES = {
    "cartpole": NOISY,
    "cartpole_no_velocity": NOISY | {"episodes": 15},
    "mountain_car": NOISY | SHORT,
    "acrobot": NOISY | SHORT,
    "maze": {"episodes": 12},
    "maze_paper": {"episodes": 12},
}


@pytest.mark.parametrize(
    ("experiment", "wild"),
    [("cartpole", {"agent.alpha": 1e6}), ("maze_paper", {"agent.eta": 1e6})],
)
def test_a_diverging_agent_finishes_and_harms_no_other(experiment, wild, device):
    calm = preset(experiment, CASES[experiment])
    population = trained([preset(experiment, CASES[experiment] | wild), calm], [0, 1], device)
    assert population.diverged().tolist() == [True, False]
    assert np.isfinite(population.record.episodes()["returns"]).all()
    assert fingerprint(population, 1) == fingerprint(trained(calm, [1], device), 0)


def test_the_tape_replays_a_gymnasium_task():
    config = preset(changes=SMALL | {"env.id": "Blackjack-v1", "episodes": 60})
    replayed = trained(config, range(3))
    with patch("rc_rl.training.population.is_replayable", return_value=False):
        eager = trained(config, range(3))
    assert replayed.replayable
    torch.testing.assert_close(replayed.state_dict(), eager.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("experiment", CASES)
def test_replay_gives_the_bits_of_the_eager_step(experiment, device):
    """The tape on a CPU, and the graph on CUDA."""
    config = preset(experiment, CASES[experiment])
    replayed = trained(config, range(5), device)
    with patch("rc_rl.training.population.is_replayable", return_value=False):
        eager = trained(config, range(5), device)
    assert (replayed.replayable, eager.replayable) == (True, False)
    torch.testing.assert_close(replayed.state_dict(), eager.state_dict(), atol=0, rtol=0)


class LaunchCounter(TorchDispatchMode):
    """Counts the torch operations that would be a launch: all but views and allocations."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += not function.is_view and "empty" not in function.__name__
        return function(*args, **kwargs or {})


def launches_per_step(config):
    """Of a chunk on meta tensors. They have no values, so any read on the host raises."""
    pytest.importorskip("triton")
    population = Population([config] * 2, [0, 1]).to("meta")
    addresses = {name: id(buffer) for name, buffer in population.named_buffers()}
    with (
        patch("rc_rl.kernels.resolve_backend", return_value="triton"),
        patch("triton.runtime.jit.KernelInterface.__getitem__") as kernels,
        LaunchCounter() as operations,
        NoHostReads(),  # as while a graph is captured
    ):
        population.run_chunk()
    assert addresses == {name: id(buffer) for name, buffer in population.named_buffers()}
    assert kernels.called
    return (kernels.call_count + operations.count) / CHUNK


@pytest.mark.parametrize("experiment", CASES)
def test_the_cuda_step_never_reads_a_tensor_on_the_host(experiment):
    assert launches_per_step(preset(experiment, CASES[experiment])) > 0


@pytest.mark.parametrize("changes", [{}, NOISY | {"reservoir.reset": True, "reservoir.washout": 2}])
def test_a_cartpole_step_is_at_most_40_launches(changes):
    assert launches_per_step(preset(changes=changes)) <= 40


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("Peeking", "reads a tensor on the host"),
        ("Rebinding", "wind cannot be assigned again"),
        ("Misshapen", "a column for each"),
    ],
)
def test_a_task_that_would_go_wrong_silently_is_refused(task, message):
    with pytest.raises(UserError, match=message):
        trained(preset(changes=SMALL | {"env.id": f"probes:{task}-v0"}), [0])


def test_the_kernels_get_contiguous_inputs():
    population = Population(
        [preset(changes=SMALL | {"env.id": "probes:Transposed-v0"})] * 3, [0, 1, 2]
    )
    inputs, _ = step_once(population)
    assert inputs.is_contiguous()


def test_the_tape_has_the_eager_bits_with_or_without_a_short_cut():
    def step(state, draw):
        values, places = (draw**2).max(0)
        state[0] = 1 - values.flip(0)[0] / places.sum().clamp(min=1)
        state += torch.zeros(3).index_add(0, places % 3, values)
        state[2] += torch.nn.functional.relu(draw * 2, inplace=True).sum()
        state[1:] += torch.where(draw[0, :2] > 0, 0.5, -0.5)
        state[1:] += torch.tensor([1.0, 2.0]) * (places[:2] / 2) + draw.float()[0, 0]
        state += torch.where(draw[0] > 0, draw[1].double(), draw[2]).sqrt().nan_to_num()
        state += torch.where(draw[1] > 0, state, places).copysign(draw[3])
        state += torch.cat([places[:1], draw[0, :2]], 0) + torch.cat([draw[1, :1], state[1:]], 0)

    eager, taped = torch.zeros(3), torch.zeros(3)
    tape = Tape(lambda draw: step(taped, draw))
    draws = torch.randn(5, 4, 3, generator=torch.Generator().manual_seed(0))
    for draw in draws:
        step(eager, draw)
    tape(draws[:3])
    tape(draws[3:])
    assert torch.equal(taped, eager)


def test_a_whole_chunk_agrees_with_the_reference(fast):
    backend, device = fast
    small = {
        "reservoir.nodes": 9,
        "agent.batch_size": 2,
        "agent.memory_size": 20,
        "agent.memory_dtype": "float32",
    }
    states = []
    for name in backend, "reference":
        with device:
            population = Population([preset(changes=small | {"backend": name})], [3])
        population.run_chunk()
        states.append(population.state_dict())
    torch.testing.assert_close(*states, atol=1e-4, rtol=1e-4)


def test_looking_for_divergence_copies_no_weights():
    population = Population([preset("maze")] * 8, range(8))
    with torch.profiler.profile(profile_memory=True) as profile:
        population.diverged()
    assert max(event.cpu_memory_usage for event in profile.events()) < 1000


@pytest.mark.gpu
def test_the_last_agent_is_right_past_two_billion_elements():
    config, agents = preset(changes={"episodes": 6}), 1900
    if torch.cuda.mem_get_info()[0] < 6e9:
        pytest.skip("needs 6 GB on the GPU")
    crowd = trained(config, range(agents), "cuda")
    assert crowd.learner.memory.features.numel() > 2**31
    assert fingerprint(crowd, agents - 1) == fingerprint(trained(config, [agents - 1], "cuda"), 0)


def test_the_tape_tells_the_method_where_from_the_function():
    def step(state, draw):
        state.copy_((draw > 0.5).where(draw > 0.2, state))

    draws = torch.rand(6, 40, generator=torch.Generator().manual_seed(0))
    eager, taped = torch.ones(2, 40, dtype=torch.bool)
    Tape(lambda draw: step(taped, draw))(draws)
    for draw in draws:
        step(eager, draw)
    assert torch.equal(taped, eager)
