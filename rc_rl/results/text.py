"""Tables as CSV and settings as YAML, in the one form in which the project writes each."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from rc_rl.config.keys import nest
from rc_rl.files import write_text


def write_csv(path: Path, columns: Mapping[Any, Iterable[Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    lists = [c.tolist() if isinstance(c, np.ndarray | pd.Series) else c for c in columns.values()]
    writer.writerows(map(_cell, row) for row in zip(*lists, strict=True))
    write_text(path, text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return None if value is pd.NA or value != value else value


def as_yaml(settings: Mapping[str, Any], **more: Any) -> str:
    document = json.loads(json.dumps(nest(settings) | more))  # of plain lists and mappings
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
