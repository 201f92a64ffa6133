"""The data path at the size of the real corpora, on generated lists. Prints Markdown tables."""

import argparse
import re
import sys
import tempfile
import time
from multiprocessing import active_children
from pathlib import Path

import numpy as np
import pyarrow as pa
import soundfile
import torch

from sasvkit.audio.windows import Windowing
from sasvkit.base.config_file import load_config
from sasvkit.base.parallel import WHOLE
from sasvkit.experiment.embedding_store import Embeddings, EmbeddingStore
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.text import write_columns
from sasvkit.training.batches import AudioExamples, Epoch
from sasvkit.training.training_set import TrainingSet
from tools.bench.measure import SASVKIT, heading, in_turn, process, show
from tools.bench.subject import clips, random_backbone, untrained_experiment

RNG = np.random.default_rng(0)
LABELS = strings(["target", "nontarget", "spoof"])
# The package needs an alias that NumPy has dropped.
PEER = "import numpy, sys; numpy.float = float; from a_dcf import a_dcf; a_dcf.calculate_a_dcf(sys.argv[1])"


def named(pattern: str, numbers: np.ndarray) -> pa.Array:
    return strings([pattern.format(number) for number in numbers.tolist()])


def set_of_one_file(folder: Path, ids: pa.Array) -> DataDir:
    """Every utterance has the same four seconds of audio."""
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "clip.flac", clips(1, 64_600)[0], 16_000)
    write_columns(folder / "wav.scp", [ids, strings([str(folder / "clip.flac")]).take(np.zeros(len(ids), int))])
    write_columns(folder / "utt2spk", [ids, named("id{}", np.arange(len(ids)) % 1160)])
    return DataDir.read(folder)


def epoch_of(data: DataDir) -> Epoch:
    return Epoch(AudioExamples(TrainingSet(data, load_config("asv")), Windowing(64_600)), None, 16, WHOLE, [0])


def training(folder: Path) -> None:
    rows = [(f"a{n % 11:02}", f"id1{n // 11 % 1160:04}", f"YYsxcZ5saac-{n:08}-006") for n in range(2_500_000)]
    (folder / "corpus/metadata").mkdir(parents=True)
    text = "".join(f"{attack}/{speaker}/{name}.flac,{speaker},{attack}\n" for attack, speaker, name in rows)
    (folder / "corpus/metadata/train.csv").write_text("file,speaker,attack\n" + text)
    del rows, text
    show("prepare-data, 2.5M rows", *process([*SASVKIT, "prepare-data", "spoofceleb", "corpus"], folder))
    epoch = epoch_of(set_of_one_file(folder / "loader", DataDir.read(folder / "data/train").ids))
    for number, _ in zip(range(1501), batches := epoch.batches(0, 2, False)):
        if number in (100, 1500):
            memory = (Path(f"/proc/{worker.pid}/smaps_rollup").read_text() for worker in active_children())
            private = max(int(re.findall(r"Private_Dirty:\s+(\d+)", text)[0]) for text in memory)
            show(f"a loader worker's own memory after {number} batches", "", private / 1e6)
    del batches


def pipeline(folder: Path) -> None:
    data = set_of_one_file(folder / "small", named("u{}", np.arange(1600)))
    torch.set_num_threads(1)
    for source in ("FLAC", "feats.ark"):
        if source == "feats.ark":
            show("extract, 1,600 clips", *process([*SASVKIT, "extract", data.path], folder))
        epoch, start = epoch_of(data), time.perf_counter()
        for _, batch in epoch.batches(0, 0, False):
            batch.inputs.features(torch.device("cpu"))
        show(f"1,600 normalised windows from {source}, one core", time.perf_counter() - start, "")


def scoring(folder: Path) -> None:
    experiment = untrained_experiment(folder / "exp", random_backbone(folder / "backbone", 1))
    data, branch = set_of_one_file(folder / "eval", named("E_{:010}", np.arange(500_000))), experiment.branch("asv")
    rows, vectors = np.arange(len(data)), RNG.standard_normal((len(data), 256), np.float32) / 16
    stored = Embeddings(data.ids, vectors, np.zeros(len(data)), data.signatures(rows), np.zeros(len(data), np.uint8))
    store = EmbeddingStore(branch.folder / experiment.name_for(data.path), branch.digest)
    store.settle(stored, rows, data.ids)
    speakers, trials = named("E_{:04}", np.arange(367)), np.arange(835_000)
    write_columns(data.path / "enroll", [speakers, *(data.ids[n * 367 :][:367] for n in range(3))])
    write_columns(data.path / "trials", [speakers.take(trials % 367), data.ids.take(trials % len(data))])
    show("score, 835k trials over 500k embeddings", *process([*SASVKIT, "score", "--branch", "asv", "eval"], folder))


def evaluation(folder: Path, peer: bool) -> None:
    for millions in (1, 10):
        rows = np.arange(millions * 10**6)
        labels = RNG.integers(3, size=len(rows))
        scores = pa.array(RNG.normal(2.0 * (labels == 0)).astype(np.float32))
        write_columns(
            folder / "scores", [named("E_{:04}", rows % 367), named("E_{:010}", rows), scores, LABELS.take(labels)]
        )
        commands = {"evaluate --metric adcf": [*SASVKIT, "evaluate", "--metric", "adcf", "--scores", "scores"]}
        commands |= {"the a-dcf package": [sys.executable, "-c", PEER, "scores"]} if peer and millions == 1 else {}
        runs = [[process(command, folder) for command in commands.values()] for _ in range(3)]
        for name, medians in zip(commands, np.median(runs, axis=0).tolist()):
            show(f"{name}, {millions}M trials", *medians)
    show("--help", in_turn({"": lambda: process([*SASVKIT, "--help"], folder)}, 5)[""], "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"training": training, "scoring": scoring, "pipeline": pipeline}
    parser.add_argument("--parts", nargs="+", choices=[*parts, "evaluation"], default=[*parts, "evaluation"])
    parser.add_argument("--peer", action="store_true", help="also time the a-dcf package, which must be installed")
    options = parser.parse_args()
    parts["evaluation"] = lambda folder: evaluation(folder, options.peer)
    heading("At scale", "Work", "Seconds", "Peak memory, GB")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
