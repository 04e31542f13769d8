"""Compile the Triton kernels with the arguments of a real step, on a machine with no GPU.

It needs a process of its own, since a kernel is defined for either the interpreter or the compiler.
"""

from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from rc_rl.config import Config, assign
from rc_rl.training.population import Population

compiled = {}


def compile_instead(function, *arguments, grid, warmup, num_warps, **constants):
    types = dict(zip(function.arg_names, map(mangle_type, arguments), strict=False))
    types |= dict.fromkeys(constants, "constexpr")
    aligned = {
        (n,): [["tt.divisibility", 16]] for n, a in enumerate(arguments) if torch.is_tensor(a)
    }
    for capability in (80, 90):
        key = (function.__name__, capability, str(types), str(constants))
        if key not in compiled:
            source = ASTSource(function, types, constants, aligned)
            target = GPUTarget("cuda", capability, 32)
            compiled[key] = triton.compile(source, target, {"num_warps": num_warps})
            print(function.__name__, f"sm_{capability}", len(compiled[key].asm["cubin"]), "bytes")


if __name__ == "__main__":
    with (
        patch.object(JITFunction, "run", compile_instead),
        patch("rc_rl.kernels.resolve_backend", return_value="triton"),
    ):
        odd = {"reservoir.nodes": 1, "env.id": "Acrobot-v1", "agent.memory_dtype": "float32"}
        for changes in {}, odd:
            population = Population([assign(Config(), changes)], [0])
            population.run_chunk(population.step)
