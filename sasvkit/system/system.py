"""A trained system: embed, detect, enrol and verify. The CLI and the Python API are both this class."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.branches.options import ModelOptions
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.experiment.fusion import current_fusion
from sasvkit.fusion.fitted import Fusion
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import unit
from sasvkit.system.decision import Decision, Judge
from sasvkit.system.recordings import Batch, Recording, as_list, is_single, name_of, read_recordings
from sasvkit.system.speakers import Speakers

if TYPE_CHECKING:
    from sasvkit.models.inference import NetworkRunner
    from sasvkit.scoring.pooling import Embedded

RECORDINGS_AT_ONCE = 64


class System:
    def __init__(
        self, source: str | os.PathLike[str], options: ModelOptions, speakers: str | os.PathLike[str] | None = None
    ) -> None:
        self.experiment, self._options = Experiment.open(source), options
        self._speakers_folder = (
            Path(speakers) if speakers else Path(source) / "speakers" if Path(source).is_dir() else None
        )
        self._branches = {branch.name: branch for branch in self.experiment.branches()}

    @cached_property
    def fusion(self) -> Fusion:
        return current_fusion(self.experiment)

    @cached_property
    def _embedders(self) -> list["NetworkRunner"]:
        from sasvkit.branches.trained_loading import load_embedders
        from sasvkit.models.runtime import Runtime

        options = self._options
        members = [branch for branch in self._branches.values() if branch.hears_audio]
        runtime = Runtime.choose(options.device, options.precision, bool(options.compile))
        return load_embedders(members, runtime, options.backbone)

    def _hearing(self, name: str) -> StoredBranch:
        branch = self._branches.get(name) or self.experiment.branch(name)
        if not branch.hears_audio:
            raise SasvkitError(
                f"{branch.folder} scores stored lists and cannot hear new audio; fuse without it (--branch)."
            )
        return branch

    def _members(self, *tasks: str) -> list[StoredBranch]:
        """The fusion's branches of those tasks."""
        return [self._hearing(name) for name, known in sorted(self.fusion.branches.items()) if known["task"] in tasks]

    def _only(self, name: str | None, *tasks: str) -> StoredBranch:
        names = [name] if name else [other for other, branch in self._branches.items() if branch.task in tasks]
        if tasks[0] in names or len(names) == 1:
            return self._hearing(tasks[0] if tasks[0] in names else names[0])
        raise SasvkitError(f"the system has {len(names)} {tasks[0]} branches; name one with branch=...")

    def _hear(self, signals: Sequence[np.ndarray], branches: Sequence[StoredBranch]) -> list["Embedded"]:
        outputs: dict[str, Embedded] = {}
        for embedder in self._embedders if branches else []:
            if names := [branch.name for branch in branches if branch.name in embedder.branches]:
                outputs |= {name: it.pooled() for name, it in embedder(signals, names).items()}
        for name, output in outputs.items():
            if not np.isfinite(output.embeddings.sum() + output.scores.sum()):
                raise SasvkitError(f"the branch {name} gives NaN; train it again.")
        return [outputs[branch.name] for branch in branches]

    @staticmethod
    def _groups(
        audio: Any, sample_rate: int | None, decisive: bool = False
    ) -> Iterator[tuple[list[str], list[np.ndarray]]]:
        if not (recordings := as_list(audio)):
            raise SasvkitError("no recording was given.")
        for start in range(0, len(recordings), RECORDINGS_AT_ONCE):
            group = recordings[start : start + RECORDINGS_AT_ONCE]
            names = [name_of(recording, number) for number, recording in enumerate(group, start)]
            yield names, read_recordings(group, sample_rate, start, decisive)

    def embed(
        self, audio: Recording | Batch, sample_rate: int | None = None, *, branch: str | None = None
    ) -> np.ndarray:
        """The unit-length speaker embedding (E,) of one recording, or (N, E) for a list."""
        chosen = [self._only(branch, "asv", "sasv")]
        vectors = np.concatenate(
            [self._hear(group, chosen)[0].embeddings for _, group in self._groups(audio, sample_rate)]
        )
        return vectors[0] if is_single(audio) else vectors

    @overload
    def detect(self, audio: Recording, sample_rate: int | None = None, *, branch: str | None = None) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def detect(self, audio: Batch, sample_rate: int | None = None, *, branch: str | None = None) -> np.ndarray: ...
    def detect(self, audio: Any, sample_rate: int | None = None, *, branch: str | None = None) -> float | np.ndarray:
        """The CM's logit, higher for genuine speech: a number for one recording, or (N,) for a list."""
        chosen = [self._only(branch, "cm")]
        if chosen[0].task != "cm":
            raise SasvkitError(f"{chosen[0].name} is no CM branch; name one with branch=...")
        scores = np.concatenate([self._hear(group, chosen)[0].scores for _, group in self._groups(audio, sample_rate)])
        return float(scores[0]) if is_single(audio) else scores

    @cached_property
    def speakers(self) -> Speakers:
        if self._speakers_folder is None:
            raise SasvkitError("a system from the hub cannot keep speakers itself; name a folder with --speakers.")
        return Speakers(self._speakers_folder, self._members("asv", "sasv"))

    def _model(self, audio: Recording | Batch, sample_rate: int | None) -> list[np.ndarray]:
        """Each speaker branch's mean embedding of enrolment audio, none of which may be spoofed."""
        voices, detectors, sums = self._members("asv", "sasv"), self._members("cm"), []
        for names, signals in self._groups(audio, sample_rate, decisive=True):
            outputs = self._hear(signals, [*voices, *detectors])
            sums.append([output.embeddings.sum(0) for output in outputs[: len(voices)]])
            for name, score in zip(names, _mean([it.scores for it in outputs[len(voices) :]]) if detectors else []):
                if score <= (limit := self.fusion.equal_error_thresholds["cm"]):
                    raise SasvkitError(
                        f"the enrolment {name} seems spoofed (CM score {score:.2f}, threshold {limit:.2f}); "
                        "enrol with genuine speech."
                    )
        return [unit(np.sum(parts, axis=0)) for parts in zip(*sums)]

    def enroll(
        self, name: str, audio: Recording | Batch, sample_rate: int | None = None, *, overwrite: bool = False
    ) -> None:
        """Store a speaker for `verify(..., speaker=name)`."""
        self.judge()
        self.speakers.check_name(name, overwrite)
        self.speakers.put(name, self._model(audio, sample_rate), overwrite)

    def judge(self, operating_point: str = "strict") -> Judge:
        """The threshold in use and where it came from."""
        return Judge(self.fusion, operating_point)

    @cached_property
    def _cohorts(self) -> dict[str, Cohort]:
        names = {name: known["cohort"] for name, known in self.fusion.branches.items() if known["cohort"]}
        return {name: Cohort.read(self._branches[name].folder, cohort) for name, cohort in names.items()}

    def _speaker_scores(self, model: list[np.ndarray], signals: Sequence[np.ndarray]) -> np.ndarray:
        voices, scores = self._members("asv", "sasv"), []
        for branch, own, output in zip(voices, model, self._hear(signals, voices)):
            cosines = np.vecdot(output.embeddings, own).clip(-1, 1)
            if cohort := self._cohorts.get(branch.name):
                cosines = cohort.normalise(cosines, cohort.statistics(own[None]), cohort.statistics(output.embeddings))
            scores.append(cosines)
        return _mean(scores)

    @overload
    def verify(  # type: ignore[overload-overlap]
        self,
        test: Recording,
        enroll: Recording | Batch | None = None,
        *,
        speaker: str | None = None,
        sample_rate: int | None = None,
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
        operating_point: str = "strict",
        all_scores: bool = False,
    ) -> Decision | list[Decision]:
        """Is each test recording genuine speech of the speaker in `enroll`, or of the stored `speaker`?

        The ASV pass is skipped where it cannot change the decision, unless `all_scores` is set.
        """
        if (enroll is None) == (speaker is None):
            raise SasvkitError("give either enrolment audio (--enroll) or an enrolled speaker (--speaker).")
        judge, detectors, decisions = self.judge(operating_point), self._members("cm"), []
        model = None if speaker is None else self.speakers.get(speaker)
        for names, signals in self._groups(test, sample_rate, decisive=True):
            model = model or self._model([] if enroll is None else enroll, sample_rate)
            cm = _mean([output.scores for output in self._hear(signals, detectors)]) if detectors else None
            skipped = np.zeros(len(names), bool) if cm is None or all_scores else judge.cannot_pass(cm)
            heard = np.flatnonzero(~skipped).tolist()
            asv = dict(zip(heard, self._speaker_scores(model, [signals[n] for n in heard]).tolist())) if heard else {}
            decisions += [
                judge.decide(name, asv.get(n), None if cm is None else float(cm[n])) for n, name in enumerate(names)
            ]
        return decisions[0] if is_single(test) else decisions


def _mean(scores: list[np.ndarray]) -> np.ndarray:
    return np.array(scores, np.float64).mean(axis=0)
