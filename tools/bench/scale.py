"""The data path at the size of the real corpora, on generated lists. Prints a Markdown table."""

import argparse
import re
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from multiprocessing import active_children
from pathlib import Path

import numpy as np
import pyarrow as pa
import soundfile
import torch

from sasvkit.audio.windows import Windowing
from sasvkit.base.config_file import load_config
from sasvkit.base.labels import TARGET, TRIAL_LABELS
from sasvkit.base.parallel import WHOLE
from sasvkit.branches.options import ModelOptions
from sasvkit.experiment.embedding_store import StoredEmbeddings
from sasvkit.experiment.extraction import Extractor
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.text import write_columns
from sasvkit.training.batches import Epoch
from sasvkit.training.examples import AudioExamples
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.weighted_sets import WeightedSet
from tools.bench.measure import SASVKIT, median_cost, print_heading, print_row, run_process
from tools.bench.stock import WINDOW
from tools.bench.subject import clips, random_backbone, untrained_experiment

# The sizes of SpoofCeleb's training set and of ASVspoof5's evaluation set
TRAIN_UTTERANCES = 2_500_000
TRAIN_SPEAKERS = 1160
EVAL_UTTERANCES = 500_000
EVAL_SPEAKERS = 367
EVAL_TRIALS = 835_000
# The a-dcf package needs an alias that NumPy has dropped.
PEER = "import numpy, sys; numpy.float = float; from a_dcf import a_dcf; a_dcf.calculate_a_dcf(sys.argv[1])"


def numbered(pattern: str, numbers: np.ndarray) -> pa.Array:
    return strings([pattern.format(number) for number in numbers.tolist()])


def set_of_one_file(folder: Path, ids: pa.Array) -> DataDir:
    """A data directory in which every utterance has the same four seconds of audio."""
    folder.mkdir(parents=True, exist_ok=True)
    clip = folder / "clip.flac"
    soundfile.write(clip, clips(1, WINDOW)[0], 16_000)
    write_columns(folder / "wav.scp", [ids, strings([str(clip)]).take(np.zeros(len(ids), int))])
    write_columns(folder / "utt2spk", [ids, numbered("id{}", np.arange(len(ids)) % TRAIN_SPEAKERS)])
    return DataDir.read(folder)


def epoch_of(data: DataDir) -> Epoch:
    examples = AudioExamples(TrainingSet([WeightedSet(data)], load_config("asv")), Windowing(WINDOW))
    return Epoch(examples, size=None, batch_size=16, shard=WHOLE, seed=[0])


def write_spoofceleb_metadata(path: Path) -> None:
    path.parent.mkdir(parents=True)
    with path.open("w") as file:
        file.write("file,speaker,attack\n")
        for number in range(TRAIN_UTTERANCES):
            attack = f"a{number % 11:02}"
            speaker = f"id1{number // 11 % TRAIN_SPEAKERS:04}"
            file.write(f"{attack}/{speaker}/YYsxcZ5saac-{number:08}-006.flac,{speaker},{attack}\n")


