"""`score`: a trial list → each branch's scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import Record, file_digest, locked, write_record
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.stored_lists import imported_vectors
from sasvkit.experiment import freshness as stamps
from sasvkit.experiment.extraction import Extractor
from sasvkit.experiment.folder import DATA_ROOT, Experiment, StoredBranch
from sasvkit.experiment.locating import Source, candidate_folders, locate, pair
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.scores import read_scores, write_scores
from sasvkit.kaldi.trials import Trials, read_trials
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import Pairing


@dataclass
class Heard:
    """A branch's outputs. The pairing's utterance u is row `rows[u]`."""

    vectors: np.ndarray
    scores: np.ndarray
    rows: np.ndarray


def _hear(extractor: Extractor, sources: Sequence[Source], count: int) -> dict[str, Heard]:
    for source in sources[1:]:  # so that nothing loads before every file is known to be there
        source.data.require_audio(source.rows)
    found = [extractor.ensure(source.data, source.rows) or {} for source in sources]
    heard = {}
    for name in (branch.name for branch in extractor.hearing):
        rows = np.empty(count, np.int64)
        if len(sources) == 1:  # no copy: a set's embeddings can take gigabytes
            embeddings, rows[sources[0].members] = found[0][name]
            heard[name] = Heard(embeddings.vectors, embeddings.scores, rows)
        else:
            rows[np.concatenate([source.members for source in sources])] = np.arange(count)
            parts = [
                (embeddings.vectors[own], embeddings.scores[own]) for embeddings, own in (it[name] for it in found)
            ]
            vectors, scores = map(np.concatenate, zip(*parts))
            heard[name] = Heard(vectors, scores, rows)
    return heard


class TrialScorer:
    def __init__(
        self,
        experiment: Experiment,
        branches: Sequence[StoredBranch],
        options: ModelOptions,
        allow_pipes: bool = False,
        as_norm: int = 0,
        cohort: Path = DATA_ROOT / "train",
    ) -> None:
        self.experiment, self.branches, self.options, self.allow_pipes = experiment, branches, options, allow_pipes
        for branch in branches:
            if changed := stamps.changed_inputs(experiment, branch):
                raise SasvkitError(
                    f"{branch.folder} was trained on an earlier {changed[0]}; train it again (--overwrite)."
                )
        self.needed = {branch.name: branch for branch in experiment.with_inputs(branches)}
        self.extractor = Extractor(experiment, list(self.needed.values()), options)
        self.top, self.cohort_folder = as_norm, cohort
        self._cohorts: dict[str, tuple[Cohort, Record]] = {}

    def _cohort(self, branch: StoredBranch) -> tuple[Cohort, Record]:
        if branch.name not in self._cohorts:
            data = DataDir.read(self.cohort_folder, self.allow_pipes)
            rows = np.flatnonzero(~data.spoofed)
            speakers = data.column("utt2spk").take(rows)
            [vectors] = Extractor(self.experiment, [branch], self.options).vectors(data, rows)
            cohort = Cohort.of(vectors, speakers, self.top)
            stamp = {"data": self.experiment.pointer(data.path), "audio": stamps.cohort_digest(data)}
            self._cohorts[branch.name] = cohort, {**stamp, "name": cohort.store(branch.folder)}
        return self._cohorts[branch.name]

    def _vectors(self, name: str, heard: dict[str, Heard], ids: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        return (heard[name].vectors, heard[name].rows) if name in heard else imported_vectors(self.needed[name], ids)

    def _scores(
        self, branch: StoredBranch, trials: Trials, pairing: Pairing, heard: dict[str, Heard]
    ) -> tuple[np.ndarray, Record | None]:
        normalise = self.top and branch.task == "asv"
        if branch.imported_scores.is_file() and not normalise:
            listed = read_scores(branch.imported_scores)
            return listed.column()[listed.rows_for(trials)], None
        if branch.inputs:
            from sasvkit.branches.trained_loading import load_branch
            from sasvkit.models.trial_scores import trial_scores

            tables = (self._vectors(name, heard, pairing.utterances) for name in branch.inputs)
            return trial_scores(load_branch(branch), pairing, *(vectors[rows] for vectors, rows in tables)), None
        if branch.task == "cm":
            return heard[branch.name].scores[heard[branch.name].rows[pairing.tests]], None
        vectors, rows = self._vectors(branch.name, heard, pairing.utterances)
        if not normalise:
            return pairing.pointing_at(rows).cosines(vectors), None
        cohort, stamp = self._cohort(branch)
        return cohort.scores(pairing.pointing_at(rows), vectors).astype(np.float32), stamp

    def score(self, path: Path, data: Path | None = None, output: Path | None = None) -> list[Path]:
        """Score a list, or a data directory's own. Return the files written."""
        if output and len(self.branches) > 1:
            raise SasvkitError("--output takes one branch's scores; give one --branch.")
        path = path / "trials" if path.is_dir() else path
        if output and output.resolve() == path.resolve():
            raise SasvkitError(f"--output would replace the trial list {path}; give another name.")
        trials, trials_digest = read_trials(path), file_digest(path)
        folders, sources = candidate_folders(path, data), list[Source]()
        if self.extractor.hearing:
            pairing, sources, folders = locate(trials, folders, Path(), self.allow_pipes)
        else:
            pairing = pair(trials, folders)
        if self.top:
            DataDir.read(self.cohort_folder).column("utt2spk")  # refuse a bad cohort before any model loads
        pointer = self.experiment.pointer
        stamp: Record = {
            "trials": pointer(path),
            "trials_digest": trials_digest,
            "data": [pointer(folder) for folder in folders],
            "base": pointer(Path()),
            "enrolments": stamps.enrolment_digest(folders, path),
            "audio": stamps.audio_digest(sources) if sources else None,
        }
        heard = _hear(self.extractor, sources, len(pairing.utterances))
        written = []
        for branch in self.branches:
            scores, cohort = self._scores(branch, trials, pairing, heard)
            target = output or branch.folder / self.experiment.name_for(path) / stamps.SCORES
            if output:
                write_scores(target, trials, scores)
            else:
                with locked(target.parent):
                    write_scores(target, trials, scores)
                    own = {"branch": branch.digest, "cohort": cohort, "scores": file_digest(target)}
                    write_record(target.with_name(stamps.STAMP), stamp | own)
            written.append(target)
        return written
