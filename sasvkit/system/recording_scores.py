"""A system's scores of one recording, as a whole and window by window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sasvkit.audio.read import SAMPLE_RATE
from sasvkit.branches.interface import AudioBranch, EmbeddingTable, TrialInputs
from sasvkit.fusion.fitted import Fusion
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import Pairing
from sasvkit.scoring.pooling import WindowOutputs
from sasvkit.scoring.telephone import telephone_score
from sasvkit.system.cm_scores import CmScores
from sasvkit.system.decision import WindowScores
from sasvkit.system.speakers import Voiceprint

Outputs = Mapping[str, WindowOutputs]  # of one recording, by branch


def by_recording(outputs: Mapping[str, WindowOutputs], count: int) -> list[dict[str, WindowOutputs]]:
    own = {name: windows.recordings() for name, windows in outputs.items()}
    return [{name: recordings[number] for name, recordings in own.items()} for number in range(count)]


@dataclass
class EmbeddedRecording:
    """A recording with its outputs, which lack the speaker branches' unless it `has_asv`. `start` is in seconds."""

    name: str
    start: float
    outputs: Outputs
    cm: CmScores | None
    has_asv: bool
    is_call: bool


@dataclass
class RecordingScorer:
    """Joins the outputs of a fusion's branches. A recording's windows are those of the first CM, if there is one."""

    fusion: Fusion
    speaker_branches: Sequence[AudioBranch]
    cm_branches: Sequence[AudioBranch]
    cohorts: Mapping[str, Cohort]

    def _bounds(self, outputs: Outputs) -> np.ndarray:
        return outputs[[*self.cm_branches, *self.speaker_branches][0].name].bounds

    def cm(self, outputs: Outputs) -> CmScores | None:
        """None for a system without a CM."""
        if not self.cm_branches:
            return None
        bounds, scores = self._bounds(outputs), {}
        for branch in self.cm_branches:
            own = outputs[branch.name]
            scores[branch.name] = np.concatenate([own.pooled().scores, own.scores[own.nearest(bounds)]])
        whole, *windows = self.fusion.join("cm", scores).tolist()
        return CmScores(whole, np.array(windows))

    def _against(self, voiceprint: Voiceprint, branch: AudioBranch, embeddings: np.ndarray) -> np.ndarray:
        """The branch's scores (N,) of embeddings (N, E), as in a list whose one enrolment is the voiceprint."""
        vectors = np.vstack([voiceprint[branch.name], embeddings])
        table = EmbeddingTable(vectors, np.zeros(len(vectors), np.float32), np.arange(len(vectors)))
        pairing = Pairing.against_first(len(embeddings))
        return branch.score(TrialInputs(pairing, lambda _: table, cohort=self.cohorts.get(branch.name)))

    def _against_a_call(self, voiceprint: Voiceprint, branch: AudioBranch, embeddings: np.ndarray) -> np.ndarray:
        fit = self.fusion.telephone[branch.name]
        scores = np.array([telephone_score(fit, voiceprint[branch.name], embedding) for embedding in embeddings])
        return scores if branch.name in self.cohorts else scores.clip(-1, 1)

    def joined(self, voiceprint: Voiceprint, embeddings: Mapping[str, np.ndarray], is_call: bool) -> list[float]:
        """The system's ASV scores, from each speaker branch's embeddings (N, E)."""
        scores = {}
        for branch in self.speaker_branches:
            against = self._against_a_call if is_call and branch.name in self.fusion.telephone else self._against
            scores[branch.name] = against(voiceprint, branch, embeddings[branch.name])
        return self.fusion.join("asv", scores).tolist()

    def embeddings(self, outputs: Outputs) -> dict[str, np.ndarray]:
        """Each speaker branch's embedding (1, E) of the whole recording."""
        return {branch.name: outputs[branch.name].pooled().embeddings for branch in self.speaker_branches}

    def asv(self, voiceprint: Voiceprint, outputs: Outputs, is_call: bool) -> tuple[float, list[float]]:
        """The ASV score of the whole recording, and those of its windows."""
        bounds, embeddings = self._bounds(outputs), self.embeddings(outputs)
        for name, whole_embedding in embeddings.items():
            own = outputs[name]
            embeddings[name] = np.vstack([whole_embedding, own.embeddings[own.nearest(bounds)]])
        whole, *windows = self.joined(voiceprint, embeddings, is_call)
        return whole, windows

    def windows(
        self, outputs: Outputs, start: float, asv: Sequence[float] | None, cm: CmScores | None
    ) -> tuple[WindowScores, ...]:
        """`start` is the second of the recording at which the audio that was heard begins."""
        seconds = (start + self._bounds(outputs) / SAMPLE_RATE).round(3).tolist()
        missing = [None] * len(seconds)
        rows = zip(seconds, asv or missing, cm.windows.tolist() if cm else missing)
        return tuple(WindowScores(first, last, own_asv, own_cm) for (first, last), own_asv, own_cm in rows)
