"""`score`: from a trial list to each branch's scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import CmTrialsStamp, FusionRecord, ScoreStamp, TelephoneFit
from sasvkit.base.storage import file_digest, locked
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import AudioBranch, Branch, EmbeddingTable, TrialInputs, audio_branches
from sasvkit.branches.options import ModelOptions
from sasvkit.experiment.cohorts import DEFAULT_COHORT, CohortRequest, StampedCohort, earlier_cohort, make_cohort
from sasvkit.experiment.extraction import Extractor, embeddings_home
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.freshness import AudioState, changed_inputs, cm_trials_state, enrolment_digest
from sasvkit.experiment.locating import Located, candidate_folders, is_a_set, locate, pair
from sasvkit.experiment.scored_set import CM_SCORES, SCORES, STAMP, ScoredSet, cm_trials_beside
from sasvkit.experiment.set_checks import is_narrowband, report_seen_speakers
from sasvkit.experiment.telephone_copies import learn_telephone
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.scores import write_scores
from sasvkit.kaldi.text import write_columns
from sasvkit.kaldi.trials import Trials, read_key, read_trials


@dataclass(frozen=True)
class ScoreOptions:
    """Where `as_norm`, `columns` or `channel` is None, a list is scored as it was before."""

    data: Path | None = None
    output: Path | None = None
    as_norm: int | None = None
    cohort: Path | None = None
    columns: str | None = None
    channel: int | None = None
    allow_pipes: bool = False


@dataclass
class _TrialList:
    """A list that is read and located. `earlier` has the stamps of the branches that have scored it before."""

    trials: Trials
    digest: str | None
    located: Located
    columns: str | None
    channel: int | None
    earlier: dict[str, ScoreStamp]


class TrialScorer:
    def __init__(
        self, experiment: Experiment, branches: Sequence[Branch], extractor: Extractor, options: ScoreOptions
    ) -> None:
        self.experiment = experiment
        self.branches = branches
        self.extractor = extractor
        self.options = options
        self._with_inputs = {branch.name: branch for branch in experiment.with_inputs(branches)}
        self._made_cohorts: dict[tuple[str, CohortRequest], StampedCohort] = {}

    def _earlier_stamps(self, path: Path) -> dict[str, ScoreStamp]:
        name = self.experiment.known_name(path)
        scored = [ScoredSet(self.experiment, branch, name) for branch in self.branches if name]
        return {own.branch.name: own.stamp for own in scored if own.exists}

    def _read(self, path: Path) -> _TrialList:
        earlier = self._earlier_stamps(path)
        digest = file_digest(path)
        columns, channel = self.options.columns, self.options.channel
        for stamp in earlier.values():
            channel = stamp.channel if channel is None else channel
            if stamp.trials_digest == digest:  # an edited list may have other columns
                columns = columns or stamp.columns
        trials = read_trials(path, columns)
        folders = candidate_folders(path, self.options.data)
        if self.extractor.branches:
            located = locate(trials, folders, Path(), self.options.allow_pipes, channel)
        else:
            located = Located(pair(trials, folders), [], folders)
        return _TrialList(trials, digest, located, columns, channel, earlier)

    def _cohort(self, branch: Branch, listed: _TrialList) -> StampedCohort | None:
        options, own = self.options, listed.earlier.get(branch.name)
        if branch.task != "asv" or options.as_norm == 0:
            return None
        if options.as_norm is None:
            chosen = earlier_cohort(self.experiment, branch, own)
        else:
            chosen = CohortRequest(options.as_norm, options.cohort or DEFAULT_COHORT)
        if not isinstance(chosen, CohortRequest):
            return chosen
        if (branch.name, chosen) not in self._made_cohorts:
            data = DataDir.read(chosen.folder, options.allow_pipes, listed.channel)
            made = make_cohort(self.extractor, branch, data, chosen.top, own.cohort if own else None)
            self._made_cohorts[branch.name, chosen] = made
        return self._made_cohorts[branch.name, chosen]

    def _shared_stamp(self, listed: _TrialList) -> ScoreStamp:
        """What all branches' scores of the list are made from."""
        path, located, pointer = listed.trials.path, listed.located, self.experiment.pointer
        earlier = next(iter(listed.earlier.values()), None)
        audio = AudioState(located.sources).stamp(earlier)
        same_audio = earlier and earlier.content and earlier.audio == audio.audio
        return ScoreStamp(
            trials=pointer(path),
            trials_digest=listed.digest,
            data=[pointer(folder) for folder in located.folders],
            base=pointer(Path()),
            enrolments=enrolment_digest(path, located.folders),
            audio=audio.audio,
            content=audio.content,
            columns=listed.columns,
            channel=listed.channel,
            narrowband=earlier.narrowband if earlier and same_audio else is_narrowband(located.sources),
            branch="",
            cohort=None,
            scores=None,
        )

    def _score_cm_trials(self, branch: Branch, listed: _TrialList, folder: Path) -> CmTrialsStamp | None:
        """A set may list more utterances for the CM alone than its trials use."""
        path = cm_trials_beside(listed.trials.path)
        if branch.task != "cm" or path is None or not is_a_set(path.parent):
            return None
        if not audio_branches([branch]):
            ids = read_key(path, option=None).test
            scores = branch.listed_scores(ids)
            if scores is None:
                return None
            write_columns(folder / CM_SCORES, [ids, pa.array(scores)])
            return CmTrialsStamp(audio=None, scores=file_digest(folder / CM_SCORES))
        data = DataDir.read(path.parent, self.options.allow_pipes, listed.channel)
        state = cm_trials_state(path, data)
        earlier = listed.earlier.get(branch.name)
        audio = state.stamp(earlier.cm_trials if earlier else None)
        table = self.extractor.extract_all(state.sources, only=[branch])[branch.name]
        ids = data.ids.take(state.sources[0].rows)
        write_columns(folder / CM_SCORES, [ids, pa.array(table.scores[table.rows])])
        return CmTrialsStamp(audio=audio.audio, content=audio.content, scores=file_digest(folder / CM_SCORES))

    def _telephone_fit(
        self, branch: Branch, listed: _TrialList, cohort: StampedCohort | None, stamp: ScoreStamp
    ) -> TelephoneFit | None:
        """Only the list that the thresholds come from needs one."""
        if branch.task != "asv" or not isinstance(branch, AudioBranch):
            return None
        fusion = FusionRecord.read(self.experiment.fusion_path)
        if self.experiment.name_for(listed.trials.path) not in ("dev", fusion and fusion.dev.name):
            return None
        earlier, inputs = listed.earlier.get(branch.name), {"branch", "content", "cohort"}
        if earlier and earlier.telephone and earlier.model_dump(include=inputs) == stamp.model_dump(include=inputs):
            return earlier.telephone
        largest = max(listed.located.sources, key=lambda source: len(source.rows))
        return learn_telephone(self.extractor, branch, largest, cohort.cohort if cohort else None)

    def _store(
        self, branch: Branch, listed: _TrialList, scores: np.ndarray, cohort: StampedCohort | None, shared: ScoreStamp
    ) -> Path:
        folder = branch.folder / self.experiment.name_for(listed.trials.path)
        stamp = shared.model_copy()
        stamp.branch = branch.digest
        stamp.cm_trials = self._score_cm_trials(branch, listed, folder)
        if cohort:
            cohort.cohort.store(branch.folder)
            stamp.cohort = cohort.stamp
        stamp.telephone = self._telephone_fit(branch, listed, cohort, stamp)
        with locked(folder):
            write_scores(folder / SCORES, listed.trials, scores)
            stamp.scores = file_digest(folder / SCORES)
            stamp.write(folder / STAMP)
        return folder / SCORES

    def score(self, path: Path) -> list[Path]:
        """Score one list with every branch, and return the files written."""
        listed = self._read(path)
        pairing, sources = listed.located.pairing, listed.located.sources
        for source in sources:  # before the audio is stamped or a model loads
            source.data.require_audio(source.rows)
            for branch in self.branches:
                report_seen_speakers(BranchFolder(branch.folder), source)
        shared = None if self.options.output else self._shared_stamp(listed)
        extracted = self.extractor.extract_all(sources)

        def embeddings(name: str) -> EmbeddingTable:
            return self._with_inputs[name].embeddings(pairing.utterances, extracted)

        written = []
        for branch in self.branches:
            cohort = self._cohort(branch, listed)
            scores = branch.score(TrialInputs(pairing, embeddings, listed.trials, cohort.cohort if cohort else None))
            if shared:
                written.append(self._store(branch, listed, scores, cohort, shared))
            elif self.options.output:
                write_scores(self.options.output, listed.trials, scores)
                written.append(self.options.output)
        return written


