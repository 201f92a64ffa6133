"""What ASVspoof 2021's two test sets share: logical access (LA) and deepfakes (DF)."""

from collections.abc import Iterator
from pathlib import Path

from sasvkit.corpora.cm_sets import cm_set, find_audio, of_subset
from sasvkit.corpora.protocols import CM_LAYOUTS, read_cm_protocol
from sasvkit.corpora.sets import CorpusSet, Request

PUBLISHED_SUBSET = "eval"


def read_track(request: Request, track: str) -> Iterator[CorpusSet]:
    """`track` is LA or DF."""
    keys = _near_top(request.root, f"keys/{track}/CM/trial_metadata.txt")
    if not keys:
        return
    key = keys[0]
    utterances = read_cm_protocol(key, CM_LAYOUTS[f"ASVspoof 2021 {track}"])
    subset = request.subset or PUBLISHED_SUBSET
    utterances = of_subset(utterances, subset, key)

    # DF comes in several archives, which may each have been unpacked into a folder of its own.
    unpacked = _near_top(request.root, f"ASVspoof2021_{track}_eval/flac")
    folders = [request.audio] if request.audio else unpacked or [request.root]
    remedy = "unpack every part of the corpus there, or give the audio's folder with --audio"
    utterances["path"] = find_audio(utterances.id, folders, key, remedy)

    name = f"asvspoof2021-{track.lower()}" + ("" if subset == PUBLISHED_SUBSET else f"-{subset}")
    yield cm_set(request, name, key, utterances, subset)


def _near_top(root: Path, path: str) -> list[Path]:
    """Where `path` lies in `root`, or else in the folders inside it."""
    return [root / path] if (root / path).exists() else sorted(root.glob(f"*/{path}"))
