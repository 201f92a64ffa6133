import csv
import io
import shutil

import pytest

from sasvkit.report.table_files import as_csv, as_latex
from sasvkit.report.text_table import TextTable
from tests.support import shell, write

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "＝1", "\t=1", "\r=1", "a\n=1"]
TEX = [r"\input{x}", "[1cm]", "*a", "50% & $x^2_y$ #1", "~{a}|<b>", "a--b ,,c ``d'' !` \"e\"", "x\n\\bye", "^^5cbye"]


def table_of(texts):
    return TextTable(f"title {texts[-2]}", ["Name", "EER"], [[text, "-1.50%"] for text in texts], [texts[-2]])


def test_no_csv_cell_starts_a_formula_and_figures_stay_numbers():
    header, *rows = csv.reader(io.StringIO(as_csv(table_of([*FORMULAS, 'a,"b";=c', "+0.25", "-"]))))
    assert header == ["Name", "EER"] and {figure for _, figure in rows} == {"-1.50%"}
    names = [name for name, _ in rows]
    assert names[:6] == [f"'{text}" for text in FORMULAS[:6]]
    assert names[6:] == ["\\t=1", "\\r=1", "a =1", 'a,"b";=c', "+0.25", "-"]


def test_latex_has_a_row_a_line_with_its_specials_escaped():
    text = as_latex(table_of(TEX)).splitlines()
    assert text[2] == r"\begin{tabular}{lr}"
    assert text[6] == r"\textbackslash{}input\{x\} & $-$1.50\% \\"
    assert text[7].startswith("{[}1cm")
    assert text[9].startswith(r"50\% \& \$x\textasciicircum{}2\_y\$ \#1 & ")
    assert len(text) == len(TEX) + 8


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="TeX or poppler is not installed")
def test_tex_prints_the_users_text():
    write("table.tex", as_latex(table_of(TEX)))
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs}"
    write("paper.tex", preamble, r"\begin{document}\input{table}\end{document}")
    printed = shell("pdflatex -halt-on-error paper >&2 && pdftotext -layout paper.pdf -").out
    for text in TEX:
        assert "".join(text.split()) in "".join(printed.split())
