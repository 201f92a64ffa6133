"""The lists of several data directories, joined. An id that two of them use must mean the same in both."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.labels import UTTERANCE_LABELS
from sasvkit.kaldi.columns import describe_rows, encode, find, find_repeats, strings
from sasvkit.kaldi.contents import Contents, KeyedBy, KeyedList, keyed_by
from sasvkit.kaldi.trials import Trials
from sasvkit.kaldi.writing import grouped

UNKNOWN = "-"
Sources = Mapping[Path, Contents]


def _filled(text: str, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), count)


def _prefixed(prefix: str, ids: pa.Array, among: pa.Array | None = None) -> pa.Array:
    """With `among`, only the ids that are among those get the prefix."""
    renamed = pc.binary_join_element_wise(prefix, ids, "")
    return renamed if among is None else pc.if_else(find(ids, among) >= 0, renamed, ids)


def _renamed_originals(originals: pa.Array, owners: Sequence[tuple[str, Contents]]) -> pa.Array:
    """utt2uniq may name the utterances of another source. Each gets the prefix of the first owner that has it."""
    renamed = originals
    for prefix, owner in reversed(owners):
        renamed = pc.if_else(find(originals, owner.utterances) >= 0, _prefixed(prefix, originals), renamed)
    return renamed


def _renamed(prefix: str, own: Contents, everyone: Sequence[tuple[str, Contents]], speaker_prefix: str) -> Contents:
    lists = {}
    for name, listed in own.lists.items():
        keys, values, *rest = listed.columns
        keys = _prefixed(speaker_prefix if keyed_by(name) is KeyedBy.SPEAKER else prefix, keys)
        if name == "utt2spk":
            values = _prefixed(speaker_prefix, values)
        elif name == "segments":
            values = _prefixed(prefix, values)
        elif name == "utt2uniq":
            values = _renamed_originals(values, [(prefix, own), *everyone])
        lists[name] = KeyedList([keys, values, *rest])
    renamed = replace(own, lists=lists)
    # An entry that the set lacks is the path of an audio file, and stays one.
    if own.enrolments:
        members = _prefixed(prefix, own.enrolments.values, own.utterances)
        renamed.enrolments = KeyedList([_prefixed(prefix, own.enrolments.keys), members])
    if own.trials:
        enrol = _prefixed(prefix, own.trials.keys[0], pa.concat_arrays([own.utterances, own.enrolled]))
        renamed.trials = replace(own.trials, enrol=enrol, test=_prefixed(prefix, own.trials.test, own.utterances))
    return renamed


def with_prefixes(sources: Sources, prefixes: Sequence[str], same_speakers: bool) -> Sources:
    """Each source with its prefix before every id, or every id but the speakers'."""
    everyone = list(zip(prefixes, sources.values()))
    renamed = [_renamed(prefix, own, everyone, "" if same_speakers else prefix) for prefix, own in everyone]
    return dict(zip(sources, renamed))


def _implied(contents: Contents, name: str) -> KeyedList | None:
    """A source's list, or what its lack of that list means."""
    if name in contents.lists:
        return contents.lists[name]
    ids = contents.utterances
    if name == "utt2label":
        return KeyedList([ids, _filled(UTTERANCE_LABELS[0], len(ids))])
    if name == "cm_trials":
        return _implied(contents, "utt2label")
    if name == "utt2uniq":
        return KeyedList([ids, ids])
    if name == "segments":
        return KeyedList([ids, ids, _filled("0", len(ids)), _filled("-1", len(ids))])
    return None


def _distinct_rows(name: str, parts: Mapping[Path, KeyedList], key_columns: int = 1) -> np.ndarray:
    """The rows of the joined parts that have each key once. A key that comes with two values is refused."""
    columns = KeyedList.concatenated(parts.values()).columns
    keys = columns[:key_columns]
    repeats, originals = find_repeats(keys)
    differs = np.zeros(len(repeats), bool)
    for column in columns[key_columns:]:
        differs |= np.asarray(pc.not_equal(column.take(repeats), column.take(originals)))
    if differs.any():
        ends = np.cumsum([len(part.keys) for part in parts.values()])
        first, second = (list(parts)[ends.searchsorted(rows[differs][0], "right")] for rows in (originals, repeats))
        raise SasvkitError(
            f"{first / name} and {second / name} disagree on {np.count_nonzero(differs)} ids "
            f"({describe_rows(keys, repeats[differs])}); mend them, or add --prefix to make each set's ids its own."
        )
    return np.delete(np.arange(len(keys[0])), repeats)


def _joined_list(sources: Sources, name: str) -> KeyedList:
    parts = {folder: listed for folder, contents in sources.items() if (listed := _implied(contents, name))}
    if name == "cm_trials":
        for folder in (folder for folder, contents in sources.items() if name not in contents.lists):
            log(f"{folder} has no cm_trials, so all its utterances join that list.")
    return KeyedList.concatenated(parts.values()).take(_distinct_rows(name, parts))


