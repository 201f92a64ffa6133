"""Puts several systems' scores into one order, or says how their trials differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.columns import describe_rows
from sasvkit.kaldi.scores import match_ids
from sasvkit.kaldi.trials import Trials
from sasvkit.stages.evaluate import ScoredList, Subject


class OtherTrialsError(SasvkitError):
    """Two systems have not scored the same trials. The message lacks a remedy, which the caller knows better."""


def _only_in(name: str, trials: Trials, rows: np.ndarray) -> list[str]:
    return [f"{len(rows)} are only in {name} ({describe_rows(trials.keys, rows)})"] if len(rows) else []


def _rows_like(first: Trials, other: Trials, first_name: str, other_name: str) -> np.ndarray:
    """The row in `other` of each of the first's trials."""
    both = f"{first_name} and {other_name}"
    for name, trials in ((first_name, first), (other_name, other)):
        if not trials.has_ids:
            raise SasvkitError(f"{name} has no ids, so its trials cannot be matched with another system's; add them.")
    if len(first.keys) != len(other.keys):
        raise OtherTrialsError(f"of {both}, one lists trials and the other utterances")
    rows = match_ids(first.keys, other.keys)
    is_matched = np.zeros(len(other), bool)
    is_matched[rows[rows >= 0]] = True
    unmatched = _only_in(first_name, first, np.flatnonzero(rows < 0))
    unmatched += _only_in(other_name, other, np.flatnonzero(~is_matched))
    if unmatched:
        raise OtherTrialsError(f"{both} have different trials: {' and '.join(unmatched)}")
    assert other.labels is not None
    relabelled = np.flatnonzero(first.labels != other.labels[rows])
    if len(relabelled):
        examples = describe_rows(first.keys, relabelled)
        raise OtherTrialsError(f"{both} label {len(relabelled)} trials differently ({examples})")
    return rows


def _in_one_order(lists: Sequence[ScoredList], names: Sequence[str]) -> list[ScoredList]:
    """All get the first's conditions, and so its speakers, which is what pairs their draws."""
    conditions = lists[0].conditions
    ordered = []
    for listed, name in zip(lists, names):
        scored = listed.scored
        if listed.conditions.trials is not conditions.trials:
            scored = scored.take(_rows_like(conditions.trials, listed.conditions.trials, names[0], name))
        ordered.append(ScoredList(scored, conditions))
    return ordered


def _track_1_in_one_order(subjects: Sequence[Subject]) -> Sequence[ScoredList | None]:
    """CM-EERs can be compared only if they cover the same utterances."""
    with_cm = [subject for subject in subjects if subject.trials.scored.cm is not None]
    lists = [subject.track_1 for subject in with_cm if subject.track_1]
    if not lists:
        return [None] * len(subjects)
    try:
        if len(lists) < len(with_cm):
            raise OtherTrialsError("not every CM has scored a list of utterances of its own")
        ordered = iter(_in_one_order(lists, [subject.system for subject in with_cm]))
    except OtherTrialsError as reason:
        log(f"The CMs are judged on the trials' utterances, since {reason}.")
        return [None] * len(subjects)
    return [next(ordered) if subject.track_1 else None for subject in subjects]


def on_the_same_trials(subjects: Sequence[Subject]) -> list[Subject]:
    """The subjects with their scores in the first one's order."""
    trials = _in_one_order([subject.trials for subject in subjects], [subject.system for subject in subjects])
    track_1 = _track_1_in_one_order(subjects)
    return [replace(subject, trials=trials[number], track_1=track_1[number]) for number, subject in enumerate(subjects)]
