"""What Triton needs at run time: itself, a C compiler and Python's headers, for its launcher."""

import importlib.util
import os
import shutil
import sysconfig
from pathlib import Path

from rc_rl.errors import UserError


def c_compiler() -> str | None:
    """The one that Triton would choose."""
    if chosen := os.environ.get("CC"):
        return shutil.which(chosen)
    return shutil.which("gcc") or shutil.which("clang")


def python_header() -> Path:
    return Path(sysconfig.get_path("include", "posix_prefix")) / "Python.h"


def missing_for_triton() -> list[str]:
    """Each thing that is missing, with its remedy."""
    missing = []
    if importlib.util.find_spec("triton") is None:
        missing.append("the package triton (`pip install triton`)")
    if c_compiler() is None:
        missing.append(f"the C compiler {os.environ.get('CC', 'gcc')} (`apt install gcc`)")
    if not python_header().exists():
        missing.append(f"{python_header()} (`apt install python3-dev`)")
    return missing


def check_triton() -> None:
    if missing := missing_for_triton():
        raise UserError(
            f"Training on a GPU needs {' and '.join(missing)}. Install that, or use "
            "backend=reference or device=cpu."
        )
