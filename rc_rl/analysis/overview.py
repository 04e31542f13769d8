"""What a run shows when it ends: a table, and a figure of its learning curves."""

from collections.abc import Sequence

from rc_rl.analysis import style
from rc_rl.analysis.curves import learning_curves
from rc_rl.analysis.groups import HEADINGS, groups, ranked
from rc_rl.results import Results

MAX_ROWS = 40


def text_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = ["   ".join(map(str.ljust, cells, widths)).rstrip() for cells in (headings, *rows)]
    return "\n".join([lines[0], "─" * max(map(len, lines)), *lines[1:]])


def closing_table(results: Results) -> str:
    every = groups(results)
    shown = (
        every if len(every) <= MAX_ROWS else [every[index] for index in ranked(every)[:MAX_ROWS]]
    )
    lines = ["", text_table(HEADINGS, [group.cells() for group in shown])]
    if len(shown) < len(every):
        lines.append(
            f"These are the best {len(shown)} of {len(every):,} points; summary.csv has all."
        )
        lines += [
            f"{count:,} agents {name}."
            for name in ("diverged", "failed")
            if (count := int((results.status == name).sum()))
        ]
    lines += [
        "",
        f"Files:  {results.folder}  (summary.csv, results.npz, rewards.png)",
        f"Curves: tensorboard --logdir {results.folder / 'tensorboard'}",
    ]
    return "\n".join(lines)


def save_reward_figure(results: Results) -> None:
    style.save(learning_curves(groups(results)), results.folder / "rewards", ["png"])
