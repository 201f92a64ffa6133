"""The names of columns, and the words that stand for them in a header or in --columns."""

import re

from sasvkit.base.errors import SasvkitError

IGNORED = "_"
ID_COLUMNS = ("enrol", "test")
SCORE_COLUMNS = ("score", "asv", "cm")
LABEL_COLUMNS = ("label", "cm_label", "flag")
CONDITION_COLUMNS = ("attack", "codec", "subset", "transmission", "source", "vocoder", "trim")

_SYNONYMS = {
    "enrol": "enrol enroll enrolment enrollment model spk speaker claimed reference ref",
    "test": "test utt utterance filename file audio wav trial id name probe segment",
    "label": "label asvlabel sasvlabel key class trialtype targettype type",
    "cm_label": "cmlabel",
    "flag": "flag istarget",
    "score": "score scores sasvscore sasv fusedscore llr",
    "asv": "asvscore asv",
    "cm": "cmscore cm",
    "attack": "attack system",
    "codec": "codec compression",
    **{name: name for name in ("subset", "transmission", "source", "vocoder", "trim", "start", "end")},
    IGNORED: "gender duration dur index decision prediction ignore skip",
}
_COLUMN_OF_WORD = {word: column for column, words in _SYNONYMS.items() for word in words.split()}
# These words show that a line is a header, but they do not say which column they head.
_VAGUE_WORDS = ("path", "location", "recording", "value", "utts", "utterances", "files")
_SUFFIX = re.compile(r"(id|file|path|utt|utterance|name|speaker)$")  # as in `enrol_file`


def plain(word: str) -> str:
    """A word without its capitals and joiners: `Bona-Fide` becomes `bonafide`."""
    return re.sub(r"[\s_#-]", "", word.lower())


def column_of(heading: str) -> str | None:
    """The column that a heading names, or None. An empty heading, or `_`, names an ignored column."""
    word = plain(heading)
    if not word:
        return IGNORED
    return _COLUMN_OF_WORD.get(word) or _COLUMN_OF_WORD.get(_SUFFIX.sub("", word))


def is_heading(cell: str) -> bool:
    word = plain(cell)
    return bool(word) and (column_of(word) is not None or _SUFFIX.sub("", word) in _VAGUE_WORDS or word in _VAGUE_WORDS)


def are_all_headings(cells: list[str]) -> bool:
    return len(cells) > 1 and all(map(is_heading, cells))


def parse_columns(text: str, option: str) -> list[str]:
    """The column names in the value of an option such as --columns."""
    names: list[str] = []
    for word in re.findall(r"[^\s,]+", text):
        name = column_of(word)
        if name is None:
            known = ", ".join([*ID_COLUMNS, *SCORE_COLUMNS, "label", *CONDITION_COLUMNS])
            raise SasvkitError(f"{option}: unknown column '{word}'; use {known}, or _ for a column to ignore.")
        if name != IGNORED and name in names:
            raise SasvkitError(f"{option} names the {name} column twice; write _ for the one to ignore.")
        names.append(name)
    return names
