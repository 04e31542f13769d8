"""Compile the Triton kernels for real launches, with no GPU, and print what the code is like.

It needs a process of its own, since a kernel is defined for either the interpreter or the compiler.
"""

import json
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
import triton
from support import preset, step_once
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction, create_function_from_signature

from rc_rl.kernels.cases import CASES
from rc_rl.kernels.echo import cuda as echo
from rc_rl.kernels.replay import cuda as replay
from rc_rl.training.population import Population

TOOLS = Path(triton.__file__).parent / "backends/nvidia/bin"
REPLAY_SHAPES = [(600, 18), (128, 18), (600, 256), (20_000, 2)]  # nodes, actions


@cache
def inspect(cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        usage, code = (
            subprocess.check_output([TOOLS / tool, option, file.name], text=True)
            for tool, option in (("cuobjdump", "-res-usage"), ("nvdisasm", "-c"))
        )
    return {"spilled": int(re.search(r"STACK:(\d+)", usage)[1]), "code": code}


def compile_instead(function, *arguments, grid, warmup, **keywords):
    for capability in 80, 90:
        target = GPUTarget("cuda", capability, 32)
        backend = make_backend(target)
        bind = create_function_from_signature(function.signature, function.params, backend)
        options, *source = function._pack_args(backend, keywords, *bind(*arguments, **keywords))
        compiled = triton.compile(ASTSource(function, *source), target, vars(options))
        line = {"kernel": function.__name__, "capability": capability, **keywords}
        print(json.dumps(line | inspect(compiled.asm["cubin"])))


def compile_a_step(changes, experiment="cartpole", updates=False):
    population = Population([preset(experiment, changes)], [0])
    step_once(population)
    if updates:
        steps = population.learner.update_interval
        population.learner.between_chunks(steps, torch.tensor([True]), torch.zeros(1).double())


def compile_the_replay(nodes, actions):
    population = Population([preset(changes={"reservoir.nodes": 1})], [0])
    features, *rest, weights, errors, allowed, _ = CASES["replay"](
        population.learner.memory.features,
        population.learner.weights,
        None,
        population.learner.memory.allowed,
        64,
    )
    features, weights = features.new_zeros(1, 2001, nodes), weights.new_zeros(1, actions, nodes)
    replay.run(features, *rest, weights, errors, allowed, 64)


if __name__ == "__main__":
    with (
        patch.object(JITFunction, "run", compile_instead),
        patch("rc_rl.kernels.resolve_backend", return_value="triton"),
    ):
        compile_a_step({"reservoir.adc_bits": 8})
        off_the_grid = {"reservoir.delay_nodes": 9.5, "reservoir.sample_phase": 0.5}
        compile_a_step({"reservoir.kind": "mackey_glass"} | off_the_grid)
        compile_a_step({"reservoir.nodes": 1, "agent.memory_dtype": "float32"})
        compile_a_step({"reservoir.kind": "laser", "reservoir.substeps": 8})
        compile_a_step({}, "general", updates=True)
        echo.run(*CASES["echo"](5, 1))
        for shape in REPLAY_SHAPES:
            compile_the_replay(*shape)
