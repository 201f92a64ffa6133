"""ASVspoof5, in the layout of the final release and in that of the 2024 challenge."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from sasvkit.base.errors import SasvkitError
from sasvkit.corpora.protocols import (
    first_existing,
    read_enrolment_frame,
    read_metadata,
    read_trial_frame,
    with_enrolment_audio,
)
from sasvkit.corpora.sets import CorpusSet, Request, is_among

EXPECTED = "flac_T/ and ASVspoof5.train.tsv (in the root, ASVspoof5_protocols/ or protocols/)"
OPTIONS = ()
AUDIO_FOLDERS = {
    "train": ["flac_T"],
    "dev": ["flac_D"],
    "progress": ["flac_E_prog", "flac_E", "flac_E_eval"],
    "eval": ["flac_E_eval", "flac_E"],
}
# The names that each protocol has been published under. The set's name stands in the braces.
METADATA_NAMES = ("{}.tsv", "{}.track_1.tsv", "{}.metadata.txt")
TRIAL_NAMES = ("{}.track_2.trial.tsv", "{}.trial.txt", "track_2.{}.trial.txt")
ENROLMENT_NAMES = ("{}.track_2.enroll.tsv", "{}.enroll.txt", "track_2.{}.enroll.txt")
METADATA_LAYOUTS = ("enrol test _ codec _ _ _ attack cm_label _", "enrol test _ codec attack cm_label")


def read(request: Request) -> Iterator[CorpusSet]:
    root = request.root
    for name, audio_folders in AUDIO_FOLDERS.items():
        metadata = _find_protocol(root, name, METADATA_NAMES)
        trial_list = _find_protocol(root, name, TRIAL_NAMES)
        source = metadata or trial_list
        if source is None:
            continue
        corpus_set = CorpusSet(name, source, pd.DataFrame(columns=["id"], dtype="str"))
        if metadata:
            corpus_set.utterances = read_metadata(metadata, *METADATA_LAYOUTS)
        if metadata and name != "train":
            corpus_set.cm_trials = corpus_set.utterances[["id", "label"]]
        if trial_list:
            _add_track_2(corpus_set, root, trial_list)
        audio = first_existing([root], audio_folders) or root / audio_folders[0]
        corpus_set.utterances["path"] = f"{audio}/" + corpus_set.utterances.id + ".flac"
        yield corpus_set


def _find_protocol(root: Path, set_name: str, patterns: Sequence[str]) -> Path | None:
    folders = [root, root / "ASVspoof5_protocols", root / "protocols"]
    return first_existing(folders, [f"ASVspoof5.{pattern.format(set_name)}" for pattern in patterns])


def _add_track_2(corpus_set: CorpusSet, root: Path, trial_list: Path) -> None:
    """Add the trials and enrolments, and those of their utterances that track 1 does not list."""
    enrolment_list = _find_protocol(root, corpus_set.name, ENROLMENT_NAMES)
    if enrolment_list is None:
        raise SasvkitError(f"{trial_list} has no enrolment list beside it; unpack all of the protocols.")
    trials = read_trial_frame(trial_list)
    enrolments = read_enrolment_frame([enrolment_list])

    utterances = corpus_set.utterances
    listed = pd.concat([utterances.id, enrolments.id])
    unlisted = _test_utterances(trials[~is_among(trials.test, listed)])
    if utterances.empty:
        utterances = unlisted
    elif not unlisted.empty:
        utterances = pd.concat([utterances, unlisted.assign(codec="unknown")], join="inner")

    corpus_set.utterances = with_enrolment_audio(utterances, enrolments)
    corpus_set.trials = trials
    corpus_set.enrolments = enrolments


def _test_utterances(trials: pd.DataFrame) -> pd.DataFrame:
    """What the trials tell of their test utterances. They name only a claimed speaker, so each is its own speaker."""
    trials = trials.drop_duplicates("test")
    utterances = pd.DataFrame({"id": trials.test, "speaker": trials.test})
    if "label" in trials:
        utterances["label"] = trials.label.where(trials.label == "spoof", "bonafide")
        utterances["attack"] = trials.attack if "attack" in trials else utterances.label
    return utterances
