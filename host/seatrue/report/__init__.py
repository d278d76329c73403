"""One report builder for every method: scores for the terminal, and a self-contained page."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seatrue.atomic import replacing
from seatrue_shared import __version__

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, SKY, PINK = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#56b4e9",
    "#cc79a7",
)
GREY, BLACK = "#8c8c8c", "#222222"
_MOST_POINTS = 5000
_LONGEST_NAME = 20


@dataclass(frozen=True)
class _Section:
    title: str
    note: str
    table: pd.DataFrame | None = None
    headline: bool = False
    draw: Callable[[Any], None] | None = None
    size: tuple[float, float] = (9, 3.2)


class Report:
    """Sections in order. Figures are drawn only when the page is written."""

    def __init__(self, title: str, *summary: str) -> None:
        self.title = title
        self.summary = list(summary)
        self._sections: list[_Section] = []

    def table(
        self, title: str, table: pd.DataFrame, note: str = "", headline: bool = False
    ) -> None:
        """Add a table, without its index. A headline table is also printed."""
        self._sections.append(_Section(title, note, table, headline))

    def figure(
        self, title: str, draw: Callable[[Any], None], note: str = "", height: float = 3.2
    ) -> None:
        """Add a figure. `draw` is given an empty matplotlib Figure, 9 by `height` inches."""
        self._sections.append(_Section(title, note, draw=draw, size=(9, height)))

    def print(self) -> None:
        from rich.box import SIMPLE_HEAD
        from rich.console import Console
        from rich.table import Table

        console = Console(markup=False, highlight=False, emoji=False)
        console.print(self.title, style="bold")
        for line in self.summary:
            console.print(line)
        for section in self._sections:
            if section.headline and section.table is not None:
                header, rows = _cells(section.table)
                console.print(f"\n{section.title}", style="bold")
                grid = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
                for name, numeric in header:
                    grid.add_column(name, justify="right" if numeric else "left", overflow="fold")
                # Headings may wrap, but the name of a row should be read whole.
                grid.columns[0].no_wrap = all(len(row[0]) <= _LONGEST_NAME for row in rows)
                for row in rows:
                    grid.add_row(*row)
                console.print(grid)
        console.print()

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader

        templates = Environment(loader=PackageLoader("seatrue.report", "."), autoescape=True)
        sections = [
            {
                "title": section.title,
                "note": section.note,
                "table": None if section.table is None else _cells(section.table),
                "png": section.draw
                and base64.b64encode(render(section.draw, section.size)).decode(),
            }
            for section in self._sections
        ]
        page = templates.get_template("page.html")
        return page.render(report=self, sections=sections, version=__version__)

    def write(self, path: str | Path) -> None:
        html = self.html()
        with replacing(path) as scratch:
            scratch.write_text(html, encoding="utf-8")


def labelled(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def thinned(rows: int) -> slice:
    """Few enough evenly spaced rows to plot or to keep in a model file."""
    return slice(None, None, 1 + (rows - 1) // _MOST_POINTS if rows else 1)


def render(draw: Callable[[Any], None], size: tuple[float, float]) -> bytes:
    """A figure in the project's style, as PNG."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    style: Any = {
        "text.parse_math": False,  # a column named with $ signs stays text
        "font.size": 9,
        "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY]),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "date.converter": "concise",
        "legend.frameon": False,
        "lines.linewidth": 1.2,
    }
    buffer = io.BytesIO()
    with matplotlib.rc_context(style):
        figure = Figure(figsize=size, dpi=120, layout="constrained")
        draw(figure)
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() == "log":  # the usual labels are mathtext, which is off
                    axis.set_major_formatter("{x:g}")
                    axis.set_minor_formatter(matplotlib.ticker.LogFormatter())
        figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def _cells(table: pd.DataFrame) -> tuple[list[tuple[str, bool]], list[list[str]]]:
    header = [(str(name), pd.api.types.is_numeric_dtype(column)) for name, column in table.items()]
    return header, [[_text(cell) for cell in row] for row in table.itertuples(index=False)]


def _text(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:,.0f}" if 1000 <= abs(float(cell)) < 1e7 else f"{cell:.3g}"
    return f"{cell:,}" if type(cell) is int and abs(cell) > 9999 else str(cell)
