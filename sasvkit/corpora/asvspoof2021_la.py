"""ASVspoof 2021, logical access: speech that was sent through telephone and VoIP channels."""

from collections.abc import Iterator

from sasvkit.corpora.asvspoof2021 import read_track
from sasvkit.corpora.sets import CorpusSet, Request

EXPECTED = "keys/LA/CM/trial_metadata.txt and ASVspoof2021_LA_eval/flac/"
OPTIONS = ("name", "audio", "subset")


def read(request: Request) -> Iterator[CorpusSet]:
    return read_track(request, "LA")
