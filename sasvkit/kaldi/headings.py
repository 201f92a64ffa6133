"""The names of columns, and the words that stand for them in a header or in --columns."""

import re

from sasvkit.base.errors import SasvkitError

IGNORED = "_"
OWN_COLUMN = "+"  # in --columns, `+room` is a column of the user's own
ID_COLUMNS = ("enrol", "test")
SCORE_COLUMNS = ("score", "asv", "cm")
LABEL_COLUMNS = ("label", "is_target", "is_bonafide", "is_spoof", "cm_label")
CONDITION_COLUMNS = ("attack", "codec", "subset", "transmission", "source", "vocoder", "trim")

_HEADINGS = {
    "enrol": "enrol enroll enrolment enrollment model spk speaker claimed reference ref",
    "test": "test utt utterance filename file audio wav trial id name probe segment",
    "score": "score scores sasvscore sasv fusedscore llr",
    "asv": "asv asvscore",
    "cm": "cm cmscore",
    "label": "label asvlabel sasvlabel key class trialtype targettype type",
    "cm_label": "cmlabel",
    "is_target": "istarget",
    "is_bonafide": "isbonafide isgenuine isreal",
    "is_spoof": "isspoof isfake",
    "attack": "attack system",
    "codec": "codec compression",
    **{name: name for name in ("subset", "transmission", "source", "vocoder", "trim", "start", "end")},
    IGNORED: "gender duration dur index decision",
}
_COLUMN_OF_HEADING = {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()}
# These words show that a line is a header, but they do not say which column they head.
_VAGUE_HEADINGS = ("path", "location", "recording", "value", "utts", "utterances", "files")
_SUFFIX = re.compile(r"(id|file|path|utt|utterance|name|speaker)$")  # as in `enrol_file`


def plain(word: str) -> str:
    """A word without its capitals and joiners: `Bona-Fide` becomes `bonafide`."""
    return re.sub(r"[\s_#-]", "", word.lower())


def _spellings(heading: str) -> tuple[str, str]:
    word = plain(heading)
    return word, _SUFFIX.sub("", word)


def column_of(heading: str) -> str | None:
    """The column that a heading names, or None. An empty heading, or `_`, names an ignored column."""
    word, stem = _spellings(heading)
    if not word:
        return IGNORED
    return _COLUMN_OF_HEADING.get(word) or _COLUMN_OF_HEADING.get(stem)


def is_heading(cell: str) -> bool:
    return any(word in _COLUMN_OF_HEADING or word in _VAGUE_HEADINGS for word in _spellings(cell))


def are_all_headings(cells: list[str]) -> bool:
    return len(cells) > 1 and all(map(is_heading, cells))


def extra_name(heading: str) -> str | None:
    """The name for `evaluate --by` of a column that nothing else reads. None if it describes no condition."""
    word = plain(heading)
    if word in ("", "index", "decision"):
        return None
    return "duration" if word == "dur" else heading.removeprefix(OWN_COLUMN).lower()


def given_words(text: str) -> list[str]:
    """The word for each column in the value of an option such as --columns."""
    return re.findall(r"[^\s,]+", text)


def parse_columns(text: str, option: str) -> list[str]:
    """The column names in the value of an option such as --columns."""
    names: list[str] = []
    for word in given_words(text):
        name = IGNORED if word.startswith(OWN_COLUMN) else column_of(word)
        if name is None:
            known = ", ".join([*ID_COLUMNS, *SCORE_COLUMNS, *LABEL_COLUMNS, "attack", "codec"])
            raise SasvkitError(
                f"{option}: unknown column '{word}'; use {known}, {OWN_COLUMN}{word} for a condition of your own, "
                "or _ for a column to ignore."
            )
        if name != IGNORED and name in names:
            raise SasvkitError(f"{option} names the {name} column twice; write _ for the one to ignore.")
        names.append(name)
    return names
