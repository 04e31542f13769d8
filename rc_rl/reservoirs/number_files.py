"""A table of numbers in a text file, as spreadsheets, pandas and NumPy save one."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from rc_rl.errors import UserError


@contextmanager
def reading(key: str, file: str, max_bytes: int) -> Iterator[Path]:
    """A ValueError inside this, or a fault of the file, becomes an error that names `key`."""
    try:
        if Path(file).stat().st_size > max_bytes:
            raise ValueError(f"the file is larger than {max_bytes // 2**20} MiB")
        yield Path(file)
    except UnicodeDecodeError:
        raise UserError(f"{key}={file} is neither .npy nor UTF-8 text; save it as one.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", str(error).strip())
        raise UserError(f"{key}={file}: {cause}.") from None


def read_table(text: str, rows: int | None = None) -> tuple[list[str], np.ndarray]:
    """The columns' headings, if any, and the numbers. Titles are dropped.

    `rows` is how many there should be, if that is known.
    """
    cells = _cells(text)
    # A comma that is still in a cell is a decimal one.
    numbers = cells.map(lambda cell: cell.replace(",", ".")).apply(pd.to_numeric, errors="coerce")
    counts, filled = numbers.notna().sum(axis=1), (cells != "").sum(axis=1)
    # The data begin with the first row of nothing but numbers, or earlier if they would be too few.
    clean, with_a_number = _first((counts == filled) & (counts > 1)), _first(counts > 0)
    first = min(clean, max(len(cells) - (rows or 0), with_a_number))
    while rows is None and first and counts.iloc[first - 1]:
        first -= 1  # just above the data, a row with a number is a faulty one, and no title
    # pandas heads its columns 0, 1, 2. A first row of data could only be 0, 1.
    top = numbers.iloc[first : first + 1].dropna(axis=1).to_numpy().ravel()
    if counts_up(top):
        is_narrower = len(cells) > first + 1 and counts.iloc[first + 1] > len(top)
        first += len(top) > 2 or is_narrower or (rows is not None and len(cells) - first > rows)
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


def _first(holds: pd.Series) -> int:
    """The position of the first true entry, or else the length."""
    return int(np.append(holds.to_numpy(bool), True).argmax())


def counts_up(numbers: np.ndarray) -> bool:
    """Whether they are 0, 1, 2, … or 1, 2, 3, …."""
    return len(numbers) > 1 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
