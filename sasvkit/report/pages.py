"""RESULTS.md, the plots, and one report.html that needs no other file."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import jinja2

from sasvkit.base.storage import locked, write_bytes, write_text
from sasvkit.branches.interface import Branch
from sasvkit.report.plots import Captioned, result_figures, training_figures
from sasvkit.report.results import Result, main_results
from sasvkit.report.tables import breakdown_tables, summary_tables
from sasvkit.report.text_table import TextTable


@dataclass
class Picture:
    caption: str
    png: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()


@dataclass
class Section:
    title: str
    pictures: list[Picture]
    tables: list[TextTable] = field(default_factory=list)


def _pictures(figures: Iterable[Captioned]) -> list[Picture]:
    pictures = []
    for caption, figure in figures:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=110)
        pictures.append(Picture(caption, buffer.getvalue()))
    return pictures


def _sections(results: Sequence[Result], branches: Sequence[Branch]) -> list[Section]:
    sections = []
    for result in main_results(results):
        sections.append(Section(result.title, _pictures(result_figures(result)), list(breakdown_tables(result))))
    for branch in branches:
        if pictures := _pictures(training_figures(branch.summary)):
            sections.append(Section(f"Training of {branch.name}", pictures))
    return sections


def _write_plots(folder: Path, sections: Sequence[Section]) -> None:
    pictures = [picture for section in sections for picture in section.pictures]
    written = []
    with locked(folder):
        for number, picture in enumerate(pictures, 1):
            first_word = picture.caption.split()[0].lower()
            written.append(folder / f"sasvkit-{number:02}-{first_word}.png")
            write_bytes(written[-1], picture.png)
        for path in folder.glob("sasvkit-*.png"):
            if path not in written:
                path.unlink()


def write_report(folder: Path, results: Sequence[Result], branches: Sequence[Branch] = ()) -> None:
    summary = summary_tables(results, [])[::-1]  # on a page, the main table comes first
    for result in results:
        summary[0].notes += result.warnings()
    sections = _sections(results, branches)
    template = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(summary=summary, sections=sections)
    tables = summary + [table for section in sections for table in section.tables]
    markdown = "\n".join(["# Results\n", *(table.markdown() for table in tables)])
    with locked(folder):
        _write_plots(folder / "plots", sections)
        write_text(folder / "report.html", page)
        write_text(folder / "RESULTS.md", markdown)
