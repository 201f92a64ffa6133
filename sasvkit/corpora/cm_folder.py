"""Plain folders of audio for a countermeasure: `genuine/` and `fake/`, or one class that the user names.

A recording whose class is not stated, by a folder or by the user, is refused.
"""

from collections.abc import Iterator

import pandas as pd

from sasvkit.audio.read import audio_files
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import UTTERANCE_LABELS
from sasvkit.corpora.cm_sets import cm_set
from sasvkit.corpora.names import attack_of, says_genuine, says_spoof
from sasvkit.corpora.sets import CorpusSet, Request
from sasvkit.kaldi.layouts import label_code

EXPECTED = "recordings under genuine/ and fake/, or recordings of the one class that --label names"
OPTIONS = ("name", "label")


def read(request: Request) -> Iterator[CorpusSet]:
    given_label = _given_label(request)
    rows = []
    for file in audio_files(request.root):
        path = f"{request.root}/{file}"
        subfolders = file.split("/")[:-1]
        label = _label(path, subfolders, given_label)
        attack = attack_of(subfolders) or (subfolders[0] if subfolders else "spoof")
        rows.append({"id": file, "path": path, "label": label, "attack": attack})
    if rows:
        yield cm_set(request, request.root.name, request.root, pd.DataFrame(rows, dtype="str"))


def _given_label(request: Request) -> str | None:
    if request.label is None:
        return None
    code = label_code(request.label, "cm_label")
    if code is None:
        raise SasvkitError(f"--label is '{request.label}'; use bonafide or spoof.")
    return UTTERANCE_LABELS[code]


def _label(path: str, subfolders: list[str], given_label: str | None) -> str:
    stated = set()
    if any(map(says_genuine, subfolders)):
        stated.add("bonafide")
    if any(map(says_spoof, subfolders)):
        stated.add("spoof")
    if len(stated) > 1:
        raise SasvkitError(f"{path}: its folders say both genuine and fake; rename the one that is wrong.")
    if given_label and stated - {given_label}:
        raise SasvkitError(f"{path}: its folder disagrees with --label {given_label}; leave out --label, or move it.")
    if given_label:
        return given_label
    if not stated:
        raise SasvkitError(
            f"{path}: no folder says whether it is genuine or fake; put each recording under genuine/ or fake/, "
            "or if all are of one class, add --label bonafide or --label spoof."
        )
    return stated.pop()
