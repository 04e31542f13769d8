"""The fast path proves itself on the machine where it runs, before anything is trained with it.

Each kernel must agree with its plain-torch twin, and the replayed step with the eager one. A pass
is not remembered: the checks take a fraction of a second, and their compiling is cached anyway.
"""

import zlib
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rc_rl import global_generators
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher, parameters, resolve_backend
from rc_rl.kernels.cases import CASES
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks

TOLERANCE = 1e-4  # of a tensor's largest value
TRIAL_AGENTS = 2
TRIAL_CHUNKS = 2  # on CUDA, the second is the first to be replayed
REPORT = (
    "Please report this with the output of `rc-rl doctor`. Until it is mended, backend=reference "
    "trains without the fast path."
)


class ProvingLauncher(Launcher):
    """Before it first launches a kernel, it compares that kernel with the reference."""

    def __init__(self, backend: str) -> None:
        super().__init__(backend)
        self.proven: set[str] = set()

    def run(self, operation: str, arguments: tuple[Any, ...]) -> None:
        if operation not in self.proven and self.backend != "reference":
            check_kernel(operation, self.backend, arguments)
            self.proven.add(operation)
        super().run(operation, arguments)


def check_kernel(operation: str, backend: str, arguments: tuple[Any, ...]) -> None:
    """Run a tiny case shaped after `arguments` on their device, and on the CPU's reference."""
    device, case = arguments[0].device, CASES[operation](*arguments)
    fast, plain = (
        [each.to(where, copy=True) if isinstance(each, Tensor) else each for each in case]
        for where in (device, "cpu")
    )
    Launcher(backend)(operation, *fast)
    Launcher("reference")(operation, *plain)
    for name, found, expected in zip(parameters(operation), fast, plain, strict=True):
        if isinstance(expected, Tensor) and not _agrees(found.cpu(), expected):
            raise UserError(
                f"The {resolve_backend(backend, device)} kernel `{operation}` disagrees with its "
                f"reference on {device}, in `{name}`, so nothing was trained. {REPORT}"
            )


def _agrees(found: Tensor, expected: Tensor) -> bool:
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    largest = float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(found, expected, rtol=0, atol=TOLERANCE * largest, equal_nan=True)


def check_replay(build: Callable[[int], Population]) -> None:
    """Run a few agents eagerly and then replayed. `build(n)` makes the batch's first n agents."""
    eager = _trial(build(TRIAL_AGENTS), replay=False)
    # The first trial compiles, and a compiler may draw numbers too, so that one is not held to it.
    if eager.drew_globally and _trial(build(TRIAL_AGENTS), replay=False).drew_globally:
        raise UserError(
            "The step draws from torch's, NumPy's or Python's own generator, so no seed would "
            "repeat it. Give a task a noise_size, and use the third argument of its move; a "
            "learner has draws_per_step."
        )
    replayed = _trial(build(TRIAL_AGENTS), replay=True) if eager.replayable else eager
    sums = replayed.checksums
    if differing := [name for name, expected in eager.checksums.items() if sums[name] != expected]:
        raise UserError(
            f"The replayed step differs from the eager one, first in {differing[0]}, so nothing "
            "was trained. Code of your own in the step may depend only on its arguments and its "
            f"tensor attributes. If there is none, this is our fault. {REPORT}"
        )


class Trial(NamedTuple):
    checksums: dict[str, int]  # of what changes; copies could take more memory than the batch
    drew_globally: bool
    replayable: bool


def _trial(population: Population, replay: bool) -> Trial:
    generators = global_generators.states()
    population.task.check_built()
    for _ in islice(chunks(population, replay), TRIAL_CHUNKS):
        pass
    checksums = {
        name: zlib.crc32(tensor.cpu().contiguous().numpy().data)
        for name, tensor in population.checkpoint().items()
    }
    return Trial(checksums, global_generators.states() != generators, population.replayable)
