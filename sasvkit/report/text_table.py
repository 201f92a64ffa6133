"""Tables for the terminal and for Markdown. Cells are always shown as text, whatever they hold."""

import re
import sys
from dataclasses import dataclass, field

from sasvkit.base.console import printable


@dataclass
class TextTable:
    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def show(self) -> None:
        from rich import box
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        console = Console(width=None if sys.stdout.isatty() else 10_000, markup=False, emoji=False, highlight=False)
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for header in self.headers:
            table.add_column(Text(printable(header)), overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(
            Text(printable(self.title), "bold"), table, *(Text(printable(note)) for note in self.notes), sep="\n"
        )

    def markdown(self) -> str:
        lines = [[*map(escape, self.headers)], ["---"] * len(self.headers), *([*map(escape, row)] for row in self.rows)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join([f"## {escape(self.title)}", table, *map(escape, self.notes)]) + "\n"


def escape(text: str) -> str:
    entities = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$]|\b_|_\b", r"\\\g<0>", entities).replace("\n", " ")
