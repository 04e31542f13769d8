"""A user's own mask, from a .npy or CSV file."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rc_rl.errors import UserError

MAX_FILE_BYTES = 2**28


def read_mask(
    file: str, nodes: int, input_names: Sequence[str], by_headings: bool = True
) -> np.ndarray:
    """The float32 mask [nodes, inputs + 1]. Inputs with no names have empty ones."""
    path, columns = Path(file), len(input_names) + 1
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
        headings: list[str] = []
        if path.suffix.lower() == ".npy":
            mask: np.ndarray = np.lib.format.open_memmap(path, mode="r")
        else:
            text = path.read_text(encoding="utf-8-sig")
            headings, mask = _table(_cells(text), nodes, columns)
            has_row_numbers = len(mask) > 2 and mask.size and _counts_up(mask[:, 0])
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
    except UnicodeDecodeError:
        raise UserError(
            f"reservoir.mask_file={file} is neither .npy nor UTF-8 text; save it as one."
        ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", str(error).strip())
        raise UserError(f"reservoir.mask_file={file}: {cause}.") from None
    return np.array(mask, dtype=np.float32)


def _cells(text: str) -> pd.DataFrame:
    """The cells as text, by line number, less comments and empty rows and columns."""
    lines = [line.partition("#")[0].strip(" ") for line in text.replace("−", "-").splitlines()]
    last = next((line for line in reversed(lines) if line.strip()), "")
    separator = next((mark for mark in ";\t," if mark in last), " ")
    cells = pd.read_csv(
        io.StringIO("\n".join(lines)),
        sep=separator,
        names=range(1 + max((line.count(separator) for line in lines), default=0)),
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    ).map(str.strip)
    cells.index += 1
    return cells.loc[(cells != "").any(axis=1), (cells != "").any(axis=0)]


def _table(cells: pd.DataFrame, nodes: int, columns: int) -> tuple[list[str], np.ndarray]:
    """The columns' headings, if any, and the numbers. Titles are dropped."""
    # A comma that is still in a cell is a decimal one: no value reaches a thousand.
    numbers = cells.map(lambda cell: cell.replace(",", ".")).apply(pd.to_numeric, errors="coerce")
    counts, filled = numbers.notna().sum(axis=1), (cells != "").sum(axis=1)
    # The data begin with the first row of nothing but numbers, or earlier if they would be too few.
    clean, with_a_number = _first((counts == filled) & (counts > 1)), _first(counts > 0)
    first = min(clean, max(len(cells) - nodes, with_a_number))
    # pandas heads its columns 0, 1, 2. A mask's own first row could only be 0, 1.
    counted = len(cells) > first and _counts_up(numbers.iloc[first].dropna().to_numpy())
    if counted and (columns > 2 or len(cells) - first > nodes):
        first += 1
    above, cells, numbers = cells.iloc[:first], cells.iloc[first:], numbers.iloc[first:]
    used = (cells != "").any(axis=0)
    above, cells, numbers = (each.loc[:, used] for each in (above, cells, numbers))
    if len(faults := np.argwhere(numbers.isna().to_numpy())):
        row, column = faults[0]
        cell = cells.iat[row, column]
        problem = f"{cell!r} is not a number such as -0.25" if cell else "a number is missing"
        raise ValueError(f"line {cells.index[row]}: {problem}")
    # The column of row numbers, if there is one, may have no heading.
    headings = [list(row) for row in above.to_numpy() if all(re.search(r"\w", c) for c in row[1:])]
    return headings[-1] if headings else [], numbers.to_numpy(float)


def _headings_in_a_comment(text: str, columns: int) -> list[str]:
    """As `numpy.savetxt` writes them: a word for each column, of which one is the bias."""
    for comment in re.findall(r"^#(.*)", text, re.MULTILINE):
        words = re.findall(r"[^,;\s]+", comment)
        if len(words) == columns and "bias" in [word.strip("()").lower() for word in words]:
            return words
    return []


def _first(holds: pd.Series) -> int:
    """The position of the first true entry, or else the length."""
    return int(np.append(holds.to_numpy(bool), True).argmax())


def _counts_up(numbers: np.ndarray) -> bool:
    """Whether they are 0, 1, 2, … or 1, 2, 3, …."""
    return len(numbers) > 1 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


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