def _completed(listed: KeyedList, name: str, ids: pa.Array) -> KeyedList:
    """Kaldi drops a list that some source lacks. Here it is kept, so that no value is lost."""
    missing = ids.filter(find(ids, listed.keys) < 0)
    if len(missing):
        log(f"{name} has no value for {len(missing)} ids ({first_few(missing[:4].to_pylist())}); they get {UNKNOWN}.")
    return KeyedList.concatenated([listed, KeyedList([missing, _filled(UNKNOWN, len(missing))])])


def _joined_enrolments(sources: Sources) -> KeyedList | None:
    parts = {folder: contents.enrolments for folder, contents in sources.items() if contents.enrolments}
    if not parts:
        return None
    _distinct_rows("enroll", {folder: KeyedList(grouped(part.keys, part.values)) for folder, part in parts.items()})
    joined = KeyedList.concatenated(parts.values())
    return joined.take(np.delete(np.arange(len(joined.keys)), find_repeats(joined.columns)[0]))


def _refuse_captured_enrolments(sources: Sources, enrolled: pa.Array) -> None:
    """A trial that enrols with an utterance would be given another set's speaker of that name."""
    for folder, contents in sources.items():
        claimed = pc.unique(contents.trials.keys[0]) if contents.trials else strings([])
        captured = np.flatnonzero((find(claimed, enrolled) >= 0) & (find(claimed, contents.enrolled) < 0))
        if len(captured):
            raise SasvkitError(
                f"{folder / 'trials'} enrols with {len(captured)} ids ({describe_rows([claimed], captured)}) that "
                "name speakers in another set's enroll; add --prefix to make each set's ids its own."
            )


def _joined_columns(parts: Sequence[Trials], columns: Sequence[Mapping[str, pa.Array]]) -> dict[str, pa.Array]:
    joined = {}
    for name in dict.fromkeys(name for own in columns for name in own):
        pieces = [own[name] if name in own else _filled(UNKNOWN, len(part)) for part, own in zip(parts, columns)]
        joined[name] = pa.concat_arrays(pieces)
    return joined


def _joined_trials(sources: Sources) -> Trials | None:
    parts = {folder: contents.trials for folder, contents in sources.items() if contents.trials}
    if not parts:
        return None
    labels = [trials.labels for trials in parts.values() if trials.labels is not None]
    if 0 < len(labels) < len(parts):
        unlabelled = next(trials.path for trials in parts.values() if trials.labels is None)
        raise SasvkitError(f"{unlabelled} has no labels, unlike another set's trials; add them, or move it away.")
    compared = {
        folder: KeyedList([*trials.keys, *([pa.array(trials.labels)] if labels else [])])
        for folder, trials in parts.items()
    }
    lists = list(parts.values())
    enrol, test = KeyedList.concatenated(compared.values()).columns[:2]
    conditions = _joined_columns(lists, [trials.conditions for trials in lists])
    extras = _joined_columns(lists, [trials.extras for trials in lists])
    joined = Trials(lists[0].path, enrol, test, np.concatenate(labels) if labels else None, conditions, extras=extras)
    return joined.take(_distinct_rows("trials", compared, key_columns=2))


def _report_shared_ids(sources: Sources, combined: Contents, same_speakers: bool) -> None:
    repeated = sum(len(contents.utterances) for contents in sources.values()) - len(combined.utterances)
    if repeated:
        log(f"{repeated} utterances are the same in several sets, and are listed once.")
    numbers, speakers = encode(pa.concat_arrays([contents.speakers for contents in sources.values()]))
    shared = np.flatnonzero(np.bincount(numbers) > 1)
    if len(shared) and not same_speakers:
        log(
            f"Warning: {len(shared)} speakers ({describe_rows([speakers], shared)}) are in several sets, and each is "
            "taken for one person. If they are different people, add --prefix."
        )


def combine(sources: Sources, same_speakers: bool = False) -> Contents:
    """`same_speakers` says that speakers are known to recur, so that no warning is needed."""
    names = dict.fromkeys(["wav.scp", "utt2spk", *(name for contents in sources.values() for name in contents.lists)])
    lists = {name: _joined_list(sources, name) for name in names}
    has_own_features = all(each.has_own_features for each in sources.values() if "feats.scp" in each.lists)
    combined = Contents(lists, _joined_enrolments(sources), _joined_trials(sources), has_own_features)
    _refuse_captured_enrolments(sources, combined.enrolled)
    for name, listed in lists.items():
        if name.startswith(("utt2", "spk2", "reco2")):
            lists[name] = _completed(listed, name, combined.ids(keyed_by(name)))
    _report_shared_ids(sources, combined, same_speakers)
    return combined
