"""Any protocol that labels utterances as bona fide or spoofed, with a folder of their audio."""

from collections.abc import Iterator

from sasvkit.corpora.cm_sets import cm_set, find_audio, of_subset
from sasvkit.corpora.protocols import CM_LAYOUTS, read_cm_protocol
from sasvkit.corpora.sets import CorpusSet, Request

EXPECTED = "lines such as `speaker utterance - attack bonafide|spoof`"
OPTIONS = ("name", "audio", "subset")
ROOT_IS_FILE = True


def read(request: Request) -> Iterator[CorpusSet]:
    protocol = request.root
    utterances = read_cm_protocol(protocol, *CM_LAYOUTS.values())
    utterances = of_subset(utterances, request.subset, protocol)
    folder = request.audio or protocol.parent
    utterances["path"] = find_audio(utterances.id, [folder], protocol, "give their folder with --audio")
    name = "-".join(filter(None, [protocol.parent.name, protocol.stem, request.subset]))
    yield cm_set(request, name, protocol, utterances, request.subset)
