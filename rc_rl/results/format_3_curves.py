"""How format 3 read a curve's text file. Its agents were trained on that reading, right or not."""

import io
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from rc_rl.reservoirs.number_files import counts_up


@cache
def as_it_was_read(file: str) -> str:
    """Return a .npy file of those points, which lasts as long as this process."""
    if Path(file).suffix.lower() == ".npy":
        points = np.load(file)
    else:
        points = _numbers(Path(file).read_text("utf-8-sig"))
    converted = Path(tempfile.mkdtemp(dir=_scratch().name), Path(file).with_suffix(".npy").name)
    np.save(converted, points[points[:, -2].argsort(kind="stable"), -2:])
    return str(converted)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _numbers(text: str) -> np.ndarray:
    """The file was accepted then, so all rows from the first without text are whole."""
    lines = [line.partition("#")[0].strip(" ") for line in text.replace("−", "-").splitlines()]
    last = next(line for line in reversed(lines) if line.strip())
    separator = next((mark for mark in ";\t," if mark in last), " ")
    names = range(1 + max(line.count(separator) for line in lines))
    options = {"dtype": str, "na_filter": False, "skipinitialspace": True}
    cells = pd.read_csv(io.StringIO("\n".join(lines)), sep=separator, names=names, **options)
    cells = cells.map(lambda cell: cell.strip().replace(",", "."))
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    counts = numbers.notna().sum(axis=1)
    is_clean = ((counts == (cells != "").sum(axis=1)) & (counts > 1)).to_numpy()
    rows = numbers[is_clean.cumsum() > 0].dropna(how="all")
    top = rows.iloc[0].dropna().to_numpy()
    has_headings = counts_up(top) and (len(top) > 2 or rows.iloc[1].count() > len(top))
    return rows.iloc[int(has_headings) :].dropna(axis=1, how="all").to_numpy(float)
