"""RESULTS.md, the files of plots and tables, and one report.html that needs no other file."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import jinja2

from sasvkit.base.storage import locked, write_bytes, write_text
from sasvkit.branches.interface import Branch
from sasvkit.report.comparison import Comparison, comparison_tables
from sasvkit.report.det_plots import det_by_system
from sasvkit.report.drawing import Captioned, png_and_pdf
from sasvkit.report.plots import result_figures
from sasvkit.report.provenance import provenance_tables
from sasvkit.report.results import Result, UsedFile, main_results
from sasvkit.report.table_files import as_csv, as_latex
from sasvkit.report.tables import breakdown_tables, summary_tables
from sasvkit.report.text_table import TextTable
from sasvkit.report.training_plots import training_figures
from sasvkit.report.worst import worst_table

OWN_FILES = "sasvkit-"  # files with other names are the user's, and stay
LONGEST_STEM = 100


@dataclass
class Picture:
    caption: str
    png: bytes
    pdf: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()


@dataclass
class Section:
    title: str
    pictures: list[Picture]
    tables: list[TextTable] = field(default_factory=list)


def _pictures(figures: Iterable[Captioned]) -> list[Picture]:
    return [Picture(caption, *png_and_pdf(figure)) for caption, figure in figures]


def _sections(
    results: Sequence[Result], branches: Mapping[str, Branch], comparisons: Sequence[Comparison]
) -> list[Section]:
    sections = []
    for comparison in comparisons:
        if pictures := _pictures(det_by_system(comparison.results)):
            sections.append(Section(f"All systems {comparison.results[0].set}".strip(), pictures))
    for result in main_results(results):
        tables = [*breakdown_tables(result), worst_table(result)]
        sections.append(Section(result.title, _pictures(result_figures(result)), tables))
    for name, branch in branches.items():
        if pictures := _pictures(training_figures(branch.summary)):
            sections.append(Section(f"Training of {name}", pictures))
    return sections


def _plot_files(sections: Sequence[Section]) -> dict[str, bytes]:
    pictures = [picture for section in sections for picture in section.pictures]
    files: dict[str, bytes] = {}
    for number, picture in enumerate(pictures, 1):
        stem = f"{number:02}-{picture.caption.split()[0].lower()}"
        files |= {f"{stem}.png": picture.png, f"{stem}.pdf": picture.pdf}
    return files


def _table_files(tables: Sequence[TextTable]) -> dict[str, bytes]:
    """A table keeps its name from one report to the next, so that a paper can include it."""
    files: dict[str, bytes] = {}
    for table in tables:
        words = re.findall(r"[a-z0-9]+", (table.name or table.title).lower())
        stem = plain = "-".join(words)[-LONGEST_STEM:]
        number = 1
        while f"{stem}.csv" in files:
            number += 1
            stem = f"{plain}-{number}"
        files |= {f"{stem}.csv": as_csv(table).encode(), f"{stem}.tex": as_latex(table).encode()}
    return files


def _replace_own_files(folder: Path, files: Mapping[str, bytes], suffixes: Sequence[str]) -> None:
    with locked(folder):
        for name, content in files.items():
            write_bytes(folder / f"{OWN_FILES}{name}", content)
        for path in folder.glob(f"{OWN_FILES}*"):
            if path.suffix in suffixes and path.name.removeprefix(OWN_FILES) not in files:
                path.unlink()


def write_report(
    folder: Path,
    results: Sequence[Result],
    branches: Mapping[str, Branch],
    files: Sequence[UsedFile],
    comparisons: Sequence[Comparison] = (),
) -> None:
    main_table, *other_tables = summary_tables(results, [])[::-1]  # on a page, the main table comes first
    for result in results:
        main_table.notes += result.warnings()
    summary = [main_table, *comparison_tables(comparisons), *other_tables]
    sections = _sections(results, branches, comparisons)
    sections.append(Section("What made this report", [], provenance_tables(results, branches, files)))
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(summary=summary, sections=sections)
    tables = summary + [table for section in sections for table in section.tables]
    markdown = "\n".join(["# Results\n", *(table.markdown() for table in tables)])
    with locked(folder):
        _replace_own_files(folder / "plots", _plot_files(sections), (".png", ".pdf"))
        _replace_own_files(folder / "tables", _table_files(tables), (".csv", ".tex"))
        # A file's name may hold bytes that are no text.
        write_bytes(folder / "report.html", page.encode(errors="backslashreplace"))
        write_text(folder / "RESULTS.md", markdown)