def _check(experiment: Experiment, branches: Sequence[Branch], lists: Sequence[Path], options: ScoreOptions) -> None:
    """Refuse what can be refused before any model loads."""
    if options.output and len(lists) > 1:
        raise SasvkitError("--output takes one list's scores; give one trial list.")
    if options.output and len(branches) > 1:
        raise SasvkitError("--output takes one branch's scores; give one --branch.")
    if options.output and options.output.resolve() == lists[0].resolve():
        raise SasvkitError(f"--output would replace the trial list {lists[0]}; give another name.")
    if not options.output and not experiment.is_writable:
        raise SasvkitError(f"{experiment.root} is read-only; write the scores elsewhere with --output FILE.")
    for path in lists:
        if cm_trials_beside(path) and not path.exists():
            raise SasvkitError(
                f"{path.parent} has no speaker trials; score and measure a CM on it with `sasvkit evaluate-cm`."
            )
    if options.cohort and not options.as_norm:
        raise SasvkitError("--cohort is for AS-norm; add --as-norm TOP, such as 300.")
    for branch in branches:
        changed = changed_inputs(experiment, branch)
        if changed:
            raise SasvkitError(f"{branch.folder} was trained on an earlier {changed[0]}; train it again (--overwrite).")
    if options.as_norm:
        DataDir.read(options.cohort or DEFAULT_COHORT).column("utt2spk")


def score(
    experiment: Experiment,
    names: Sequence[str] | None,
    lists: Sequence[Path],
    model_options: ModelOptions,
    options: ScoreOptions,
) -> Iterator[Path]:
    """Score trial lists, or data directories' own lists, and yield each file as it is written."""
    branches = experiment.branches(names)
    lists = [path / "trials" if path.is_dir() else path for path in lists]
    _check(experiment, branches, lists, options)
    with embeddings_home(experiment, temporary=not experiment.is_writable) as home:
        extractor = Extractor(home, experiment.with_inputs(branches), model_options)
        scorer = TrialScorer(experiment, branches, extractor, options)
        for path in lists:
            yield from scorer.score(path)
    if options.as_norm is not None and not options.output and experiment.choices.next_as_norm is not None:
        with experiment.changing_choices() as choices:
            choices.next_as_norm = None
