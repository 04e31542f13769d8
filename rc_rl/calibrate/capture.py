"""A scope's raw trace, and the levels that were played for it, from .npy or CSV files."""

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from rc_rl.reservoirs.base import OVERLOAD
from rc_rl.reservoirs.number_files import NUMBER, read_table, reading, separator_in, split_cells

MAX_BYTES = 2**31
MOST_SAMPLES = 4_000_000  # of a trace; a fit needs far fewer
HEAD_LINES, SURE_LINES = 400, 50  # a header is looked for in the first; the last of those are data
PILED_UP = 0.002  # of the samples: so many at the trace's very end may mean that it is clipped


def read_levels(file: Path, nodes: int | None) -> np.ndarray:
    """Return [periods, nodes]. `nodes` is needed only if the file has one long column."""
    with reading("--levels", str(file), MAX_BYTES // 64, joint=" ") as path:
        if path.suffix.lower() == ".npy":
            levels = np.load(path)
        else:
            levels = read_table(split_cells(path.read_text("utf-8-sig"))).numbers.to_numpy()
        if (
            levels.ndim not in (1, 2)
            or levels.dtype.kind not in "fiu"
            or not np.isfinite(levels).all()
        ):
            raise ValueError("it must hold finite numbers, with a row for each period")
        if np.squeeze(levels).ndim == 2:
            return levels.astype(np.float32)
        if not nodes or levels.size % nodes:
            raise ValueError(
                f"it has {levels.size:,} levels in one line or column. Give the reservoir.nodes "
                "that cuts them into whole periods"
            )
        return levels.reshape(-1, nodes).astype(np.float32)


def read_trace(file: Path, column: str | None) -> np.ndarray:
    """Return the samples in their own units. `column` is a heading, or a number from 1."""
    with reading("The trace", str(file), MAX_BYTES, joint=" ") as path:
        table = _of_array(path) if path.suffix.lower() == ".npy" else _of_text(path)
        trace = table[_chosen(table, column)]
        if len(faults := trace[~(trace.abs() < OVERLOAD)]):
            raise ValueError(
                f"{table.index.name} {faults.index[0]} has an overload, or no number. Widen the "
                "scope's range, and record anew"
            )
        _check_not_clipped(trace.to_numpy())
        return trace.to_numpy(float)


def _of_array(path: Path) -> pd.DataFrame:
    array = np.load(path, mmap_mode="r")
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise ValueError(
            f"it must be a column of real numbers; it is {array.shape} of {array.dtype}"
        )
    columns = np.atleast_2d(array)
    columns = columns if len(columns) > columns.shape[1] else columns.T
    table = pd.DataFrame(columns[:MOST_SAMPLES].astype(float))
    return table.set_axis([(n + 1, "") for n in table], axis=1).rename_axis("row")


def _of_text(path: Path) -> pd.DataFrame:
    """Each column goes by its number and its heading. The header may stand above or beside them."""
    with path.open(encoding="utf-8-sig") as file:
        head = "".join(islice(file, HEAD_LINES))
    if head.count("\n") < HEAD_LINES:
        raise ValueError(f"it is too short: it has fewer than {HEAD_LINES} lines")
    cells = split_cells(head)
    cells = cells[(cells != "").any(axis=1)]
    is_number = cells.map(lambda cell: bool(NUMBER.fullmatch(cell))).astype(bool)
    if not (places := list(cells.columns[is_number.tail(SURE_LINES).mean() > 0.9])):
        raise ValueError(f"it has no column of numbers by line {HEAD_LINES}")
    is_data = is_number[places].all(axis=1)
    first = int((is_data & (is_data[::-1].rolling(20).mean()[::-1] > 0.9)).idxmax())
    above = cells.loc[: first - 1, places]

    separator = separator_in(head.splitlines())
    texts = pd.read_csv(
        path,
        sep=r"\s+" if separator == " " else separator,
        header=None,
        names=cells.columns,
        index_col=False,
        skiprows=first - 1,
        nrows=MOST_SAMPLES,
        dtype=str,
        skip_blank_lines=False,
        encoding="utf-8-sig",
    )[places]
    texts = texts[texts.apply(lambda own: own.fillna("").str.strip() != "").any(axis=1)]
    table = texts.apply(lambda own: pd.to_numeric(own.str.replace(",", "."), errors="coerce"))
    table = table.loc[: table.dropna(how="all").index[-1]]  # less a footer
    names = [(place, _heading(above, place)) for place in places]
    return table.set_axis(names, axis=1).set_axis(table.index + first).rename_axis("line")


def _heading(above: pd.DataFrame, place: int) -> str:
    """Return all that the last few lines of the header say over a column, such as "CH1 Volt"."""
    return " ".join(cell for cell in above[place].tail(2) if cell).lower()


def _chosen(table: pd.DataFrame, column: str | None) -> tuple[int, str]:
    """Unless told, take the one column that is neither constant nor in order, as a time is."""
    if column:
        found = [c for c in table if column == str(c[0]) or column.lower() in (c[1], *c[1].split())]
    else:
        steps = {name: table[name].dropna().diff() for name in table}
        found = [name for name, own in steps.items() if own.min() < 0 < own.max()]
    if not found and not column:
        raise ValueError("none of its columns goes up and down. Check the scope, and record anew")
    if len(found) != 1:
        listing = ", ".join(
            f"{place} ({name})" if name else str(place) for place, name in list(table)[:8]
        )
        raise ValueError(f"choose the loop's output with --column, among {listing}")
    return found[0]


def _check_not_clipped(trace: np.ndarray) -> None:
    """A cos² also dwells at its ends, but noise spreads that over several codes."""
    values, counts = np.unique(trace, return_counts=True)
    for end, inwards in (0, 1), (-1, -2):
        if len(values) > 2 and counts[end] > max(PILED_UP * len(trace), 3 * counts[inwards]):
            raise ValueError(
                f"it is clipped: {counts[end] / len(trace):.1%} of its samples are "
                f"{values[end]:g}. Widen the scope's range or move its offset, and record anew"
            )
