"""Any protocol that labels utterances as bona fide or spoofed, with a folder of their audio."""

from collections.abc import Iterator

from sasvkit.corpora.cm_sets import cm_set, find_audio
from sasvkit.corpora.protocols import CM_LAYOUTS, read_cm_protocol
from sasvkit.corpora.sets import CorpusSet, Request

EXPECTED = "lines such as `speaker utterance - attack bonafide|spoof`"
OPTIONS = ("name", "audio")
ROOT_IS_FILE = True


def read(request: Request) -> Iterator[CorpusSet]:
    protocol = request.root
    utterances = read_cm_protocol(protocol, *CM_LAYOUTS.values())
    folder = request.audio or protocol.parent
    utterances["path"] = find_audio(utterances.id, [folder], protocol, "give their folder with --audio")
    yield cm_set(request, f"{protocol.parent.name}-{protocol.stem}", protocol, utterances)
