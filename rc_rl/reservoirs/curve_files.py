"""A measured transfer curve, from a .npy or CSV file."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rc_rl.output import note
from rc_rl.reservoirs.base import OVERLOAD
from rc_rl.reservoirs.number_files import NUMBER, Table, counts_up, read_table, split_cells

CHOICE = "reservoir.curve_columns"
MIN_POINTS = 8
BEGINS_WITH_A_NUMBER = re.compile(r"[\s\"]*[-+−–]?[.,]?\d")
DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}")
OF_ROW_NUMBERS = {"", "i", "n", "no", "index", "row", "point", "sample", "sequence"}


def read_curve(content: bytes, name: str, columns: Sequence[Any] | None) -> pd.Series:
    """Return F by z, in order, or raise a ValueError. Readings at the same z are averaged."""
    is_text = not name.lower().endswith(".npy")
    table = _of_text(content.decode("utf-8-sig"), name, columns) if is_text else _of_array(content)
    if columns and not is_text:
        points = table.numbers[[_place_of(each, table.numbers.iloc[:0]) for each in columns]]
    else:
        points = table.numbers if columns else _z_and_f(table)
    if len(faults := np.argwhere(~(np.abs(points.to_numpy()) < OVERLOAD))):
        value, place = points.iat[*faults[0]], points.index[faults[0, 0]]
        cause = "an instrument's code for an overload" if np.isfinite(value) else "not finite"
        where = f"line {place}" if is_text else f"row {place}"
        raise ValueError(f"{where}: {value:g} is {cause}; measure it again, or delete it")
    if is_text and _begins_with_pandas_headings(points):
        note(f"Line {points.index[0]} of {name} is taken for the headings 0 and 1, and no point.")
        points = points.iloc[1:]
    means = points.iloc[:, 1].groupby(points.iloc[:, 0]).mean()
    if len(means) < MIN_POINTS:
        raise ValueError(
            f"it is too short: it has {len(means)} values of z, and needs {MIN_POINTS}"
        )
    return means


def _of_array(content: bytes) -> Table:
    array = np.lib.format.read_array(io.BytesIO(content))
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise ValueError(f"it needs two columns of numbers, z and F(z); its shape is {array.shape}")
    numbers = pd.DataFrame(array.astype(float), columns=range(1, array.shape[1] + 1))
    return Table(pd.DataFrame(columns=numbers.columns), numbers.set_axis(numbers.index + 1))


def _of_text(text: str, name: str, columns: Sequence[Any] | None) -> Table:
    lines = text.splitlines()
    cells = split_cells("\n".join(_with_headings_out_of_a_comment(lines)))
    places = [_place_of(each, cells) for each in columns or ()]
    table = read_table(_without_a_preamble(cells, places) if places else cells)
    if places and sorted(places) != list(table.numbers.columns):
        raise ValueError(f"{CHOICE} must name two columns of numbers")
    _account_for_the_rest(lines, table, name)
    return table._replace(numbers=table.numbers[places]) if places else table


def _is_a_row(line: str) -> bool:
    return bool(BEGINS_WITH_A_NUMBER.match(line)) and not DATE.match(line)


def _with_headings_out_of_a_comment(lines: list[str]) -> list[str]:
    """`numpy.savetxt` writes them behind a #, just above the numbers."""
    first = next((n for n, line in enumerate(lines) if _is_a_row(line)), 0)
    if not first or not re.match(r"#(,|;|\t| *[^\W\d][^!?]*$)", comment := lines[first - 1]):
        return lines
    separator = next((mark for mark in ";\t," if mark in lines[first]), None)
    if len(comment[1:].split(separator)) != len(lines[first].split(separator)):
        return lines
    headings = comment[1:].lstrip(" ")
    has_numbers = any(NUMBER.fullmatch(word.strip()) for word in headings.split(separator))
    return lines if has_numbers else [*lines[: first - 1], headings, *lines[first:]]


def _account_for_the_rest(lines: list[str], table: Table, name: str) -> None:
    """Refuse a line that looks like data and was not read, and mention one behind a #."""
    read, commented = set(table.numbers.index), []
    for number, line in enumerate(lines, 1):
        words = re.findall(r"[^\s;,|\"]+", line.lstrip("# \t"))
        count = sum(bool(BEGINS_WITH_A_NUMBER.match(word)) for word in words)
        is_a_row = _is_a_row(" ".join(words))
        if number in read or not (is_a_row or (count > 1 and number > min(read))):
            continue
        if line.lstrip().startswith("#"):
            commented += [number] * (count > 1)
        elif words == list(map(str, range(len(words)))) and number < min(read):
            note(f"Line {number} of {name} is taken for the columns' numbers, and no point.")
        else:
            raise ValueError(
                f"line {number}: {line.strip()[:40]!r} cannot be read as the other rows are. Fix "
                "it, or begin it with # if it is no point"
            )
    if commented:
        note(f"Line {commented[0]} of {name} has numbers behind a #. Such lines are left out.")


