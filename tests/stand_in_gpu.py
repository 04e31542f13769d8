"""A stand-in for a GPU, with which the whole CUDA path runs on a CPU.

Its tensors are CPU tensors with a mark on their storage. They claim to be on `cuda:0`, and CUDA's
rules about devices hold for them. Each kernel's CUDA wrapper runs, with Triton's launches checked
and not made; the CPU's kernel then gives the values. It says nothing of speed or of rounding.
"""

import importlib
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

import rc_rl.kernels

CUDA = torch.device("cuda", 0)
FROM_HOST_DATA = ("tensor", "as_tensor", "new_tensor")
WAITS = ("_local_scalar_dense", "nonzero", "equal", "_linalg_check_errors")
CUBLAS = ("mm", "bmm", "addmm", "baddbmm", "baddbmm_", "mv", "dot")


@contextmanager
def plain_torch():
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def is_marked(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_on_the_gpu", False)


def marked(tensor):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().is_on_the_gpu = True
    return tensor


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def names_the_gpu(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


class StandInGpu:
    """`launches` counts operations by name, and `waits` the times that the host waited for it."""

    def __init__(self):
        self.launches, self.waits, self.is_capturing = Counter(), Counter(), False

    def wait(self, cause):
        assert not self.is_capturing, f"{cause} inside a graph"
        self.waits[cause] += 1

    def moved(self, tensor, to_the_gpu, dtype=None):
        self.wait("a transfer")
        with plain_torch():
            copy = tensor.to(dtype=dtype, copy=True)
        return marked(copy) if to_the_gpu else copy

    def kernel(self, operation, backend, device, find=rc_rl.kernels._module):
        module = find(operation, backend, device)
        if device.type != "cuda" or backend == "reference":
            return module

        def run(*arguments):
            before = self.launches["triton"]
            module.run(*arguments)
            if self.launches["triton"] > before:
                assert all(each.is_contiguous() for each in tensors_in(arguments)), operation
                with plain_torch():
                    importlib.import_module(f"rc_rl.kernels.{operation}.cpu").run(*arguments)

        return SimpleNamespace(run=run)

    def launch_triton(self, *arguments, **options):
        assert all(map(is_marked, tensors_in(arguments))), "Triton got a pointer to the host"
        assert "enable_fp_fusion" in options, "Triton's default differs between versions"
        self.launches["triton"] += 1

    @contextmanager
    def capture(self, graph, stream):
        """A real capture runs nothing. This one runs the chunk that its first replay then skips."""
        population = sys._getframe(2).f_locals["population"]
        chunks = iter([lambda: None])
        graph.replay = lambda: next(chunks, population.run_chunk)()
        self.is_capturing = True
        try:
            yield
        finally:
            self.is_capturing = False


class Devices(TorchFunctionMode):
    """Answers and carries out what Python asks about devices."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, options = function.__name__, dict(kwargs or {})
        is_there = bool(args) and isinstance(args[0], Tensor) and is_marked(args[0])
        if name == "__get__" and is_there and function.__self__.__name__ in ("device", "is_cuda"):
            return CUDA if function.__self__.__name__ == "device" else True
        assert not (is_there and name in ("numpy", "__array__")), "NumPy cannot read the GPU"
        if is_there and name == "tolist":
            self.gpu.wait(name)
        if is_there and name == "cpu":
            return self.gpu.moved(args[0], False)
        if name == "to":
            return self._to(*args, **options)
        goes_there = names_the_gpu(options.get("device"))
        if not (goes_there or (is_there and name == "new_tensor")):
            return function(*args, **options)
        result = function(*args, **options | {"device": "cpu"})
        is_copied = name in FROM_HOST_DATA and not (is_there and name == "as_tensor")
        return self.gpu.moved(result, True) if is_copied else marked(result)

    def _to(self, tensor, *targets, device=None, dtype=None, copy=False):
        there = is_marked(tensor) if device is None else names_the_gpu(device)
        for target in targets:
            if isinstance(target, Tensor):
                there, dtype = is_marked(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            else:
                there = names_the_gpu(target)
        if there != is_marked(tensor):
            return self.gpu.moved(tensor, there, dtype)
        return tensor.to(dtype=dtype, copy=copy)


class Operations(TorchDispatchMode):
    """Holds each operation to CUDA's rules, counts it, and marks its results."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._run(function, args, kwargs or {})

    def _run(self, function, args, options):
        name, given = function.__name__.partition(".")[0], tensors_in(args, options)
        on_the_host = [each for each in given if not is_marked(each)]
        if len(on_the_host) == len(given):
            return function(*args, **options)
        if name == "copy_":
            if any(each.ndim or each is args[0] for each in on_the_host):
                self.gpu.wait("a transfer")
            self.gpu.launches[name] += 1
            return function(*args, **options)
        with self:
            if (result := function.decompose(*args, **options)) is not NotImplemented:
                return result
        if name in ("index", "index_put_"):
            assert is_marked(args[0]), "an index on the GPU into a tensor on the host"
            if any(each.ndim for each in on_the_host) or any(
                each.dtype == torch.bool for each in tensors_in(args[1])
            ):
                self.gpu.wait("an index")
        else:
            assert all(each.ndim == 0 for each in on_the_host), f"{name} mixes devices"
        if name in WAITS:
            self.gpu.wait(name)
        is_tf32 = name in CUBLAS and given[0].dtype == torch.float32
        assert not is_tf32, f"{name} would follow the user's switch for TF32"
        if not function.is_view and "empty" not in name:
            self.gpu.launches[name] += 1
        result = function(*args, **options)
        for each in tensors_in(result):
            marked(each)
        return result


@contextmanager
def stand_in_gpu():
    gpu = StandInGpu()
    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "get_device_name": lambda device: "stand-in",
        "get_device_capability": lambda device: (9, 0),
        "get_arch_list": lambda: ["sm_75", "sm_90"],
        "mem_get_info": lambda device: (80e9, 80e9),
        "set_device": lambda device: None,
        "empty_cache": lambda: None,
        "device": nullcontext,
        "Stream": lambda: None,
        "CUDAGraph": SimpleNamespace,
        "graph": gpu.capture,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch("rc_rl.kernels._module", gpu.kernel))
        stack.enter_context(patch("rc_rl.training.machine.check_triton"))
        launcher = "triton.runtime.jit.KernelInterface.__getitem__"
        stack.enter_context(patch(launcher, return_value=gpu.launch_triton))
        stack.enter_context(Devices(gpu))
        stack.enter_context(Operations(gpu))
        yield gpu
