"""Tables for the terminal and for Markdown. Cells are always shown as text, whatever they hold."""

import re
import sys
from dataclasses import dataclass, field

from sasvkit.base.console import printable

UNWRAPPED_WIDTH = 10_000  # in a file or a pipe, each row stays on one line
MOST_DRAWN_ROWS = 1000  # drawing takes a second for each 5,000
NUMBER = r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?%?"
_FIGURES = re.compile(rf"-|{NUMBER}( (to|±) {NUMBER})?")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$]|\b_|_\b")  # an underscore within a word means nothing


@dataclass
class TextTable:
    """In a report, the table's files are called after its `name`, or else after its title."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    name: str = ""

    @property
    def numeric_columns(self) -> list[bool]:
        """Whether each column holds only figures, which line up on the right."""
        return [all(_FIGURES.fullmatch(row[index]) for row in self.rows) for index in range(len(self.headers))]

    def _show_plainly(self) -> None:
        from rich.cells import cell_len

        rows = [[printable(cell).replace("\n", " ") for cell in row] for row in [self.headers, *self.rows]]
        widths = [max(map(cell_len, column)) for column in zip(*rows)]
        lines = ["   ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths)) for row in rows]
        print(printable(self.title), *map(str.rstrip, lines), *map(printable, self.notes), sep="\n")

    def show(self) -> None:
        if len(self.rows) > MOST_DRAWN_ROWS:
            self._show_plainly()
            return
        from rich import box
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for header in self.headers:
            table.add_column(Text(printable(header)), overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        title = Text(printable(self.title), "bold")
        notes = [Text(printable(note)) for note in self.notes]
        width = None if sys.stdout.isatty() else UNWRAPPED_WIDTH
        console = Console(width=width, markup=False, emoji=False, highlight=False)
        console.print(title, table, *notes, sep="\n")

    def markdown(self) -> str:
        lines = [_markdown_row(self.headers), _markdown_row(["---"] * len(self.headers))]
        lines += [_markdown_row(row) for row in self.rows]
        paragraphs = [f"## {escape(self.title)}", "\n".join(lines), *map(escape, self.notes)]
        return "\n\n".join(paragraphs) + "\n"


def _markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"


def escape(text: str) -> str:
    """Markdown that shows exactly this text, on one line."""
    without_html = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", without_html).replace("\n", " ")