def _without_a_preamble(cells: pd.DataFrame, places: Sequence[int]) -> pd.DataFrame:
    """Return those columns, less such rows as "Points,1000" that stand above their headings."""
    own = cells[sorted(set(places))]
    numbers = own.map(lambda cell: bool(NUMBER.fullmatch(cell))).sum(axis=1)
    is_above = (numbers == own.shape[1]).cumsum() == 0
    headings = own.index[is_above & (numbers == 0) & (own != "").all(axis=1)]
    is_labelled = cells[1].str.match(r"[^\W\d]")
    return own[~(is_labelled & (own.index < max(headings, default=0)))]


def _place_of(column: Any, cells: pd.DataFrame) -> int:
    """Return the column with this number or heading. A heading's unit may be left out."""
    if str(column).isdecimal():
        found = [int(column)] if int(column) in cells.columns else []
    else:
        wanted = str(column).lower()
        found = list(cells.columns[(cells.map(str.lower) == wanted).any()])
        found = found or list(cells.columns[(cells.map(_first_word) == wanted).any()])
    if len(found) != 1:
        problem = "several columns have the heading" if found else "it has no column"
        raise ValueError(f"{problem} {column}; give {CHOICE} as numbers, counted from 1")
    return found[0]


def _first_word(heading: str) -> str:
    return re.split(r"[\s(\[/.]", heading.lower())[0]


def _z_and_f(table: Table) -> pd.DataFrame:
    """Return those two columns if the file leaves no doubt of them."""
    numbers, names = table.numbers, list(map(_first_word, table.headings))
    if names.count("z") == names.count("f") == 1:
        return numbers.iloc[:, [names.index("z"), names.index("f")]]
    if numbers.shape[1] == 3 and counts_up(numbers.iloc[:, 0].to_numpy()):
        steps = np.diff(numbers.iloc[:, 1])
        is_a_sweep = np.allclose(steps, steps.mean(), rtol=0.05, atol=0)
        says_so = OF_ROW_NUMBERS & set(map(_first_word, table.above.iloc[:, 0]))
        if says_so if names else is_a_sweep:
            numbers = numbers.iloc[:, 1:]
    if numbers.shape[1] > 2:
        listing = ", ".join(table.headings[:8] or map(str, numbers.columns[:8]))
        example = ",".join(map(str, numbers.columns[-2:]))
        raise ValueError(
            f"it has {numbers.shape[1]} columns ({listing}). Choose those of z and F(z), by "
            f"heading or number, as in '{CHOICE}=[{example}]'"
        )
    if numbers.shape[1] < 2:
        raise ValueError("it needs two columns of numbers, z and F(z)")
    if _is_in_order(numbers.iloc[:, 1]) and _turns(numbers.iloc[:, 0]):
        raise ValueError(
            "only its second column is in order, so that seems to be z. Say which is, as in "
            f"'{CHOICE}=[{numbers.columns[1]},{numbers.columns[0]}]'"
        )
    return numbers


def _is_in_order(values: pd.Series) -> bool:
    return values.is_unique and not _turns(values)


def _turns(values: pd.Series) -> bool:
    return not (values.is_monotonic_increasing or values.is_monotonic_decreasing)


def _begins_with_pandas_headings(points: pd.DataFrame) -> bool:
    """Say whether a first row of 0 and 1 lies off the curve that the other rows draw."""
    if len(points) < MIN_POINTS or points.sort_index(axis=1).iloc[0].tolist() != [0, 1]:
        return False
    (z, value), rest = points.iloc[0], points.iloc[1:].sort_values(points.columns[0]).to_numpy()
    (z_step, value_step), nearest = (
        np.abs(np.diff(rest, axis=0)).max(0),
        np.abs(rest[:, 0] - z).argmin(),
    )
    return bool(
        abs(rest[nearest, 0] - z) > 2 * z_step or abs(rest[nearest, 1] - value) > 2 * value_step
    )
