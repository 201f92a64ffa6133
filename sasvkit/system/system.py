"""A finished system: embed, screen, enrol, verify and identify. The CLI and the Python API are both this class."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np

from sasvkit.audio.bandwidth import is_telephone_band
from sasvkit.base.errors import SasvkitError
from sasvkit.branches.interface import AudioBranch, audio_branches
from sasvkit.branches.loading import LoadedBranches
from sasvkit.branches.options import ModelOptions
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.fusion import current_fusion
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.rules import DEFAULT_METHOD
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pooling import Embedded, WindowOutputs
from sasvkit.system.decision import Decision, Judge
from sasvkit.system.detection import Detection, Detector
from sasvkit.system.identification import SHORTLIST, Identification, identify, list_margin
from sasvkit.system.recording_scores import EmbeddedRecording, RecordingScorer, by_recording
from sasvkit.system.recordings import Batch, Group, Recording, RecordingReader, Unusable, is_single
from sasvkit.system.speaker_arks import Entry
from sasvkit.system.speakers import Enrolment, Speakers, Voiceprint, voiceprint_of

SPEAKER_TASKS = ("asv", "sasv")
UNFITTED = "the CM's own boundary, not fitted on any dev set"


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

        # It may be stale, so it only says which branches count. Decisions go through `fusion`.
        stored = self._stored_fusion = Fusion.read(self.experiment.fusion_path)
        self._expects_narrowband = bool(stored and stored.dev.narrowband)
        deciding = [branch for name, branch in self._branches.items() if stored is None or name in stored.branches]
        self._models = LoadedBranches(audio_branches(deciding), replace(options, backbones=backbones))

    @cached_property
    def fusion(self) -> Fusion:
        return current_fusion(self.experiment)

    @cached_property
    def speakers(self) -> Speakers:
        if self._speakers_folder is None:
            raise SasvkitError("a system from the hub cannot keep speakers itself; name a folder with --speakers.")
        stored = self._stored_fusion  # speakers can be listed and removed while it is stale or missing
        branches = [branch for branch in self._branches.values() if branch.task in SPEAKER_TASKS]
        if stored:
            branches = [branch for branch in branches if branch.name in stored.members(*SPEAKER_TASKS)]
        return Speakers(self._speakers_folder, branches)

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

    @property
    def _deciding_branches(self) -> list[AudioBranch]:
        return self._fused_branches(*SPEAKER_TASKS, "cm")

    def _reader(
        self, sample_rate: int | None, channel: int | None, deciding: Sequence[AudioBranch] = ()
    ) -> RecordingReader:
        """Recordings on which some branches are `deciding` must hold speech."""
        detects_speech = not self._keep_pauses and not all(branch.keeps_pauses for branch in deciding)
        return RecordingReader(sample_rate, channel, bool(deciding), detects_speech, self._expects_narrowband)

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

    def _embed(self, branches: Sequence[AudioBranch], signals: Sequence[np.ndarray]) -> list[dict[str, WindowOutputs]]:
        """Each recording's outputs, by branch."""
        return by_recording(self._models.embed(branches, signals), len(signals)) if signals else []

    def _embed_cm_first(self, group: Group, judge: Judge, all_scores: bool) -> list[EmbeddedRecording]:
        """The CM hears all recordings first, and then ASV those that it can still change."""
        scorer = self._scorer
        outputs = self._embed(scorer.cm_branches, group.signals)
        cm_scores = [scorer.cm(own) for own in outputs]
        undecided = [n for n, cm in enumerate(cm_scores) if all_scores or cm is None or not judge.cm_decides_alone(cm)]
        for number, own in zip(undecided, self._embed(scorer.speaker_branches, [group.signals[n] for n in undecided])):
            outputs[number] |= own
        has_asv = [number in undecided for number in range(len(outputs))]
        is_call = [bool(self.fusion.telephone) and is_telephone_band(signal) for signal in group.signals]
        return list(map(EmbeddedRecording, group.names, group.starts, outputs, cm_scores, has_asv, is_call))

    def _enrolment(self, audio: Any, reader: RecordingReader, known: Voiceprint | None = None) -> Enrolment:
        """None of the audio may be spoofed, or clearly of another speaker than the one who is `known`."""
        scorer, judge = self._scorer, self.judge()
        embeddings: dict[str, list[np.ndarray]] = {branch.name: [] for branch in scorer.speaker_branches}
        recordings = [audio] if is_single(audio) else list(audio)
        for group in reader.groups(recordings):
            for embedded in self._embed_cm_first(group, judge, all_scores=True):
                judge.check_enrolment(embedded.name, embedded.cm, len(recordings))
                own = scorer.embeddings(embedded.outputs)
                if known:
                    judge.check_same_speaker(embedded.name, *scorer.joined(known, own, embedded.is_call))
                for branch, parts in embeddings.items():
                    parts.append(own[branch])
        return {name: Entry.of(np.vstack(parts).sum(axis=0), len(parts)) for name, parts in embeddings.items()}

    def enroll(
        self,
        name: str,
        audio: Recording | Batch,
        sample_rate: int | None = None,
        *,
        overwrite: bool = False,
        add: bool = False,
        channel: int | None = None,
    ) -> None:
        """Store a speaker for `verify(..., speaker=name)` and `identify`, or `add` recordings to a stored one."""
        if add and overwrite:
            raise SasvkitError("--add keeps a speaker's recordings and --overwrite replaces them; give only one.")
        self.judge()  # refuses a system that could not decide
        self.speakers.check_new(name, overwrite or add)
        reader = self._reader(sample_rate, channel, self._deciding_branches)
        if add:
            self.speakers.add(name, self._enrolment(audio, reader, voiceprint_of(self.speakers.get(name))))
        else:
            self.speakers.put(name, self._enrolment(audio, reader), overwrite)

    def _decide(self, test: EmbeddedRecording, voiceprint: Voiceprint, judge: Judge) -> Decision:
        scorer = self._scorer
        asv, window_asv = scorer.asv(voiceprint, test.outputs, test.is_call) if test.has_asv else (None, None)
        return judge.decide(test.name, asv, test.cm, scorer.windows(test.outputs, test.start, window_asv, test.cm))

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
        keep_going: bool,
    ) -> list[Decision | Unusable]: ...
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
        keep_going: bool = False,
    ) -> Any:
        """Is each test recording genuine speech of the speaker in `enroll`, or of the stored `speaker`?

        The ASV pass is skipped where it cannot change the decision, unless `all_scores` is set. With `keep_going`, a
        bad test recording gives an `Unusable` in place of an error.
        """
        if (enroll is None) == (speaker is None):
            raise SasvkitError("give either enrolment audio (--enroll) or an enrolled speaker (--speaker).")
        judge = self.judge(operating_point)
        reader = self._reader(sample_rate, channel, self._deciding_branches)
        enrolment = None if speaker is None else self.speakers.get(speaker)
        results: list[Decision | Unusable] = []
        for group in reader.groups(test, keep_going):
            decisions = []
            if group.names:  # only now, so that a bad test file is refused before any model loads
                enrolment = enrolment or self._enrolment([] if enroll is None else enroll, reader)
                embedded = self._embed_cm_first(group, judge, all_scores)
                decisions = [self._decide(own, voiceprint_of(enrolment), judge) for own in embedded]
            results += group.with_unusable(decisions)
        return results[0] if is_single(test) else results

    def _identify(self, embedded: EmbeddedRecording, judge: Judge, top: int) -> Identification:
        scores = {}
        if embedded.has_asv:
            embeddings = self._scorer.embeddings(embedded.outputs)
            nearest = self.speakers.nearest({name: own[0] for name, own in embeddings.items()}, top + SHORTLIST)
            scores = {name: self._scorer.joined(own, embeddings, embedded.is_call)[0] for name, own in nearest.items()}
        return identify(judge, embedded.name, embedded.cm, scores, list_margin(self.fusion, self.speakers.count()), top)

    def identify(
        self,
        audio: Recording | Batch,
        sample_rate: int | None = None,
        *,
        top: int = 5,
        channel: int | None = None,
        keep_going: bool = False,
    ) -> Any:
        """An `Identification` with the `top` nearest enrolled speakers, or a list of them for a list."""
        if top < 1:
            raise SasvkitError(f"top={top} would rank nobody; give 1 or more.")
        judge = self.judge()
        if not self.speakers.count():
            raise SasvkitError(f"{self.speakers.folder} has {self.speakers.summary()}; run `sasvkit enroll`.")
        results: list[Identification | Unusable] = []
        for group in self._reader(sample_rate, channel, self._deciding_branches).groups(audio, keep_going):
            embedded = self._embed_cm_first(group, judge, all_scores=False)
            results += group.with_unusable([self._identify(own, judge, top) for own in embedded])
        return results[0] if is_single(audio) else results

    @cached_property
    def _screening(self) -> tuple[RecordingScorer, Detector]:
        """The fusion's CMs with its threshold; or else the one CM, with the boundary that it was trained to draw."""
        stored = self._stored_fusion
        if stored is None or not stored.has_cm or not stored.operating_points:
            unfitted = Fusion.unfitted(DEFAULT_METHOD, DEFAULT_COSTS)
            scorer = RecordingScorer(unfitted, [], [self._one_branch(None, "cm")], {})
            return scorer, Detector(0.0, unfitted.cm_spread, UNFITTED)
        detector = Detector(self.judge().cm_threshold, stored.cm_spread, f"fitted on {stored.dev.name}", stored.cm_dips)
        return RecordingScorer(self.fusion, [], self._fused_branches("cm"), {}), detector

    def detector(self, threshold: float | None = None) -> Detector:
        """The threshold that `screen` uses, and where it came from."""
        _, detector = self._screening
        if threshold is not None and not math.isfinite(threshold):
            raise SasvkitError(f"the threshold {threshold} is no number to decide by.")
        return detector if threshold is None else replace(detector, threshold=threshold, origin="as given")

    def screen(
        self,
        audio: Recording | Batch,
        sample_rate: int | None = None,
        *,
        threshold: float | None = None,
        channel: int | None = None,
        keep_going: bool = False,
    ) -> Any:
        """Genuine or spoofed, with no enrolment: a `Detection`, or a list of them for a list."""
        scorer, _ = self._screening
        detector = self.detector(threshold)
        results: list[Detection | Unusable] = []
        for group in self._reader(sample_rate, channel, scorer.cm_branches).groups(audio, keep_going):
            detections = []
            for name, start, outputs in zip(group.names, group.starts, self._embed(scorer.cm_branches, group.signals)):
                cm = scorer.cm(outputs)
                assert cm
                detections.append(detector.decide(name, cm, scorer.windows(outputs, start, None, cm)))
            results += group.with_unusable(detections)
        return results[0] if is_single(audio) else results
