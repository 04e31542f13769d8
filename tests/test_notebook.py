"""The example notebook, in a real kernel and at a small size."""

import re
from pathlib import Path

import nbclient
import nbformat
from support import ROOT


def test_the_notebook_goes_from_a_class_to_a_figure_and_a_player():
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    settings = notebook.cells[1]
    settings.source = settings.source.replace("100_000, 4", "16_000, 2")
    nbclient.NotebookClient(notebook, timeout=600).execute()
    earned, chance = map(float, re.findall(r"\d+\.\d", notebook.cells[-1].outputs[-1].text))
    assert earned > 2 * chance
    assert "image/png" in notebook.cells[-3].outputs[-1].data
    assert list(Path("outputs").glob("*/puck.png"))
