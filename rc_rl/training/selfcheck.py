"""The fast path proves itself on the machine where it runs, before anything is trained with it.

Each kernel must agree with its plain-torch twin, and the replayed step with the eager one. A pass
is not remembered: the checks take a fraction of a second, and their compiling is cached anyway.
"""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from rc_rl.envs.stand_in import stand_in
from rc_rl.errors import UserError
from rc_rl.kernels import Launcher, parameters, resolve_backend
from rc_rl.kernels.cases import CASES
from rc_rl.kernels.random.reference import copy_seeds
from rc_rl.pipeline import Config
from rc_rl.training.audit import audit
from rc_rl.training.population import Population, is_replayable
from rc_rl.training.stepper import chunks

TOLERANCE = 1e-4  # of a tensor's largest value
TRIAL_AGENTS, TRIAL_CHUNKS = 2, 2  # on CUDA, the second chunk is the first to be replayed
REPORT = (
    "Please report this with the output of `rc-rl doctor`. Until it is fixed, backend=reference "
    "trains without the fast path."
)


def checked_launcher(
    configs: Sequence[Config], seeds: Sequence[int], device: torch.device
) -> Launcher:
    """Try a batch's components and its replayed step. The launcher proves any further kernels."""
    first, launcher = configs[0], ProvingLauncher(configs[0].run.backend)

    def build(places: Sequence[int]) -> Population:
        own_seeds = [seeds[place] for place in places]
        rows = copy_seeds(own_seeds, first.copies)
        own = [configs[place].without_hardware() for place in places]
        with device:
            task = None if first.task.component.on_device else stand_in(first.spec, rows)
            population = Population(own, own_seeds, task)
        population.use_launcher(launcher)
        return population

    if first.has_own_components:
        audit(build)
    if is_replayable(first, device):
        check_replay(partial(build, range(min(len(seeds), TRIAL_AGENTS))))
    return launcher


class ProvingLauncher(Launcher):
    """Before it first launches a kernel, it compares that kernel with the reference."""

    def __init__(self, backend: str) -> None:
        super().__init__(backend)
        self.proven: set[tuple[object, ...]] = set()

    def run(self, operation: str, arguments: tuple[Any, ...]) -> None:
        # Each type is compiled on its own, and so is each program that a kernel is given.
        program = arguments[-1] if isinstance(arguments[-1], tuple) else None
        variant = operation, arguments[0].dtype, program
        if variant not in self.proven and self.backend != "reference":
            check_kernel(operation, self.backend, arguments)
            self.proven.add(variant)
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
                f"reference on {device}, in `{name}`, so nothing was trained with it. {REPORT}"
            )


def _agrees(found: Tensor, expected: Tensor) -> bool:
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    largest = float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(found, expected, rtol=0, atol=TOLERANCE * largest, equal_nan=True)


def check_replay(build: Callable[[], Population]) -> None:
    """Run a few agents eagerly, and then again replayed."""
    eager, replayed = (_checksums(build(), replay) for replay in (False, True))
    if differing := [name for name in eager if eager[name] != replayed[name]]:
        raise UserError(
            f"The replayed step differs from the eager one, first in {differing[0]}, so nothing "
            "was trained. Code of your own in the step may depend only on its arguments and its "
            f"tensor attributes. If there is none, this is our fault. {REPORT}"
        )


def _checksums(population: Population, replay: bool) -> dict[str, int]:
    """Of what has changed after a trial. Copies could take more memory than the batch itself."""
    for _ in islice(chunks(population, replay), TRIAL_CHUNKS):
        pass
    return {
        name: zlib.crc32(tensor.cpu().contiguous().numpy().data)
        for name, tensor in population.checkpoint().items()
    }
