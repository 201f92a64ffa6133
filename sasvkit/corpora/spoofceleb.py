"""SpoofCeleb. An utterance's id is its `file` entry, since base names repeat between attacks."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.labels import UTTERANCE_LABELS
from sasvkit.corpora.protocols import label_words, read_metadata, read_trial_frame
from sasvkit.corpora.sets import CorpusSet, Request

EXPECTED = "metadata/train.csv, flac/ and protocol/"
OPTIONS = ()
SPLITS = {"train": "train", "dev": "development", "eval": "evaluation"}
NO_ATTACK = "a00"
_MEANS_NO_ATTACK = r"a?0+|bona[-_ ]?fide|genuine|real|human|original|none|-"


def read(request: Request) -> Iterator[CorpusSet]:
    root = request.root
    for name, split in SPLITS.items():
        metadata = root / "metadata" / f"{split}.csv"
        if not metadata.is_file():
            continue
        utterances = read_metadata(metadata, "test enrol attack")
        is_spoof = ~utterances.attack.str.fullmatch(_MEANS_NO_ATTACK, case=False)
        _check_attacks(metadata, utterances, is_spoof)
        utterances["attack"] = utterances.attack.where(is_spoof, NO_ATTACK)
        utterances["label"] = label_words(is_spoof.to_numpy(int), UTTERANCE_LABELS)
        utterances["path"] = f"{root / 'flac' / split}/" + utterances.id
        trials = None
        if name != "train":
            trials = read_trial_frame(root / "protocol" / f"sasv_{split}_evaluation_protocol.csv")
        yield CorpusSet(name, metadata, utterances, trials)


def _check_attacks(metadata: Path, utterances: pd.DataFrame, is_spoof: pd.Series) -> None:
    """Refuse attack names that would label bona fide speech as spoofed, or the reverse."""
    if is_spoof.all():
        raise SasvkitError(
            f"{metadata} has no bona fide speech, only the attacks {first_few(utterances.attack.unique())}; "
            f"write {NO_ATTACK} as the attack of bona fide rows."
        )
    in_bona_fide_folder = utterances.id.str.match(f"(?:{_MEANS_NO_ATTACK})/", case=False)
    # An empty attack, which is read as `-`, may have been forgotten, so the folder must confirm it.
    needs_attack = (utterances.id.str.match(r"a\d\d/") | (utterances.attack == "-")) & ~in_bona_fide_folder
    misplaced = utterances[(is_spoof & in_bona_fide_folder) | (~is_spoof & needs_attack)]
    if len(misplaced):
        names = first_few(f"{row.id} {row.attack}" for row in misplaced.itertuples())
        raise SasvkitError(
            f"{metadata}: the attacks of {len(misplaced)} rows contradict their folders ({names}); "
            f"bona fide rows, and no others, have the attack {NO_ATTACK}."
        )
