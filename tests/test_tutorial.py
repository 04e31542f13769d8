"""The tutorial's own commands and code, at a small size."""

import re
import shlex
import sys
from pathlib import Path

import gymnasium
import matplotlib
import pytest
from support import ROOT

SMALLER = {"train": ["steps=600", "num_seeds=2", "agent.copies=2"], "evaluate": ["episodes=1"]}


@pytest.mark.draws
def test_the_tutorial_runs(command, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(matplotlib.rcParams, "backend", "agg")
    text = (ROOT / "docs/tutorial.md").read_text().partition("## 2.")[2]  # CI is the install
    ran = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if "gymnasium.register" in block:
            Path("levitate.py").write_text(block)
        elif language == "python":
            exec(block, {})
        else:
            for _, *words in map(shlex.split, re.findall(r"^rc-rl .*", block, re.MULTILINE)):
                command(*words, *SMALLER.get(words[0], []))
                ran.append(words[0])
    assert ran == ["train", "evaluate", "train", "train", "train", "report", "evaluate"]
    for file in (
        "comparison/curves.pdf",
        "comparison/mine.pdf",
        "levitate/evaluation-2/tolerance.pdf",
    ):
        assert Path("outputs", file).read_bytes().startswith(b"%PDF")
    del sys.modules["levitate"], gymnasium.registry["Levitate-v0"]
