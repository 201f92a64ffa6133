"""`evaluate-cm`: from several test sets' audio to each countermeasure's figures on them.

Only the embedding store keeps anything. It redoes what has changed, so there are no score files that could go stale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import Branch, TrialInputs, audio_branches
from sasvkit.branches.options import ModelOptions
from sasvkit.experiment.extraction import Extractor, embeddings_home
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.locating import AudioSource, locate_cm_trials
from sasvkit.experiment.scored_set import CM_TRIALS
from sasvkit.experiment.set_checks import report_seen_speakers
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.scores import write_scores
from sasvkit.kaldi.trials import Trials, read_key
from sasvkit.metrics.cross_corpus import CrossCorpusResult
from sasvkit.metrics.scored import Scored
from sasvkit.scoring.pairing import Pairing


@dataclass(frozen=True)
class CmOptions:
    """`output` is a folder for the score files."""

    output: Path | None = None
    channel: int | None = None
    allow_pipes: bool = False


@dataclass
class _TestSet:
    """`key` labels the utterances of `audio`, in the same order."""

    key: Trials
    audio: AudioSource

    @classmethod
    def read(cls, folder: Path, options: CmOptions) -> _TestSet:
        data = DataDir.read(folder, options.allow_pipes, options.channel)
        path = folder / (CM_TRIALS if data.has(CM_TRIALS) else "utt2label")
        if not path.is_file():
            raise SasvkitError(
                f"{folder} has neither cm_trials nor utt2label; write one, with `utterance bonafide|spoof` lines."
            )
        audio = locate_cm_trials(path, data)
        key = read_key(path, option=None)
        return cls(key.take(find(data.ids.take(audio.rows), key.test)), audio)


def _countermeasures(experiment: Experiment, names: Sequence[str] | None) -> list[Branch]:
    branches = experiment.branches(names)
    others = [branch for branch in branches if branch.task != "cm"]
    if names and others:
        raise SasvkitError(f"{others[0].folder} is no CM, since its task is {others[0].task}; name a CM with --branch.")
    if len(others) == len(branches):
        raise SasvkitError(f"{experiment.root} holds no finished CM; train or import one (stage 3), or give --exp.")
    return [branch for branch in branches if branch.task == "cm"]


def _named(folders: Sequence[Path]) -> dict[str, Path]:
    """Each distinct folder under its own name. Folders of the same name are told apart by a number."""
    distinct = {folder.resolve(): folder for folder in folders}
    named: dict[str, Path] = {}
    for resolved, folder in distinct.items():
        stem = resolved.name if folder.name in ("", "..") else folder.name
        name, number = stem, 1
        while name in named:
            number += 1
            name = f"{stem}-{number}"
        named[name] = folder
    return named


def _scores(branches: Sequence[Branch], extractor: Extractor, test_set: _TestSet) -> dict[str, np.ndarray]:
    """Each branch's scores, in the order of the set's key."""
    key = test_set.key
    # A branch scores trials, and a CM hears only their test side, so each utterance is paired with itself.
    rows = np.arange(len(key))
    pairing = Pairing(key.test, tests=rows, models=rows, members=rows, starts=np.arange(len(key) + 1))
    extracted = extractor.extract_all([test_set.audio])
    inputs = TrialInputs(pairing, extracted.__getitem__, key)
    return {branch.name: branch.score(inputs) for branch in branches}


def evaluate_cm(
    source: str, names: Sequence[str] | None, folders: Sequence[Path], models: ModelOptions, options: CmOptions
) -> dict[str, CrossCorpusResult]:
    """The figures of the named CMs, or of all, in the experiment, pack or Hugging Face model `source`."""
    experiment = Experiment.open(source)
    branches = _countermeasures(experiment, names)
    sets = {name: _TestSet.read(folder, options) for name, folder in _named(folders).items()}
    for test_set in sets.values():  # a fault in the last set shows before hours are spent on the first
        if audio_branches(branches):
            test_set.audio.data.require_audio(test_set.audio.rows)
        for branch in branches:
            report_seen_speakers(BranchFolder(branch.folder), test_set.audio)

    scored: dict[str, dict[str, Scored]] = {branch.name: {} for branch in branches}
    is_from_hub = not Path(source).is_dir()
    with embeddings_home(experiment, temporary=is_from_hub or not experiment.is_writable) as home:
        extractor = Extractor(home, branches, models)
        for set_name, test_set in sets.items():
            assert test_set.key.labels is not None
            for branch_name, scores in _scores(branches, extractor, test_set).items():
                scored[branch_name][set_name] = Scored(test_set.key.labels, scores, are_trials=False)
                if options.output:
                    write_scores(options.output / branch_name / f"{set_name}.txt", test_set.key, scores)
    return {name: CrossCorpusResult.of(own) for name, own in scored.items()}
