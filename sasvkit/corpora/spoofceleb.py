"""SpoofCeleb. An utterance's id is its `file` entry, since base names repeat between attacks."""

from collections.abc import Iterator
from pathlib import Path

from sasvkit.base.labels import UTTERANCE_LABELS
from sasvkit.corpora.sets import CorpusSet, read_metadata, read_trial_frame, words

EXPECTED = "metadata/train.csv, flac/ and protocol/"
SPLITS = {"train": "train", "dev": "development", "eval": "evaluation"}
BONA_FIDE = "a00"


def read(root: Path) -> Iterator[CorpusSet]:
    for name, split in SPLITS.items():
        metadata = root / "metadata" / f"{split}.csv"
        if not metadata.is_file():
            continue
        frame = read_metadata(metadata, "test enrol attack")
        frame["path"] = f"{root / 'flac' / split}/" + frame.id
        frame["label"] = words((frame.attack.str.lower() != BONA_FIDE).to_numpy(int), UTTERANCE_LABELS)
        protocol = root / "protocol" / f"sasv_{split}_evaluation_protocol.csv"
        yield CorpusSet(name, metadata, frame, None if name == "train" else read_trial_frame(protocol))
