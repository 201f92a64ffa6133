"""What stored scores were made from, and whether that has changed since."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import Record, digest, file_digest, read_record
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.experiment.locating import Source, locate
from sasvkit.kaldi.datadir import MISSING, DataDir
from sasvkit.kaldi.trials import read_trials

SCORES, STAMP = "scores", "scores.json"


def audio_digest(sources: Sequence[Source]) -> str | None:
    """None if some audio is out of reach, as when the corpus is not mounted."""
    signatures = np.zeros(sum(len(source.rows) for source in sources), np.uint64)
    for source in sources:
        signatures[source.members] = source.data.signatures(source.rows)
    return None if (signatures == MISSING).any() else digest(signatures)


def enrolment_digest(folders: Sequence[Path], trials: Path) -> str:
    return digest([file_digest(folder / "enroll") for folder in folders or [trials.parent]])


def cohort_digest(data: DataDir) -> str | None:
    rows = np.flatnonzero(~data.spoofed)
    audio = audio_digest([Source(data, rows, np.arange(len(rows)))])
    return audio and digest(audio, file_digest(data.path / "utt2spk"))


def scored_sets(folder: Path) -> list[str]:
    """With dev first, as results are read."""
    return sorted((path.parent.name for path in folder.glob(f"*/{STAMP}")), key=lambda name: (name != "dev", name))


class Freshness:
    """What cannot be reached any more is not known to have changed, so it leaves scores current."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._audio: dict[str, str | None] = {}

    def _current_audio(self, stamp: Record, trials: Path, folders: list[Path]) -> str | None:
        key = digest(stamp["trials"], stamp["data"], stamp["base"])
        if key not in self._audio:
            reachable = all((folder / "wav.scp").is_file() for folder in folders)
            base = self.experiment.follow(stamp["base"])
            try:
                self._audio[key] = audio_digest(locate(read_trials(trials), folders, base, True)[1])
            except SasvkitError:
                self._audio[key] = "changed" if reachable and folders else None
        return self._audio[key]

    def stale_reason(self, branch: StoredBranch, name: str) -> str:
        """Why the branch's scores of a set cannot be used; empty if they can."""
        follow, stamp = self.experiment.follow, read_record(branch.folder / name / STAMP)
        if not stamp:
            return "it is not scored"
        if stamp["branch"] != branch.digest or changed_inputs(self.experiment, branch):
            return "the branch has changed"
        if stamp["scores"] != file_digest(branch.folder / name / SCORES):
            return "the score file is incomplete or was edited"
        trials, folders = follow(stamp["trials"]), [follow(pointer) for pointer in stamp["data"]]
        if not trials.is_file():
            return ""
        if stamp["trials_digest"] != file_digest(trials) or stamp["enrolments"] != enrolment_digest(folders, trials):
            return "the trial or enrolment list has changed"
        if stamp["audio"] and self._current_audio(stamp, trials, folders) not in (None, stamp["audio"]):
            return "the audio has changed"
        if (cohort := stamp["cohort"]) and (follow(cohort["data"]) / "wav.scp").is_file() and cohort["audio"]:
            unchanged = cohort_digest(DataDir.read(follow(cohort["data"]))) in (None, cohort["audio"])
            return "" if unchanged else "the cohort has changed"
        return ""


def changed_inputs(experiment: Experiment, branch: StoredBranch) -> list[str]:
    """The branches that were trained again, or removed, after `branch` was trained on their embeddings."""
    others = ((experiment.slot(name), known) for name, known in branch.inputs.items())
    return [other.name for other, known in others if not other.finished or other.digest != known]
