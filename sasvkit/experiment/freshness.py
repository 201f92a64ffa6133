"""What stored scores were made from, and whether that has changed since."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import AudioStamp, ScoreStamp
from sasvkit.base.storage import digest, file_digest
from sasvkit.branches.interface import Branch
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.locating import AudioSource, enrolment_lists, is_a_set, locate, locate_cm_trials, locate_cohort
from sasvkit.experiment.scored_set import CM_SCORES, SCORES, ScoredSet
from sasvkit.kaldi.datadir import MISSING, DataDir
from sasvkit.kaldi.trials import read_trials


@dataclass
class AudioState:
    """The present state of a list's audio. `lists` are files that count as part of it.

    Both digests are None if some audio is out of reach, as when the corpus is not mounted.
    """

    sources: Sequence[AudioSource]
    lists: Sequence[Path] = field(default_factory=list)

    def _with_lists(self, audio: str) -> str:
        return digest(audio, *map(file_digest, self.lists)) if self.lists else audio

    @cached_property
    def signature(self) -> str | None:
        """A digest of the files' paths, sizes and times. It is quick to take, but copying the files changes it."""
        signatures = np.zeros(sum(len(source.rows) for source in self.sources), np.uint64)
        for source in self.sources:
            signatures[source.members] = source.data.signatures(source.rows)
        if not self.sources or (signatures == MISSING).any():
            return None
        return self._with_lists(digest(signatures))

    @cached_property
    def content(self) -> str | None:
        """A digest of the files' bytes."""
        parts = [source.data.content_digest(source.rows) for source in self.sources]
        return self._with_lists(digest(parts)) if parts and all(parts) else None

    def stamp(self, earlier: AudioStamp | None) -> AudioStamp:
        """The files are read only if they may have changed since the `earlier` stamp."""
        if earlier and earlier.content and earlier.audio == self.signature:
            return AudioStamp(audio=self.signature, content=earlier.content)
        return AudioStamp(audio=self.signature, content=self.content)

    def differs_from(self, stamp: AudioStamp) -> bool:
        if stamp.audio is None or self.signature in (None, stamp.audio):
            return False
        return stamp.content is None or self.content != stamp.content


def cohort_state(data: DataDir) -> AudioState:
    return AudioState([locate_cohort(data)], [data.path / "utt2spk"])


def cm_trials_state(path: Path, data: DataDir) -> AudioState:
    return AudioState([locate_cm_trials(path, data)], [path])


def enrolment_digest(trials: Path, folders: Sequence[Path]) -> str:
    return digest([file_digest(path) for path in enrolment_lists(trials, folders)])


def changed_inputs(experiment: Experiment, branch: Branch) -> list[str]:
    """The branches that were trained again, or removed, after `branch` was trained on their embeddings."""
    changed = []
    for name, known_digest in branch.inputs.items():
        other = experiment.find_branch(name)
        if other is None or other.digest != known_digest:
            changed.append(name)
    return changed


class Freshness:
    """Tells whether stored scores are current. What cannot be reached any more is not known to have changed."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._audio: dict[str, AudioState | None] = {}  # branches share their lists, whose audio is looked at once

    def stale_reason(self, branch: Branch, name: str) -> str:
        """Why the branch's scores of a set cannot be used; empty if they can."""
        scored = ScoredSet(self.experiment, branch, name)
        if not scored.exists:
            return "it is not scored"
        stamp = scored.stamp
        if stamp.branch != branch.digest or changed_inputs(self.experiment, branch):
            return "the branch has changed"
        edited_cm_scores = stamp.cm_trials and stamp.cm_trials.scores != file_digest(scored.folder / CM_SCORES)
        if stamp.scores != file_digest(scored.folder / SCORES) or edited_cm_scores:
            return "the score file is incomplete or was edited"
        if not scored.trials_path.is_file():
            return ""
        lists = file_digest(scored.trials_path), enrolment_digest(scored.trials_path, scored.data_folders)
        if lists != (stamp.trials_digest, stamp.enrolments):
            return "the trial or enrolment list has changed"
        if self._trial_audio_changed(scored):
            return "the audio has changed"
        if self._cm_trials_changed(scored):
            return "the CM's list or its audio has changed"
        if self.cohort_changed(stamp):
            return "the cohort has changed"
        return ""

    def _changed(self, stamp: AudioStamp, key: object, look: Callable[[], AudioState]) -> bool:
        """Audio that its lists no longer lead to has changed."""
        if stamp.audio is None:
            return False
        if repr(key) not in self._audio:
            try:
                self._audio[repr(key)] = look()
            except SasvkitError:
                self._audio[repr(key)] = None
        state = self._audio[repr(key)]
        return state is None or state.differs_from(stamp)

    def _trial_audio_changed(self, scored: ScoredSet) -> bool:
        stamp, folders = scored.stamp, scored.data_folders
        if not all(map(is_a_set, folders)):
            return False

        def look() -> AudioState:
            trials = read_trials(scored.trials_path, stamp.columns)
            try:
                located = locate(trials, folders, self.experiment.follow(stamp.base), True, stamp.channel)
            except SasvkitError:
                if folders:
                    raise
                return AudioState([])  # a list of paths, whose files are out of reach
            return AudioState(located.sources)

        return self._changed(stamp, (stamp.trials, stamp.data, stamp.base, stamp.channel), look)

    def _cm_trials_changed(self, scored: ScoredSet) -> bool:
        stamp, path = scored.stamp, scored.cm_trials_path
        if stamp.cm_trials is None or path is None or not is_a_set(path.parent):
            return False

        def look() -> AudioState:
            return cm_trials_state(path, DataDir.read(path.parent, channel=stamp.channel))

        return self._changed(stamp.cm_trials, (path, stamp.channel), look)

    def cohort_changed(self, stamp: ScoreStamp) -> bool:
        cohort, channel = stamp.cohort, stamp.channel
        if cohort is None:
            return False
        folder = self.experiment.follow(cohort.data)
        if not is_a_set(folder):
            return False
        return self._changed(cohort, (folder, channel), lambda: cohort_state(DataDir.read(folder, channel=channel)))
