"""A user's own mask, from a .npy or CSV file."""

import re
from collections.abc import Sequence

import numpy as np

from rc_rl.reservoirs.number_files import counts_up, read_table, reading, split_cells

MAX_FILE_BYTES = 2**28


def read_mask(
    file: str, nodes: int, input_names: Sequence[str], by_headings: bool = True
) -> np.ndarray:
    """The float32 mask [nodes, inputs + 1]. Inputs with no names have empty ones."""
    columns = len(input_names) + 1
    with reading("reservoir.mask_file", file, MAX_FILE_BYTES) as path:
        headings: list[str] = []
        if path.suffix.lower() == ".npy":
            mask: np.ndarray = np.lib.format.open_memmap(path, mode="r")
        else:
            text = path.read_text(encoding="utf-8-sig")
            table = read_table(split_cells(text), nodes)
            headings, mask = table.headings, table.numbers.to_numpy()
            has_row_numbers = len(mask) > 2 and mask.size and counts_up(mask[:, 0])
            if has_row_numbers and (by_headings or mask.shape[1] > columns):
                headings, mask = headings[1:], mask[:, 1:]
            headings = headings or _headings_in_a_comment(text, columns)
        if mask.shape != (nodes, columns):
            raise ValueError(
                f"its shape is {mask.shape}, but it needs {nodes} rows (reservoir.nodes) of "
                f"{columns} numbers: one for each input, then one for the bias"
            )
        if mask.dtype.kind not in "fiu" or not (np.abs(mask) <= 100).all():
            raise ValueError("every value must be a real number from −100 to 100")
        mask = mask[:, _order(headings, input_names)] if headings and by_headings else mask
    return np.array(mask, dtype=np.float32)


def _headings_in_a_comment(text: str, columns: int) -> list[str]:
    """As `numpy.savetxt` writes them: a word for each column, of which one is the bias."""
    for comment in re.findall(r"^#(.*)", text, re.MULTILINE):
        words = re.findall(r"[^,;\s]+", comment)
        if len(words) == columns and "bias" in [word.strip("()").lower() for word in words]:
            return words
    return []


def _order(headings: list[str], input_names: Sequence[str]) -> list[int]:
    """The column of each input, and then of the bias. Numbered headings go by their numbers."""
    found = [heading.strip("'()").lower() for heading in headings]
    wanted = [*(name.lower() for name in input_names), "bias"]
    if sorted(found) == sorted(wanted) and len(set(wanted)) == len(wanted):
        return [found.index(name) for name in wanted]
    bias = found.index("bias") if "bias" in found else len(found) - 1
    others = [column for column in range(len(found)) if column != bias]
    if not any(input_names) or len(others) == 1:
        return [*others, bias]
    numbered = [re.fullmatch(r"(\D*)(\d+)", found[column]) for column in others]
    if all(numbered) and len({match[1] for match in numbered if match}) == 1:
        numbers = [int(match[2]) for match in numbered if match]
        return [*(column for _, column in sorted(zip(numbers, others, strict=True))), bias]
    raise ValueError(
        f"its headings are {', '.join(headings[:8])}, but the inputs are "
        f"{', '.join(input_names[:8])} and the bias. Name the columns so, or take them as they "
        "stand with reservoir.mask_headings=false"
    )
