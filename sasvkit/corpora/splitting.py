"""Sets that share no speaker, and drawn trials, for corpora that come without a protocol.

A speaker keeps the set that it was first given. If it moved, a branch would be tested on speakers it was trained on.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import SplitRecord
from sasvkit.corpora.sets import SPLIT_FILE, CorpusSet, Request
from sasvkit.kaldi.tables import read_keyed

TRIALS_PER_UTTERANCE = 5  # of each class that the utterance can be in
MIN_SPEAKERS = 2  # of any set; one speaker gives no non-target trials


def split_speakers(
    utterances: pd.DataFrame, request: Request, default_shares: Mapping[str, float]
) -> Iterator[CorpusSet]:
    """Hold out a share of the speakers for each set of `default_shares`, with trials. The rest is the training set."""
    utterances = utterances.sort_values("id")
    speakers = set(utterances.speaker)
    genuine_counts = utterances[utterances.label == "bonafide"].speaker.value_counts().sort_index()
    # A target trial takes two bona fide recordings.
    candidates = genuine_counts.index[genuine_counts >= 2].to_numpy()

    split = _starting_split(request, default_shares, speakers)
    if split.shares["dev"] == 1:
        yield _only_dev(utterances, len(candidates), request, split)
        return
    sizes = {}
    for name, share in split.shares.items():
        if share:
            sizes[name] = max(round(share * len(genuine_counts)), MIN_SPEAKERS)
    set_names = ("train", *default_shares)
    kept = {speaker: name for speaker, name in split.sets.items() if speaker in speakers and name in set_names}
    if kept:
        log(f"{len(kept)} speakers keep the sets that they have in {request.output}.")
    elif sum(sizes.values()) > min(len(candidates), len(genuine_counts) - MIN_SPEAKERS):
        raise SasvkitError(
            f"{request.root} has {len(genuine_counts)} speakers, {len(candidates)} of them with two or more bona fide "
            f"recordings; {sum(sizes.values())} such are needed for {' and '.join(sizes)}, and two more for training."
        )

    shuffled = np.random.default_rng(split.seed).permutation(candidates)
    set_of_speaker = dict.fromkeys(speakers, "train") | _hold_out(list(shuffled), sizes, kept)
    split.sets |= set_of_speaker

    # The trials' random numbers follow those of the first shuffle, so that later speakers do not change them.
    split.first_shuffled = split.first_shuffled or sum(not kept or speaker in kept for speaker in candidates)
    rng = np.random.default_rng(split.seed)
    rng.permutation(split.first_shuffled)

    set_of_utterance = utterances.speaker.map(set_of_speaker)
    training = CorpusSet("train", request.root, utterances[set_of_utterance == "train"], split=split)
    yield _checked(training, request)
    for name in default_shares:
        members = utterances[set_of_utterance == name]
        is_expected = name in sizes and name in split.sets.values()
        if is_expected or not members.empty:
            yield _checked(CorpusSet(name, request.root, members, draw_trials(members, rng)), request)


def _only_dev(utterances: pd.DataFrame, candidates: int, request: Request, split: SplitRecord) -> CorpusSet:
    """Pretrained models need no training set, so all speakers can serve to fit the thresholds."""
    if request.eval_share:
        raise SasvkitError("--dev-share 1 leaves no speaker for eval; lower it, or leave out --eval-share.")
    if candidates < MIN_SPEAKERS:
        raise SasvkitError(f"{request.root} needs at least two speakers with two or more bona fide recordings.")
    split.sets |= dict.fromkeys(utterances.speaker, "dev")
    trials = draw_trials(utterances, np.random.default_rng(split.seed))
    return CorpusSet("dev", request.root, utterances, trials, split=split)


def _starting_split(request: Request, default_shares: Mapping[str, float], speakers: set[str]) -> SplitRecord:
    """The split that the output folder has for these speakers, or else an empty one with the requested settings."""
    given_shares = {"dev": request.dev_share, "eval": request.eval_share}
    given = {name: share for name, share in given_shares.items() if share is not None}
    stored = SplitRecord.read(request.output / SPLIT_FILE)
    if stored is None or speakers.isdisjoint(stored.sets):
        listed = _listed_sets(request.output)
        is_this_corpus = any(listed.get(speaker) == "train" for speaker in speakers)
        sets = listed if is_this_corpus else {}
        return SplitRecord(shares={**default_shares, **given}, seed=request.seed or 0, sets=sets)

    shares = stored.shares | given
    seed = stored.seed if request.seed is None else request.seed
    if (shares, seed) == (stored.shares, stored.seed):
        return stored
    if not request.overwrite:
        options = " ".join(f"--{name}-share {share}" for name, share in stored.shares.items())
        raise SasvkitError(
            f"{request.output} was split with {options} --seed {stored.seed}, and another split would move speakers "
            "between its sets; use another --output, or add --overwrite and train again."
        )
    return SplitRecord(shares=shares, seed=seed)


def _listed_sets(output: Path) -> dict[str, str]:
    """Each speaker's set according to the data directories, for an output folder that has no split record."""
    sets = {}
    for name in ("eval", "dev", "train"):  # a speaker who is listed twice counts as trained on
        path = output / name / "utt2spk"
        if path.is_file():
            sets.update(dict.fromkeys(read_keyed(path)["value"].unique().to_pylist(), name))
    return sets


def _hold_out(shuffled: list[str], sizes: Mapping[str, int], kept: Mapping[str, str]) -> dict[str, str]:
    """The `kept` sets of speakers, after filling each held-out set up to its size with new speakers."""
    sets = dict(kept)
    newcomers = [speaker for speaker in shuffled if speaker not in kept]
    for name, size in sizes.items():
        vacancies = max(size - list(kept.values()).count(name), 0)
        sets.update(dict.fromkeys(newcomers[:vacancies], name))
        newcomers = newcomers[vacancies:]
    return sets


def _checked(corpus_set: CorpusSet, request: Request) -> CorpusSet:
    """Removing speakers can shrink a set, and those of other sets may not take their place."""
    name, members, trials = corpus_set.name, corpus_set.utterances, corpus_set.trials
    remedy = "add new speakers, or split anew with another --output"
    if members.empty or (trials is not None and trials.empty):
        raise SasvkitError(f"{request.root} has too little left of the speakers of {request.output / name}; {remedy}.")
    if members.speaker.nunique() < MIN_SPEAKERS:
        log(f"Warning: {name} has only one speaker left, too few to tell speakers apart; {remedy}.")
    return corpus_set


def draw_trials(utterances: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Draw enrolments for each utterance. A target's comes from another session wherever the speaker has two."""
    genuine = utterances[utterances.label == "bonafide"]
    ids = genuine.id.to_numpy()
    speakers = genuine.speaker.to_numpy()
    sessions = genuine.session.to_numpy()
    trials = []
    for speaker, tests in utterances.groupby("speaker"):
        own_rows = np.flatnonzero(speakers == speaker)
        other_rows = np.flatnonzero(speakers != speaker)
        for test in tests.itertuples():
            if test.label == "spoof":
                pools = {"spoof": own_rows}
            else:
                target_rows = own_rows[sessions[own_rows] != test.session]
                if not len(target_rows):
                    target_rows = own_rows[ids[own_rows] != test.id]
                pools = {"target": target_rows, "nontarget": other_rows}
            for label, pool in pools.items():
                drawn = rng.choice(pool, min(TRIALS_PER_UTTERANCE, len(pool)), replace=False)
                trials += [(enrol, test.id, label) for enrol in ids[drawn]]
    return pd.DataFrame(sorted(trials), columns=["enrol", "test", "label"], dtype="str")
