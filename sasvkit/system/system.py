"""A finished system: embed, detect, enrol and verify. The CLI and the Python API are both this class."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np

from sasvkit.audio.bandwidth import is_telephone_band
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import FusionRecord
from sasvkit.branches.interface import AudioBranch, audio_branches
from sasvkit.branches.loading import LoadedBranches
from sasvkit.branches.options import ModelOptions
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.fusion import current_fusion
from sasvkit.fusion.fitted import Fusion
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import mean_embedding
from sasvkit.scoring.pooling import Embedded, WindowOutputs
from sasvkit.system.decision import Decision, Judge
from sasvkit.system.recording_scores import RecordingScorer, by_recording
from sasvkit.system.recordings import Batch, Group, Recording, RecordingReader, is_single
from sasvkit.system.speakers import Speakers, Voiceprint

SPEAKER_TASKS = ("asv", "sasv")


class System:
    def __init__(
        self, source: str | os.PathLike[str], options: ModelOptions, speakers: str | os.PathLike[str] | None = None
    ) -> None:
        # Paths are made absolute, since models load later and the program may have changed its folder by then.
        self.experiment = Experiment(Experiment.open(source).root.absolute())
        self._speakers_folder = Path(speakers).absolute() if speakers else None
        if not speakers and Path(source).is_dir():
            self._speakers_folder = self.experiment.root / "speakers"
        backbones = tuple(os.path.abspath(name) if os.path.isdir(name) else name for name in options.backbones)
        self._keep_pauses = options.keep_pauses
        self._branches = {branch.name: branch for branch in self.experiment.branches()}

        record = FusionRecord.read(self.experiment.fusion_path)
        self._expects_narrowband = bool(record and record.dev.narrowband)
        deciding = [branch for name, branch in self._branches.items() if record is None or name in record.branches]
        self._models = LoadedBranches(audio_branches(deciding), replace(options, backbones=backbones))

    @cached_property
    def fusion(self) -> Fusion:
        return current_fusion(self.experiment)

    @cached_property
    def speakers(self) -> Speakers:
        if self._speakers_folder is None:
            raise SasvkitError("a system from the hub cannot keep speakers itself; name a folder with --speakers.")
        return Speakers(self._speakers_folder, self._fused_branches(*SPEAKER_TASKS))

    def judge(self, operating_point: str = "strict") -> Judge:
        """The threshold in use and where it came from."""
        return Judge(self.fusion, operating_point)

    def _audio_branch(self, name: str) -> AudioBranch:
        branch = self._branches.get(name) or self.experiment.branch(name)
        if not isinstance(branch, AudioBranch):
            raise SasvkitError(
                f"{branch.folder} scores stored lists and cannot hear new audio; fuse without it (--branch)."
            )
        return branch

    def _fused_branches(self, *tasks: str) -> list[AudioBranch]:
        return [self._audio_branch(name) for name in self.fusion.members(*tasks)]

    def _one_branch(self, name: str | None, *tasks: str) -> AudioBranch:
        """The named branch; or else the one named after the first task, or the only one of those tasks."""
        if name:
            return self._audio_branch(name)
        names = [other for other, branch in self._branches.items() if branch.task in tasks]
        if tasks[0] in names:
            return self._audio_branch(tasks[0])
        if not names:
            raise SasvkitError(f"the system has no {tasks[0]} branch; train or import one.")
        if len(names) > 1:
            raise SasvkitError(f"the system has {len(names)} {tasks[0]} branches; name one with branch=...")
        return self._audio_branch(names[0])

    def _reader(self, sample_rate: int | None, channel: int | None, decides: bool = False) -> RecordingReader:
        """Recordings on which the system `decides` must hold speech."""
        branches = self._fused_branches(*SPEAKER_TASKS, "cm") if decides else []
        detects_speech = not self._keep_pauses and not all(branch.keeps_pauses for branch in branches)
        return RecordingReader(sample_rate, channel, decides, detects_speech, self._expects_narrowband)

    def _outputs(self, branch: AudioBranch, audio: Any, reader: RecordingReader) -> list[Embedded]:
        return [self._models.embed([branch], group.signals)[branch.name].pooled() for group in reader.groups(audio)]

    def embed(
        self,
        audio: Recording | Batch,
        sample_rate: int | None = None,
        *,
        branch: str | None = None,
        channel: int | None = None,
    ) -> np.ndarray:
        """The unit-length speaker embedding (E,) of one recording, or (N, E) for a list."""
        parts = self._outputs(self._one_branch(branch, *SPEAKER_TASKS), audio, self._reader(sample_rate, channel))
        vectors = np.concatenate([part.embeddings for part in parts])
        return vectors[0] if is_single(audio) else vectors

    @overload
    def detect(  # type: ignore[overload-overlap]
        self, audio: Recording, sample_rate: int | None = None, *, branch: str | None = None, channel: int | None = None
    ) -> float: ...
    @overload
    def detect(
        self, audio: Batch, sample_rate: int | None = None, *, branch: str | None = None, channel: int | None = None
    ) -> np.ndarray: ...
    def detect(
        self, audio: Any, sample_rate: int | None = None, *, branch: str | None = None, channel: int | None = None
    ) -> float | np.ndarray:
        """The CM's logit, higher for genuine speech: a number for one recording, or (N,) for a list."""
        chosen = self._one_branch(branch, "cm")
        if chosen.task != "cm":
            raise SasvkitError(f"{chosen.name} is no CM branch; name one with branch=...")
        parts = self._outputs(chosen, audio, self._reader(sample_rate, channel))
        scores = np.concatenate([part.scores for part in parts])
        return float(scores[0]) if is_single(audio) else scores

    @cached_property
    def _scorer(self) -> RecordingScorer:
        names = {name: fused.cohort for name, fused in self.fusion.branches.items() if fused.cohort}
        cohorts = {name: Cohort.read(self._branches[name].folder, cohort) for name, cohort in names.items()}
        return RecordingScorer(self.fusion, self._fused_branches(*SPEAKER_TASKS), self._fused_branches("cm"), cohorts)

    def _hear(self, branches: Sequence[AudioBranch], group: Group) -> list[dict[str, WindowOutputs]]:
        """Each recording's outputs, by branch."""
        if not group.names:
            return []
        return by_recording(self._models.embed(branches, group.signals), len(group.names))

    def _voiceprint(self, audio: Any, reader: RecordingReader) -> Voiceprint:
        """Each speaker branch's mean embedding of the enrolment audio, none of which may be spoofed."""
        scorer, judge = self._scorer, self.judge()
        embeddings: dict[str, list[np.ndarray]] = {branch.name: [] for branch in scorer.speaker_branches}
        recordings = [audio] if is_single(audio) else list(audio)
        for group in reader.groups(recordings):
            for name, outputs in zip(group.names, self._hear([*scorer.speaker_branches, *scorer.cm_branches], group)):
                judge.check_enrolment(name, scorer.cm(outputs), len(recordings))
                for branch, parts in embeddings.items():
                    parts.append(outputs[branch].pooled().embeddings)
        return {name: mean_embedding(np.concatenate(parts)) for name, parts in embeddings.items()}

    def enroll(
        self,
        name: str,
        audio: Recording | Batch,
        sample_rate: int | None = None,
        *,
        overwrite: bool = False,
        channel: int | None = None,
    ) -> None:
        """Store a speaker for `verify(..., speaker=name)`."""
        self.judge()  # refuses a system that could not decide
        self.speakers.check_new(name, overwrite)
        voiceprint = self._voiceprint(audio, self._reader(sample_rate, channel, decides=True))
        self.speakers.put(name, voiceprint, overwrite)

    def _decide(self, group: Group, voiceprint: Voiceprint, judge: Judge, all_scores: bool) -> list[Decision]:
        """The CM hears all recordings first, and then ASV those that it can still change."""
        scorer = self._scorer
        outputs = self._hear(scorer.cm_branches, group)
        cm_scores = [scorer.cm(own) for own in outputs]
        undecided = [n for n, cm in enumerate(cm_scores) if all_scores or cm is None or not judge.cm_decides_alone(cm)]
        for number, own in zip(undecided, self._hear(scorer.speaker_branches, group.take(undecided))):
            outputs[number] |= own
        decisions = []
        for number, (name, own, cm) in enumerate(zip(group.names, outputs, cm_scores)):
            is_call = is_telephone_band(group.signals[number])
            asv, window_asv = scorer.asv(voiceprint, own, is_call) if number in undecided else (None, None)
            decisions.append(judge.decide(name, asv, cm, scorer.windows(own, window_asv, cm)))
        return decisions

    @overload
    def verify(  # type: ignore[overload-overlap]
        self,
        test: Recording,
        enroll: Recording | Batch | None = None,
        *,
        speaker: str | None = None,
        sample_rate: int | None = None,
        channel: int | None = None,
        operating_point: str = "strict",
        all_scores: bool = False,
    ) -> Decision: ...
    @overload
    def verify(
        self,
        test: Batch,
        enroll: Recording | Batch | None = None,
        *,
        speaker: str | None = None,
        sample_rate: int | None = None,
        channel: int | None = None,
        operating_point: str = "strict",
        all_scores: bool = False,
    ) -> list[Decision]: ...
    def verify(
        self,
        test: Any,
        enroll: Recording | Batch | None = None,
        *,
        speaker: str | None = None,
        sample_rate: int | None = None,
        channel: int | None = None,
        operating_point: str = "strict",
        all_scores: bool = False,
    ) -> Decision | list[Decision]:
        """Is each test recording genuine speech of the speaker in `enroll`, or of the stored `speaker`?

        The ASV pass is skipped where it cannot change the decision, unless `all_scores` is set.
        """
        if (enroll is None) == (speaker is None):
            raise SasvkitError("give either enrolment audio (--enroll) or an enrolled speaker (--speaker).")
        judge = self.judge(operating_point)
        reader = self._reader(sample_rate, channel, decides=True)
        voiceprint = None if speaker is None else self.speakers.get(speaker)
        decisions = []
        for group in reader.groups(test):
            if voiceprint is None:  # only now, so that a bad test file is refused before any model loads
                voiceprint = self._voiceprint([] if enroll is None else enroll, reader)
            decisions += self._decide(group, voiceprint, judge, all_scores)
        return decisions[0] if is_single(test) else decisions
