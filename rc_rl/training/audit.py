"""Try a user's own components, on a few agents, for the mistakes that would go unnoticed."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from rc_rl import global_generators
from rc_rl.errors import UserError
from rc_rl.training.population import Population

Build = Callable[[Sequence[int]], Population]  # some agents of the batch, by their places in it


def audit(build: Build) -> None:
    pair = build([0, -1])
    _check_built_alike(pair, build([0, -1]))
    pair.task.check_built()
    _check_policy_is_live(pair)
    _play_a_chunk(pair)  # this compiles, and a compiler may draw random numbers too

    alone, generators = build([-1]), global_generators.states()
    _play_a_chunk(alone)
    if global_generators.states() != generators:
        raise UserError(
            "The step draws from torch's, NumPy's or Python's own generator, so no seed would "
            "repeat it. Give a task a noise_size, and use the third argument of its move; a "
            "learner has draws_per_step."
        )
    resumed = build([-1])
    resumed.restore(alone.checkpoint())
    in_company, by_itself = _last_agent(pair), _last_agent(alone)
    for population in alone, resumed:
        _play_a_chunk(population)
    if name := _first_difference(alone.checkpoint(), resumed.checkpoint()):
        raise UserError(
            f"A resumed agent would differ from one that ran on, first in {name}. Keep all "
            "state in tensor attributes, not marked constant, and take random numbers from the "
            "arguments."
        )
    # Mere rounding, as by `@`, breaks only the promise of the same bits, and is let pass.
    if name := _first_difference(in_company, by_itself, tolerance=0.01):
        raise UserError(
            f"An agent does otherwise in a batch than alone, first in {name}. Keep each agent to "
            "its own row: give every sum or roll an axis, and read per-agent settings with "
            "column()."
        )


def _check_built_alike(one: Population, other: Population) -> None:
    if name := _first_difference(one.state_dict(), other.state_dict()):
        raise UserError(
            f"{name} comes out differently each time it is built, so no seed would repeat the run. "
            "Draw it from the seeds, as rc_rl.reservoirs.masks.random_weights does."
        )


def _check_policy_is_live(population: Population) -> None:
    """`evaluate` loads the trained values into the tensors that `policy` gives."""
    first, second = population.policy(), population.policy()
    for name, tensor in first.items():
        if tensor.data_ptr() != second[name].data_ptr() or tensor.shape[:1] != (2,):
            raise UserError(
                f"policy() must give `{name}` as the attribute itself, with a row for each agent, "
                "and not as a copy."
            )


def _play_a_chunk(population: Population) -> None:
    for draws in zip(*population.next_draws(), strict=True):
        population.step(*draws)
        if not population.action_space.holds(population.action):
            raise UserError(
                f"{type(population.learner).__name__} chose {population.action.tolist()}, outside "
                f"the task's {population.action_space}."
            )
    population.between_chunks()


def _last_agent(population: Population) -> dict[str, Tensor]:
    record = population.record
    sums = {"its returns": record.recent_returns, "its TD errors": record.recent_td_sums}
    parts = sums | population.policy()
    return {name: part[-1].clone() for name, part in parts.items()}


def _first_difference(
    one: Mapping[str, Tensor], other: Mapping[str, Tensor], tolerance: float = 0
) -> str | None:
    """`tolerance` is a share of a tensor's largest value."""
    for name, tensor in one.items():
        allowed = tolerance and tolerance * float(tensor.double().nan_to_num(0, 0, 0).abs().max())
        if not torch.allclose(tensor, other[name], rtol=0, atol=allowed, equal_nan=True):
            return name
    return None