def private_gigabytes(pid: int) -> float:
    """The memory that a forked process no longer shares with its parent."""
    [kilobytes] = re.findall(r"Private_Dirty:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    return int(kilobytes) / 1e6


def training(folder: Path) -> None:
    write_spoofceleb_metadata(folder / "corpus/metadata/train.csv")
    print_row("prepare-data, 2.5M rows", *run_process([*SASVKIT, "prepare-data", "spoofceleb", "corpus"], folder))
    epoch = epoch_of(set_of_one_file(folder / "loader", DataDir.read(folder / "data/train").ids))
    batches = epoch.batches(start=0, workers=2, pinned=False)
    for number, _ in enumerate(islice(batches, 1500), start=1):
        if number in (100, 1500):
            largest = max(private_gigabytes(worker.pid) for worker in active_children())
            print_row(f"a loader worker's own memory after {number} batches", "", largest)


def pipeline(folder: Path) -> None:
    data = set_of_one_file(folder / "small", numbered("u{}", np.arange(1600)))
    torch.set_num_threads(1)

    def time_an_epoch(source: str) -> None:
        epoch = epoch_of(data)
        start = time.perf_counter()
        for batch in epoch.batches(start=0, workers=0, pinned=False):
            batch.inputs.features(torch.device("cpu"))
        print_row(f"1,600 normalised windows from {source}, one core", time.perf_counter() - start, "")

    time_an_epoch("FLAC")
    print_row("extract, 1,600 clips", *run_process([*SASVKIT, "extract", data.path], folder))
    time_an_epoch("feats.ark")


def scoring(folder: Path) -> None:
    experiment = untrained_experiment(folder / "exp", random_backbone(folder / "backbone", layers=1))
    rows = np.arange(EVAL_UTTERANCES)
    data = set_of_one_file(folder / "eval", numbered("E_{:010}", rows))
    embeddings = StoredEmbeddings(
        ids=data.ids,
        vectors=np.random.default_rng(0).standard_normal((len(rows), 256), np.float32) / 16,
        scores=np.zeros(len(rows)),
        signatures=data.signatures(rows),
        precisions=np.zeros(len(rows), np.uint8),
    )
    branch = experiment.branch("asv")
    store = Extractor(experiment, [branch], ModelOptions()).store(branch, data)
    store.merge(embeddings, rows, data.ids)

    speakers = numbered("E_{:04}", np.arange(EVAL_SPEAKERS))
    three_files_each = [data.ids.slice(number * EVAL_SPEAKERS, EVAL_SPEAKERS) for number in range(3)]
    write_columns(data.path / "enroll", [speakers, *three_files_each])
    trials = np.arange(EVAL_TRIALS)
    write_columns(data.path / "trials", [speakers.take(trials % EVAL_SPEAKERS), data.ids.take(trials % len(rows))])
    cost = run_process([*SASVKIT, "score", "--branch", "asv", "eval"], folder)
    print_row("score, 835k trials over 500k embeddings", *cost)


def write_labelled_scores(path: Path, count: int, system: int = 0) -> None:
    """All systems have the same trials. Each but system 0 lists them in a random order."""
    labels = np.random.default_rng(0).integers(len(TRIAL_LABELS), size=count)
    rng = np.random.default_rng([1, system])
    rows = rng.permutation(count) if system else np.arange(count)
    scores = rng.normal(loc=2.0 * (labels[rows] == TARGET)).astype(np.float32)
    speakers, tests = numbered("E_{:04}", rows % EVAL_SPEAKERS), numbered("E_{:010}", rows)
    write_columns(path, [speakers, tests, pa.array(scores), strings(list(TRIAL_LABELS)).take(labels[rows])])


def evaluation(folder: Path, with_peer: bool) -> None:
    for millions in (1, 10):
        write_labelled_scores(folder / "scores", millions * 10**6)
        commands = {"evaluate --metric adcf": [*SASVKIT, "evaluate", "--metric", "adcf", "--scores", "scores"]}
        if with_peer and millions == 1:
            commands["the a-dcf package"] = [sys.executable, "-c", PEER, "scores"]
        costs = {name: [] for name in commands}
        for _ in range(3):
            for name, command in commands.items():
                costs[name].append(run_process(command, folder))
        for name in commands:
            print_row(f"{name}, {millions}M trials", *median_cost(costs[name]))
    print_row("--help", *median_cost([run_process([*SASVKIT, "--help"], folder) for _ in range(5)]))


def main() -> None:
    parts = {
        "training": training,
        "scoring": scoring,
        "pipeline": pipeline,
        "evaluation": evaluation,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--peer", action="store_true", help="also time the a-dcf package, which must be installed")
    options = parser.parse_args()
    parts["evaluation"] = partial(evaluation, with_peer=options.peer)
    print_heading("At scale", "Work", "Seconds", "Peak memory, GB")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
