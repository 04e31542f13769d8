"""A CSV file whose columns go by their headings."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rc_rl.reservoirs.number_files import separator_in

LINES_AT_THE_TOP = 50  # in which the headings are looked for


def read_columns(
    file: Path, names: Mapping[str, Sequence[str]], numbers: Sequence[str]
) -> pd.DataFrame:
    """Return those of `names` that it has, by line number, or raise a ValueError.

    Each name may also be written as one of its others. The `numbers` must be there.
    """
    lines = file.read_text("utf-8-sig").splitlines()
    separator = separator_in(lines[: 2 * LINES_AT_THE_TOP])
    meanings = {each: name for name, others in names.items() for each in (name, *others)}

    def headings(line: str) -> list[str | None]:
        cells = line.split(None if separator == " " else separator)
        return [meanings.get(re.sub(r"[\W_]+", "_", cell.lower()).strip("_")) for cell in cells]

    tops = (n for n, line in enumerate(lines[:LINES_AT_THE_TOP]) if {*numbers} <= {*headings(line)})
    if (top := next(tops, None)) is None:
        raise ValueError(f"it needs a line of headings, such as {','.join(names)}")
    found = headings(lines[top])
    if twice := [name for name in names if found.count(name) > 1]:
        raise ValueError(f"two columns could be its {twice[0]}; rename one")
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                io.StringIO("\n".join(lines)),
                sep=r"\s+" if separator == " " else separator,
                skiprows=top,
                index_col=False,
                dtype=str,
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserWarning:
        raise ValueError("a row has more cells than there are headings") from None
    own = {name: table.iloc[:, place].str.strip() for place, name in enumerate(found) if name}
    table = pd.DataFrame(own).set_axis(table.index + top + 2)
    table = table[(table != "").any(axis=1) & ~table.iloc[:, 0].str.startswith("#")]
    if table.empty:
        raise ValueError("it has no rows under its headings")
    return table.assign(**{name: _as_numbers(table[name], separator) for name in numbers})


def _as_numbers(texts: pd.Series, separator: str) -> pd.Series:
    """A comma is a decimal one, unless it could be between thousands. Such numbers are refused."""
    texts = texts.str.replace("−", "-")
    is_grouped = texts.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
    is_decimal = (texts.str.contains(",") & ~is_grouped).any()
    values = pd.to_numeric(texts.str.replace(",", ".") if is_decimal else texts, errors="coerce")
    if separator == ";" and texts.str.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})*|0").all():
        values = values.mask(texts.str.contains(".", regex=False))  # as in 20.000 for 20000
    if len(faults := texts[~np.isfinite(values)]):
        raise ValueError(
            f"line {faults.index[0]}: {faults.iloc[0]!r} is not a plain number such as -1250.5"
        )
    return values.astype(float)
