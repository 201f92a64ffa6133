"""ASVspoof 2021, deepfakes: compressed speech from over a hundred attacks."""

from collections.abc import Iterator

from sasvkit.corpora.asvspoof2021 import read_track
from sasvkit.corpora.sets import CorpusSet, Request

EXPECTED = "keys/DF/CM/trial_metadata.txt and ASVspoof2021_DF_eval/flac/"
OPTIONS = ("name", "audio", "subset")


def read(request: Request) -> Iterator[CorpusSet]:
    return read_track(request, "DF")
