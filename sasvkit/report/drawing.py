"""What all of the report's figures share: their size, colours, legends and files."""

import io
from collections.abc import Sequence
from typing import Literal

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from sasvkit.base.console import printable
from sasvkit.base.labels import TRIAL_LABELS
from sasvkit.metrics.scored import Scored

# Okabe and Ito's, which are told apart in the common kinds of colour blindness. The first three are the classes'.
COLOURS = ("#0072b2", "#e69f00", "#cc79a7", "#009e73", "#d55e00", "#56b4e9", "#000000")
DASHES = ("-", "--", "-.", ":")
SIZE = (5.2, 4)  # in inches
LONGEST_NAME = 36
ENTRIES_INSIDE = 5  # a longer legend would hide the curves, so it goes below them
INCHES_AN_ENTRY = 0.18

Place = Literal["best", "upper right", "lower left"]
Captioned = tuple[str, Figure]


def new_plot(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=SIZE, layout="constrained")
    return figure, figure.add_subplot(xlabel=across, ylabel=up)


def class_names(scored: Scored) -> Sequence[str]:
    return TRIAL_LABELS if scored.are_trials else ("bona fide", "", "spoof")


def drawable(name: str) -> str:
    """A user's name, cut to a legend's width. A letter that the font lacks is spelt out, and not drawn as a box."""
    letters = get_font(findfont(FontProperties())).get_charmap()
    text = "".join(letter if ord(letter) in letters else ascii(letter)[1:-1] for letter in printable(name))
    half = LONGEST_NAME // 2
    return text if len(text) <= LONGEST_NAME else f"{text[:half]}…{text[-half:]}"


def add_legend(axes: Axes, entries: Sequence[tuple[Artist, str]], place: Place = "best") -> None:
    """Its texts are shown as they are. Matplotlib would drop `_name`, and typeset `$name$` as a formula."""
    artists, stand_ins = [artist for artist, _ in entries], ["entry"] * len(entries)
    if len(entries) > ENTRIES_INSIDE:
        width, height = SIZE
        axes.figure.figure.set_size_inches(width, height + INCHES_AN_ENTRY * len(entries))
        legend = axes.figure.legend(artists, stand_ins, loc="outside lower center", fontsize="small", frameon=False)
    else:
        legend = axes.legend(artists, stand_ins, loc=place, fontsize="small")
    for text, (_, label) in zip(legend.get_texts(), entries):
        text.set(text=label, parse_math=False, usetex=False)


def png_and_pdf(figure: Figure) -> tuple[bytes, bytes]:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    figure.set_layout_engine("none")  # the layout is found, and finding it is most of the work
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # conferences refuse the default, Type 3 fonts
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})  # so that equal results are equal files
    return png.getvalue(), pdf.getvalue()
