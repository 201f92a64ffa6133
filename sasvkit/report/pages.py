"""RESULTS.md, the plots, and one report.html that needs no other file."""

import base64
import io
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from sasvkit.base.storage import locked, write_bytes, write_text
from sasvkit.branches.interface import Branch
from sasvkit.report.plots import branch_figures, result_figures
from sasvkit.report.tables import breakdown_tables, summary_tables
from sasvkit.stages.evaluate import Result


def write_report(folder: Path, results: Sequence[Result], branches: Sequence[Branch] = ()) -> None:
    plots: dict[str, bytes] = {}

    def pictures(figures: Iterable[tuple[str, Figure]]) -> list[tuple[str, str]]:
        shown = []
        for caption, figure in figures:
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
            plots[f"sasvkit-{len(plots) + 1:02}-{caption.split()[0].lower()}.png"] = buffer.getvalue()
            shown.append((caption, base64.b64encode(buffer.getvalue()).decode()))
        return shown

    summary = list(summary_tables(results, []))[::-1]
    detailed = [result for result in results if result.fusion] or results
    sections = [
        (f"{result.system} {result.set}", pictures(result_figures(result)), list(breakdown_tables(result)))
        for result in detailed
    ]
    sections += [(f"Training of {b.name}", pictures(branch_figures(b)), []) for b in branches if b.summary.history]
    template = jinja2.Template(files(__package__).joinpath("report.html.jinja").read_text("utf-8"), autoescape=True)
    grids = [*summary, *(grid for result in results for grid in breakdown_tables(result))]
    with locked(folder), locked(folder / "plots"):
        for name, picture in plots.items():
            write_bytes(folder / "plots" / name, picture)
        for old in folder.glob("plots/sasvkit-*.png"):
            if old.name not in plots:
                old.unlink()
        write_text(folder / "report.html", template.render(summary=summary, sections=sections))
        write_text(folder / "RESULTS.md", "\n".join(["# Results\n", *(grid.markdown() for grid in grids)]))
