"""The lists of a data directory, cut down to some of its utterances."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.console import log
from sasvkit.base.errors import first_few
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.contents import Contents, KeyedBy, KeyedList, keyed_by
from sasvkit.kaldi.trials import Trials


def enrolment_audio(contents: Contents, tested: pa.Array) -> pa.Array:
    """The utterances that enrol the trials of the `tested` ones."""
    trials = contents.trials
    if trials is None:
        return tested.slice(0, 0)
    claimed = pc.unique(trials.keys[0].filter(find(trials.test, tested) >= 0))
    if contents.enrolments is None:
        return claimed
    single_utterances = claimed.filter(find(claimed, contents.enrolled) < 0)
    return pa.concat_arrays([single_utterances, contents.enrolments.only(claimed).values])


def _enrolments_left(enrolments: KeyedList, utterances: pa.Array, quiet: bool) -> KeyedList:
    is_left = find(enrolments.values, utterances) >= 0
    left = enrolments.take(np.flatnonzero(is_left))
    shortened = pc.unique(enrolments.take(np.flatnonzero(~is_left)).only(left.keys).keys).to_pylist()
    if shortened and not quiet:
        log(
            f"{len(shortened)} speakers are enrolled with fewer utterances than before ({first_few(shortened)}), so "
            "their scores will change; --keep-enrolments keeps them whole."
        )
    return left


def _trials_left(trials: Trials, whole: Contents, part: Contents, quiet: bool) -> Trials:
    """A name that was enrolled must still be so, even if an utterance has the same name."""
    claimed = trials.keys[0]
    was_enrolled = find(claimed, whole.enrolled) >= 0
    has_enrolment = np.where(was_enrolled, find(claimed, part.enrolled), find(claimed, part.utterances)) >= 0
    has_test = find(trials.test, part.utterances) >= 0
    lost = np.count_nonzero(has_test & ~has_enrolment)
    if lost and not quiet:
        log(f"{lost} trials of the chosen utterances are left out with their enrolment; --keep-enrolments keeps them.")
    return trials.take(np.flatnonzero(has_test & has_enrolment))


def subset(whole: Contents, utterances: pa.Array, quiet: bool = False) -> Contents:
    """The utterances with their recordings and speakers, and the trials that need no others."""
    part = Contents({"utt2spk": whole.lists["utt2spk"].only(utterances)}, None, None, whole.has_own_features)
    if whole.enrolments:
        part.enrolments = _enrolments_left(whole.enrolments, utterances, quiet)
    if whole.trials:
        part.trials = _trials_left(whole.trials, whole, part, quiet)
    segments = whole.lists.get("segments")
    kept = {
        KeyedBy.UTTERANCE: utterances,
        KeyedBy.RECORDING: segments.only(utterances).values if segments else utterances,
        KeyedBy.SPEAKER: pa.concat_arrays([part.speakers, part.enrolled]),
    }
    for name, listed in whole.lists.items():
        kind = keyed_by(name)
        assert kind is not None
        part.lists[name] = listed.only(kept[kind])
    return part
