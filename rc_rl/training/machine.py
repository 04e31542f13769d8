"""What this process may use: devices, memory and cores, within any container's limits."""

import math
import platform
import re
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil
import torch

from rc_rl.errors import UserError
from rc_rl.kernels import resolve_backend
from rc_rl.training.toolchain import check_triton

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
DRIVER = Path("/proc/driver/nvidia/version")
LEAST_DRIVERS = {"12": 525, "13": 580}  # by CUDA's major version


def resolve_device(name: str) -> torch.device:
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)):
        raise UserError(f"device={name} is unknown; use auto, cpu, cuda or cuda:N.")
    gpus, index = torch.cuda.device_count() if torch.cuda.is_available() else 0, int(match[1] or 0)
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    if index >= gpus:
        cause = why_the_gpu_is_unseen() or "Choose another, or use device=auto."
        raise UserError(f"device={name}, but torch finds {gpus or 'no'} CUDA GPU here. {cause}")
    return torch.device("cuda", index)


def why_the_gpu_is_unseen() -> str | None:
    """If this machine has an NVIDIA driver that torch cannot use, give the cause and the remedy."""
    found = re.search(r"  (\d+)\.[\d.]+  ", DRIVER.read_text() if DRIVER.exists() else "")
    if not found or torch.cuda.is_available():
        return None
    if not torch.version.cuda:
        return "This torch is built for CPUs only; install a CUDA build."
    if int(found[1]) >= (needed := LEAST_DRIVERS.get(torch.version.cuda.partition(".")[0], 0)):
        return None
    return (
        f"This torch is built for CUDA {torch.version.cuda}, which needs NVIDIA driver {needed}, "
        f"and yours is {found[1]}. Update the driver, or install a torch for an older CUDA."
    )


def check_supported(device: torch.device) -> None:
    """Refuse a GPU that is older than any that torch was built for, as a V100 is for CUDA 13."""
    major, minor = torch.cuda.get_device_capability(device)
    built_for = [int(number) for number in re.findall(r"\d+", str(torch.cuda.get_arch_list()))]
    if 10 * major + minor < min(built_for, default=0):
        raise UserError(
            f"This torch, for CUDA {torch.version.cuda}, has no code for the "
            f"{torch.cuda.get_device_name(device)}. Install a torch for an older CUDA, such as "
            "12.6, or use device=cpu."
        )


def usable_device(name: str, backend: str) -> torch.device:
    """The device, or a UserError if `backend` cannot run on it here."""
    device = resolve_device(name)
    if resolve_backend(backend, device) == "triton" and device.type == "cuda":
        check_triton()
    if device.type == "cuda":
        check_supported(device)
    return device


def free_memory_of_each_gpu() -> list[int]:
    """Asked in a child. A context of our own would take memory, or an exclusive GPU, for good."""
    question = (
        "from torch import cuda\n"
        "print(*(cuda.mem_get_info(gpu)[0] for gpu in range(cuda.device_count())))"
    )
    answer = subprocess.run([sys.executable, "-c", question], capture_output=True, text=True)
    if answer.returncode:
        cause = next((line for line in answer.stderr.splitlines() if "Error" in line), "")
        raise UserError(
            f"A GPU cannot be used ({cause[:200]}). Choose free ones with CUDA_VISIBLE_DEVICES."
        )
    return [int(word) for word in answer.stdout.split()]


def free_memory(device: torch.device) -> int:
    """Bytes that can still be allocated."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    free = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        for limit, used in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):
            with suppress(OSError, ValueError, KeyError):  # no such version, or no limit
                usage = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                free.append(int((group / limit).read_text()) - int(usage[used]))
    return min(free)


def cores() -> int:
    process = psutil.Process()
    counts = [len(process.cpu_affinity()) if psutil.LINUX else psutil.cpu_count() or 1]
    for group in _control_groups("cpu"):
        for files in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):
                quota, period = " ".join((group / name).read_text() for name in files).split()
                counts.append(math.ceil(int(quota) / int(period)))
    return min(count for count in counts if count > 0)


def _control_groups(controller: str) -> list[Path]:
    """This process's cgroup folders and their parents, in version 1 or 2."""
    groups = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            groups += [CGROUP_ROOT / controllers / folder for folder in (own, *own.parents)]
    return groups


def provenance(device: torch.device, backend: str) -> dict[str, str]:
    """What a result's bits depend on, besides its config and seed."""
    backend = resolve_backend(backend, device)
    packages = ["rc-rl", "torch", "numpy", "gymnasium", *{backend} - {"reference"}]
    return {
        "device": device.type,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        "backend": backend,
        "python": platform.python_version(),
        **{name: version(name) for name in packages},
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return match[1] if match else platform.machine()


def version(package: str) -> str:
    if package == "torch":
        return str(torch.__version__)  # PyPI's metadata leaves out the build, as in +cu130
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"  # run from a bare checkout
