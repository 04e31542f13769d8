"""Input masks: drawn from the seed, or read from a file."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rc_rl.config import ReservoirConfig
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform

MAX_FILE_BYTES = 2**28


def make_masks(configs: Sequence[ReservoirConfig], seeds: Sequence[int], inputs: int) -> Tensor:
    """[B, inputs + 1, nodes]."""
    nodes = configs[0].nodes
    masks = torch.empty(len(seeds), inputs + 1, nodes)
    counters = torch.arange((inputs + 1) * nodes).view(inputs + 1, nodes)
    keys = stream_keys(seeds, Purpose.MASK)
    alike: dict[tuple[str | None, int], list[int]] = {}
    for agent, config in enumerate(configs):
        levels = {"uniform": 0, "binary": 2, "multilevel": config.mask_levels}[config.mask]
        alike.setdefault((config.mask_file, levels), []).append(agent)
    for (file, levels), agents in alike.items():
        if file:
            masks[agents] = torch.tensor(read_mask(file, nodes, inputs).T)
            continue
        for some in torch.tensor(agents).split(max(2**20 // counters.numel(), 1)):
            draws = uniform(keys[some, None, None], counters)
            masks[some] = 2 * ((draws * levels).floor() / (levels - 1) if levels else draws) - 1
    return masks


def read_mask(file: str, nodes: int, inputs: int) -> np.ndarray:
    """The float32 mask [nodes, inputs + 1] in a .npy or CSV file."""
    path = Path(file)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
        if path.suffix.lower() == ".npy":
            mask: np.ndarray = np.lib.format.open_memmap(path, mode="r")
        else:
            mask = _parse_csv(path.read_text(encoding="utf-8-sig"))
        if mask.shape != (nodes, inputs + 1):
            raise ValueError(
                f"its shape is {mask.shape}, but it needs {nodes} rows (reservoir.nodes) of "
                f"{inputs + 1} numbers: one for each input, then one for the bias"
            )
        if mask.dtype.kind not in "fiu" or not (np.abs(mask) <= 100).all():
            raise ValueError("every value must be a real number from −100 to 100")
    except UnicodeDecodeError:
        raise UserError(
            f"reservoir.mask_file={file} is neither .npy nor UTF-8 text; save it as one."
        ) from None
    except (OSError, ValueError, csv.Error) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(f"reservoir.mask_file={file}: {cause}.") from None
    return np.array(mask, dtype=np.float32)


def _parse_csv(text: str) -> np.ndarray:
    """Rows of numbers. Blank lines and cells, comments and headings above the data are skipped."""
    rows: list[list[float]] = []
    lines = text.replace("−", "-").splitlines()
    for number, line in enumerate(lines, 1):
        separator = next((mark for mark in ";\t," if mark in line), " ")
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        cells = [cell.strip() for cell in cells if cell.strip()]
        if not cells or cells[0].startswith("#"):
            continue
        values = [_number(cell) for cell in cells]
        if not rows and all(value is None for value in values):
            if "bias" in [cell.lower().strip("()") for cell in cells[:-1]]:
                raise ValueError(f"line {number}: the bias must be the last column")
            continue
        if None in values:
            raise ValueError(
                f"line {number}: {cells[values.index(None)]!r} is not a number such as -0.25"
            )
        if rows and len(values) != len(rows[0]):
            raise ValueError(f"line {number} has {len(values)} numbers, not {len(rows[0])}")
        rows.append([value for value in values if value is not None])
    return np.array(rows)


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None
