"""A table of numbers in a text file, as spreadsheets, pandas and NumPy save one."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from rc_rl.errors import UserError

NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?")
# What a spreadsheet or a driver writes in the place of a number, such as #DIV/0! or -1.#INF.
_ERROR = r"#[^\s,;]*[!?]|#N/?[AVD]\b|1\.#[A-Z]+|#[^\s,;\d]+(?=[,;\t][-+ ]*\d)|(?<=[,;\t])#{3,}"
NO_READING = re.compile(rf"[+-]?(?:{_ERROR}|#+|(?i:nan|inf|infinity))")
COMMENT = re.compile(rf"({_ERROR})|#.*")


@contextmanager
def reading(key: str, file: str, max_bytes: int, joint: str = "=") -> Iterator[Path]:
    """A ValueError inside this, or a fault of the file, becomes an error that names `key`."""
    try:
        if Path(file).stat().st_size > max_bytes:
            raise ValueError(f"the file is larger than {max_bytes // 2**20} MiB")
        yield Path(file)
    except UnicodeDecodeError:
        raise UserError(
            f"{key}{joint}{file} is neither .npy nor UTF-8 text; save it as one."
        ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", str(error).strip())
        raise UserError(f"{key}{joint}{file}: {cause}.") from None


class Table(NamedTuple):
    """Its rows go by their lines in the file, and its columns by their places, both from 1."""

    above: pd.DataFrame  # the text over the numbers, in their columns
    numbers: pd.DataFrame

    @property
    def headings(self) -> list[str]:
        """The last row above that has a word in each column; that of row numbers may have none."""
        rows = [list(r) for r in self.above.to_numpy() if all(re.search(r"\w", c) for c in r[1:])]
        return rows[-1] if rows else []


def read_table(cells: pd.DataFrame, rows: int | None = None) -> Table:
    """Tell the numbers from the titles above them. `rows` is how many there should be, if known."""
    cells = cells[(cells != "").any(axis=1)]
    is_number = cells.map(lambda cell: bool(NUMBER.fullmatch(cell)))
    if not is_number.to_numpy().any():
        raise ValueError("it has no numbers")
    is_reading = is_number | cells.map(lambda cell: bool(NO_READING.fullmatch(cell)))
    is_footer = ~(is_reading | cells.map(lambda cell: bool(re.search(r"\d", cell)))).any(axis=1)
    end = len(cells) - _first(~is_footer[::-1])
    cells, is_number, is_reading = (each.iloc[:end] for each in (cells, is_number, is_reading))
    counts, filled = is_number.sum(axis=1), (cells != "").sum(axis=1)
    first = _first((counts == filled) & (counts > 1))  # the first row of nothing but numbers
    if rows is not None:
        first = min(first, max(len(cells) - rows, _first(counts > 0)))
    elif first == len(cells):
        first = _first(counts > 0)
    else:
        readings = is_reading.loc[:, is_number.iloc[first:].any()]
        while first and readings.iloc[first - 1].any():
            first -= 1  # just above the data, a row with a reading is a faulty one, and no title
        first = min(
            first, _first(readings.iloc[:, 0]), _first(cells.agg(_has_only_numbers, axis=1))
        )
    # pandas heads its columns 0, 1, 2. A first row of data could only be 0, 1.
    top = [cell for cell in cells.iloc[first : first + 1].to_numpy().ravel() if cell]
    if all(map(str.isdecimal, top)) and counts_up(np.array(top, float)):
        is_narrower = len(cells) > first + 1 and counts.iloc[first + 1] > len(top)
        is_surplus = len(cells) - first > rows if rows is not None else False
        counts_on = len(cells) > first + 1 and cells.iat[first + 1, 0] == str(int(top[0]) + 1)
        first += is_narrower or is_surplus or (len(top) > 2 and not counts_on)
    data = cells.iloc[first:]
    if len(faults := np.argwhere((~is_number.iloc[first:] & _is_used(data)).to_numpy())):
        cell = data.iat[*faults[0]]
        problem = f"{cell!r} is not a number such as -0.25" if cell else "a number is missing"
        raise ValueError(f"line {data.index[faults[0, 0]]}: {problem}")
    cells = cells.loc[:, _is_used(data)]
    return Table(cells.iloc[:first], _as_numbers(cells.iloc[first:]))


def _is_used(cells: pd.DataFrame) -> pd.Series:
    return (cells != "").any(axis=0)


def _has_only_numbers(row: pd.Series) -> bool:
    """Say whether a row would be data, if it were split at other separators."""
    words = re.findall(r"[^\s;,]+", " ".join(row))
    return len(words) > 1 and all(map(NUMBER.fullmatch, words))


def _as_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """A mark that cannot be between thousands is the decimal one. If none is, a point is.

    Between thousands, a mark must make sense of its column: 900 and 1.200, but not 0,5 and 1.200.
    """
    texts = cells.stack().astype(str)

    def is_decimal(mark: str) -> pd.Series:
        grouped = rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:[^{mark}\deE]\d*)?"
        return texts.str.contains(mark, regex=False) & ~texts.str.fullmatch(grouped)

    comma, point = is_decimal(","), is_decimal(".")
    has_comma = texts.str.contains(",") & ~comma
    if comma.any() == point.any() and (unclear := texts[has_comma & ~point]).size:
        raise ValueError(
            f"line {unclear.index[0][0]}: the comma of {unclear.iloc[0]!r} may mark decimals or "
            "thousands; write it with a point, or with no mark"
        )
    may_be_thousands = texts.str.contains(".", regex=False) & ~point & ~comma
    has_smaller = texts.str.fullmatch(r"[+-]?[1-9]\d{1,2}(,\d*)?|[+-]?\d{1,3}\.\d{3}[.,].*")
    is_grouped = may_be_thousands & has_smaller.groupby(level=1).transform("any") & ~point.any()
    if (unclear := texts[is_grouped ^ (may_be_thousands & comma.any() & ~point.any())]).size:
        raise ValueError(
            f"line {unclear.index[0][0]}: the point of {unclear.iloc[0]!r} may mark decimals or "
            "thousands; write all numbers with a decimal point, and with no other mark"
        )
    comma |= comma.any() & ~point.any()
    with_points = texts.str.replace(".", "").str.replace(",", ".")
    numbers = pd.to_numeric(with_points.where(comma, texts.str.replace(",", "")), errors="coerce")
    if (faults := texts[numbers.isna()]).size:
        raise ValueError(f"line {faults.index[0][0]}: {faults.iloc[0]!r} is not a number")
    return numbers.astype(float).unstack() if len(numbers) else pd.DataFrame()


def split_cells(text: str) -> pd.DataFrame:
    """Return the cells as text, without comments. Lines and columns are counted from 1."""
    lines = [COMMENT.sub(r"\1", line).strip(" ") for line in re.sub("[−–]", "-", text).splitlines()]
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith('"') and line.count('"') % 2:
            raise ValueError(f"line {number}: a quotation mark is not closed")
    separator = separator_in(lines)
    if separator == " ":  # a heading's unit is no column
        lines = [
            re.sub(r"(?<=[^\W\d]\w) +(?=[(\[])|(?<=[^\W\d]) +(?=[(\[])", "", line) for line in lines
        ]
    cells = pd.read_csv(
        io.StringIO("\n".join(lines)),
        sep=separator,
        names=range(1, 2 + max((line.count(separator) for line in lines), default=0)),
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    ).map(str.strip)
    cells.index += 1
    return cells


def separator_in(lines: list[str]) -> str:
    votes = Counter(_separator_of(line) for line in reversed(lines) if re.search(r"\d", line))
    return next(iter(votes.most_common()), " ")[0]


def _separator_of(line: str) -> str:
    has_decimal_commas = re.search(r"\d +[-+\d]", line) and not re.search(
        r"[a-df-zA-DF-Z]|, ", line
    )
    return next((mark for mark in (";\t" if has_decimal_commas else ";\t,") if mark in line), " ")


def _first(holds: pd.Series) -> int:
    """The position of the first true entry, or else the length."""
    return int(np.append(holds.to_numpy(bool), True).argmax())


def counts_up(numbers: np.ndarray) -> bool:
    """Whether they are 0, 1, 2, … or 1, 2, 3, …."""
    return len(numbers) > 1 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
