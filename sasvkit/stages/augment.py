"""`augment`: a data directory of augmented copies. A copy's file is named after all that it is made from."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from sasvkit.audio.acoustics import EFFECTS
from sasvkit.audio.codecs import CONDITIONS, Codec, require_encoders, transcode
from sasvkit.audio.read import SAMPLE_RATE, audio_files, read_audio, read_file
from sasvkit.base.console import log, progress
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.parallel import WHOLE, Shard, prefetch
from sasvkit.base.storage import digest, locked, write_bytes, write_record
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.writing import utterance_lists, write_lists

KINDS = {
    "codec": ["C01", "C02", "C03", "C08", "C09", "C10", "C11"],
    "mp3": ["C05"],
    "aac": ["C06"],
    "acoustic": list(EFFECTS),
    **{name: [name] for name in (*EFFECTS, *CONDITIONS)},
}
CLIPS_A_BATCH = 32
INHERITED_LISTS = ("utt2spk", "utt2label", "utt2attack")


@dataclass
class Recipe:
    """`kind` is one or more of KINDS joined by `+`. `recordings` has real noises or room responses for an effect."""

    kind: str
    copies: int = 1
    seed: int = 0
    recordings: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := [name for name in self.kind.split("+") if name not in KINDS]:
            raise SasvkitError(f"unknown kind '{unknown[0]}'; use {', '.join(KINDS)}, or several joined by +.")
        self.conditions = [condition for name in self.kind.split("+") for condition in KINDS[name]]

    def use_recordings(self, effect: str, folder: Path | None) -> None:
        if folder is not None:
            self.recordings[effect] = [str(folder.resolve() / name) for name in audio_files(folder)]
            if not self.recordings[effect]:
                raise SasvkitError(f"{folder} holds no audio files; check the path.")


@dataclass(slots=True)
class _Copy:
    row: int
    id: str
    seed: int
    condition: str
    path: str

    @property
    def skip_marker(self) -> Path:
        return Path(f"{self.path}.unusable")

    @property
    def settled(self) -> bool:
        return Path(self.path).exists() or self.skip_marker.exists()


def _plan(data: DataDir, signatures: np.ndarray, recipe: Recipe, audio: Path) -> list[_Copy]:
    copies, settings = [], digest(recipe.conditions, recipe.recordings)
    for row, (name, signature) in enumerate(zip(data.ids.to_pylist(), signatures.tolist())):
        for number in range(1, recipe.copies + 1):
            seed = int(digest(recipe.seed, recipe.kind, name, number), 16)
            key = digest(seed, settings, signature)
            condition = recipe.conditions[seed % len(recipe.conditions)]
            copies.append(_Copy(row, f"{name}-{recipe.kind}{number}", seed, condition, f"{audio}/{key[:2]}/{key}.flac"))
    return copies


def _save(copy: _Copy, samples: np.ndarray) -> None:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples / max(np.abs(samples).max(), 1), SAMPLE_RATE, "PCM_16", format="FLAC")
    write_bytes(Path(copy.path), buffer.getvalue())


def _make(data: DataDir, recipe: Recipe, batch: Sequence[_Copy]) -> int:
    coded: list[tuple[_Copy, np.ndarray, Codec]] = []
    for copy in batch:
        rng = np.random.default_rng(copy.seed)
        try:
            samples = read_audio(data[copy.row], data.allow_pipes).samples
        except AudioError as error:
            log(f"Skipped: {error}")
            write_bytes(copy.skip_marker, b"")
            continue
        if qualities := CONDITIONS.get(copy.condition):
            coded.append((copy, samples, qualities[rng.integers(len(qualities))]))
        else:
            files = recipe.recordings.get(copy.condition)
            recording = read_file(files[rng.integers(len(files))]).samples if files else None
            _save(copy, EFFECTS[copy.condition](samples, rng, recording))
    for (copy, _, _), samples in zip(coded, transcode([entry[1] for entry in coded], [entry[2] for entry in coded])):
        _save(copy, samples)
    return len(batch)


def _write_directory(data: DataDir, copies: list[_Copy], output: Path) -> None:
    made = [copy for copy in copies if not copy.skip_marker.exists()]
    if not made:
        raise SasvkitError(f"no utterance of {data.path} is usable; see `sasvkit validate-data --decode {data.path}`.")
    rows = np.array([copy.row for copy in made])
    columns = {name: data.column(name).take(rows) for name in INHERITED_LISTS if data.has(name) or name == "utt2spk"}
    columns |= {
        "wav.scp": strings([copy.path for copy in made]),
        "utt2uniq": data.ids.take(rows),
        "utt2codec": strings([copy.condition if copy.condition in CONDITIONS else "-" for copy in made]),
        "utt2augment": strings([copy.condition for copy in made]),
    }
    write_lists(output, utterance_lists(data.path, strings([copy.id for copy in made]), columns))


def augment(data: DataDir, recipe: Recipe, output: Path, shard: Shard = WHOLE, threads: int = 1) -> bool:
    """Make this shard's missing copies. Return whether all are there, in which case the lists are written too."""
    if output.resolve() == data.path.resolve() or (
        (output / "wav.scp").exists() and not (output / "utt2uniq").exists()
    ):
        raise SasvkitError(f"{output} is a data directory of its own; give another --output.")
    if codecs := [codec for name in recipe.conditions for codec in CONDITIONS.get(name, [])]:
        require_encoders(codecs)
    everything = np.arange(len(data))
    data.check_pipes(everything)
    data.column("utt2spk")  # refuse a bad list before the hours of coding
    signatures, audio = data.signatures(everything), output.resolve() / "copies"
    copies = _plan(data, signatures, recipe, audio)
    with locked(output, shard.name):
        todo = [copy for copy in copies[shard.share] if not copy.settled]
        batches = (todo[start : start + CLIPS_A_BATCH] for start in range(0, len(todo), CLIPS_A_BATCH))
        with progress(str(output), len(todo)) as advance:
            for count in prefetch(lambda batch: _make(data, recipe, batch), batches, threads):
                advance(count)
    with locked(output, "finish"):
        if not all(copy.settled for copy in copies):
            return False
        _write_directory(data, copies, output)
        write_record(output / "augment.json", {"source": digest(signatures), "kind": recipe.kind, "seed": recipe.seed})
        current = {copy.path for copy in copies}
        for path in audio.glob("??/*"):
            if str(path).removesuffix(".unusable") not in current:
                path.unlink()
    return True
