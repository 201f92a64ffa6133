"""The trials that a system got most wrong, with their audio, so that someone can listen to them."""

from contextlib import suppress

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.datadir import Utterance
from sasvkit.metrics.scored import Scored
from sasvkit.report.results import WorstTrial
from sasvkit.stages.conditions import Conditions, Division
from sasvkit.stages.trial_audio import TrialAudio

TRIALS_A_CLASS = 10
ENROLMENT_FILES = 3  # a speaker may be enrolled with dozens


def _describe(utterance: Utterance) -> str:
    if utterance.end is not None:
        return f"{utterance.location} ({utterance.start:.10g} to {utterance.end:.10g} s)"
    return f"{utterance.location} (from {utterance.start:.10g} s)" if utterance.start else utterance.location


def _add_audio(worst: list[WorstTrial], audio: TrialAudio) -> None:
    enrolments = [audio.enrolment(trial.enrol) if trial.enrol else [] for trial in worst]
    names = [*(trial.test for trial in worst), *(name for members in enrolments for name in members)]
    located = zip(names, audio.locate(strings(names)))
    paths = {name: _describe(utterance) for name, utterance in located if utterance}
    for trial, members in zip(worst, enrolments):
        trial.test_audio = paths.get(trial.test, "")
        trial.enrol_audio = [paths[name] for name in members if name in paths]
        if len(trial.enrol_audio) > ENROLMENT_FILES:
            trial.enrol_audio[ENROLMENT_FILES:] = [f"and {len(trial.enrol_audio) - ENROLMENT_FILES} more"]


def _attacks(conditions: Conditions, rows: np.ndarray, is_spoof: np.ndarray) -> list[str]:
    with suppress(SasvkitError):  # the attacks are not known
        attack = conditions.condition(Division("attack"))
        return [attack.values[code] if spoofed else "" for code, spoofed in zip(attack.codes[rows], is_spoof)]
    return [""] * len(rows)


def worst_trials(scored: Scored, conditions: Conditions) -> list[WorstTrial]:
    rows = scored.worst_rows(TRIALS_A_CLASS)
    trials = conditions.trials.take(rows)
    attacks = _attacks(conditions, rows, scored.labels[rows] == SPOOF)
    tests = [name if trials.has_ids else f"line {name}" for name in trials.test.to_pylist()]
    hears_enrolment = trials.has_ids and not scored.is_cm
    enrols = trials.keys[0].to_pylist() if hears_enrolment else [None] * len(rows)
    worst = [WorstTrial(*fields) for fields in zip(rows.tolist(), enrols, tests, attacks)]
    try:
        _add_audio(worst, conditions.sources.audio)
    except SasvkitError as error:
        log(f"The worst trials are listed without their audio: {error}")
    return worst
