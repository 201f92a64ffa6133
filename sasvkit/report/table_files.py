"""Tables as CSV and LaTeX. Neither a spreadsheet nor TeX may take a cell for a command."""

import csv
import io
import re
import unicodedata

from sasvkit.base.console import printable
from sasvkit.report.text_table import NUMBER, TextTable

_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX_OF = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",  # TeX's first text font has no straight quote
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    "±": r"$\pm$",
    # At the start of a row, these would be read as options of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_LIGATURE = re.compile(r"([-,])(?=\1)")  # -- would become a dash, and ,, a quotation mark


def _one_line(text: str) -> str:
    return " ".join(printable(text).splitlines())


def _csv_cell(text: str) -> str:
    """An apostrophe makes a spreadsheet show what follows as text. Figures stay numbers."""
    text = _one_line(text)
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula and not re.fullmatch(f"-|{NUMBER}", text) else text


def as_csv(table: TextTable) -> str:
    """Every cell is quoted, since some spreadsheets also split at semicolons."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([*map(_csv_cell, row)] for row in (table.headers, *table.rows))
    return buffer.getvalue()


def _latex_cell(text: str) -> str:
    escaped = "".join(_LATEX_OF.get(character, character) for character in _one_line(text))
    if text.startswith("-") and re.fullmatch(NUMBER, text):
        return f"$-${escaped[1:]}"
    return _LIGATURE.sub(r"\1{}", escaped)


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(_latex_cell, cells)) + r" \\"


def as_latex(table: TextTable) -> str:
    """A tabular for the booktabs package. The title and notes are comments, since the paper has its own caption."""
    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.numeric_columns)
    lines = [f"% {_latex_cell(text)}" for text in (table.title, *table.notes)]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _latex_row(table.headers), r"\midrule"]
    lines += [*map(_latex_row, table.rows), r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
