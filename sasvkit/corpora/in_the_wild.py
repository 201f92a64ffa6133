"""In-the-Wild: real and faked speech of public figures, found on the internet."""

import os
from collections.abc import Iterator

from sasvkit.corpora.cm_sets import cm_set, find_audio
from sasvkit.corpora.protocols import CM_LAYOUTS, first_existing, read_cm_protocol
from sasvkit.corpora.sets import CorpusSet, Request

EXPECTED = "meta.csv and the recordings"
OPTIONS = ("name", "audio")


def read(request: Request) -> Iterator[CorpusSet]:
    key = first_existing([request.root, request.root / "release_in_the_wild"], ["meta.csv"])
    if key is None:
        return
    utterances = read_cm_protocol(key, CM_LAYOUTS["In-the-Wild"])
    folder = request.audio or key.parent
    utterances["path"] = find_audio(utterances.id, [folder], key, "give their folder with --audio")
    utterances["id"] = utterances.id.map(lambda file: os.path.splitext(file)[0])
    yield cm_set(request, "in-the-wild", key, utterances)
