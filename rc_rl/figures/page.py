"""A self-contained HTML page of text, tables and figures. All text is escaped."""

import base64
import io
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from rc_rl.analysis.tables import filled_columns
from rc_rl.figures import style
from rc_rl.figures.chart import Chart
from rc_rl.files import write_text
from rc_rl.results.text import write_csv

ZOOM = 5.5  # pixels to a millimetre, which is half as much again as in print
CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330 }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dde6 }
.scroll { overflow: auto; max-height: 60rem; margin: 1rem 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3rem .9rem; vertical-align: top }
th { position: sticky; top: 0; background: #e8ecf3 }
tr:nth-child(odd) td { background: #f6f8fb }
figure { display: inline-table; vertical-align: top; margin: 1rem 1rem 1rem 0 }
figcaption { display: table-caption; caption-side: bottom; color: #566073; font-size: 14px }
img { max-width: 100% } summary { cursor: pointer; margin: .6rem 0 }
.warning { background: #fff3d6; border-left: 4px solid #e69f00; padding: .6rem 1rem }
"""


class Page:
    def __init__(self, folder: Path, title: str, look: style.Look) -> None:
        self.folder, self.title, self.look = folder, title, look
        self.parts: list[str] = []

    def heading(self, text: str) -> None:
        self.parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str, warning: bool = False) -> None:
        self.parts.append(f"{'<p class=warning>' if warning else '<p>'}{escape(text)}</p>")

    def table(
        self, headings: Sequence[str], rows: Sequence[Sequence[str]], folded: str = ""
    ) -> None:
        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        headings, *rows = filled_columns(headings, rows)
        lines = "\n".join([line("th", headings), *(line("td", row) for row in rows)])
        html = f"<div class=scroll><table>{lines}</table></div>"
        self.parts.append(
            f"<details><summary>{escape(folded)}</summary>{html}</details>" if folded else html
        )

    def figure(self, chart: Chart, name: str, caption: str) -> None:
        """Embed a chart, and save it beside the page."""
        picture, files = io.BytesIO(), ", ".join([*self.look.formats, "csv"])
        figure = save_chart(chart, self.folder / name, self.look)
        if "png" in self.look.formats:
            picture.write((self.folder / f"{name}.png").read_bytes())
        else:
            figure.savefig(picture, format="png", dpi=style.DPI)
        data, width = base64.b64encode(picture.getvalue()).decode(), round(self.look.width * ZOOM)
        self.parts.append(
            f'<figure><img width={width} alt="{escape(name)}" src="data:image/png;base64,{data}">'
            f"<figcaption>{escape(caption)} <code>{escape(name)}</code> ({files})</figcaption>"
            "</figure>"
        )

    def save(self, name: str) -> Path:
        head = (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{escape(self.title)}</title><style>{CSS}</style>"
            f"<h1>{escape(self.title)}</h1>"
        )
        write_text(self.folder / name, "\n".join([head, *self.parts, "</html>\n"]))
        return self.folder / name


def save_chart(chart: Chart, stem: Path, look: style.Look) -> Figure:
    """In each format, with its numbers. Several panels also go singly into the folder `stem`."""
    figure, numbers = chart.figure(look)
    for extension in look.formats:
        style.save(figure, stem.with_name(f"{stem.name}.{extension}"))
        figure.set_layout_engine("none")  # the layout is done, and takes most of the time
    write_csv(stem.with_name(f"{stem.name}.csv"), dict(numbers.items()))
    for number, panel in enumerate(chart.panels if len(chart.panels) > 1 else (), 1):
        name = re.sub(r"[^\w=,.+-]+", "_", panel.name.replace(", ", ","))[:100]
        save_chart(chart.only(panel), stem / f"{number:02d}-{name}", look)
    return figure
