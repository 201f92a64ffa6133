"""`augment`: a data directory of augmented copies.

A copy's file is named by a digest of all that it is made from, so a file that exists is current and a run can resume.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import soundfile

from sasvkit.audio.acoustics import EFFECTS as ACOUSTICS
from sasvkit.audio.codecs import CONDITIONS, Codec, require_encoders, transcode
from sasvkit.audio.read import SAMPLE_RATE, audio_files, read_audio
from sasvkit.audio.transmission import TRANSMISSIONS
from sasvkit.audio.vocoding import VOCODERS
from sasvkit.base.config import VOCODED
from sasvkit.base.console import log, progress
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.meter import timed
from sasvkit.base.parallel import WHOLE, Shard, prefetch
from sasvkit.base.records import AugmentRecord
from sasvkit.base.storage import digest, locked, write_bytes
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.datadir import DataDir, Utterance
from sasvkit.kaldi.writing import utterance_lists, write_lists

EFFECTS = ACOUSTICS | TRANSMISSIONS | VOCODERS
# A kind → its conditions, of which each copy gets one. A condition is a codec, an acoustic effect or a vocoder.
KINDS = {
    "codec": ["C01", "C02", "C03", "C08", "C09", "C10", "C11"],
    "mp3": ["C05"],
    "aac": ["C06"],
    "acoustic": list(ACOUSTICS),
    "transmission": list(TRANSMISSIONS),
    VOCODED: list(VOCODERS),
    **{name: [name] for name in (*ACOUSTICS, *TRANSMISSIONS, *CONDITIONS)},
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
        self.conditions: list[str] = []
        for name in self.kind.split("+"):
            if name not in KINDS:
                raise SasvkitError(f"unknown kind '{name}'; use {', '.join(KINDS)}, or several joined by +.")
            if name == VOCODED != self.kind:
                raise SasvkitError(f"{VOCODED} copies are spoofs, and others keep their label; do not join them.")
            self.conditions += KINDS[name]

    @property
    def codecs(self) -> list[Codec]:
        return [codec for condition in self.conditions for codec in CONDITIONS.get(condition, [])]

    def use_recordings(self, effect: str, folder: Path | None) -> None:
        if folder is not None:
            self.recordings[effect] = [str(folder.resolve() / name) for name in audio_files(folder)]
            if not self.recordings[effect]:
                raise SasvkitError(f"{folder} holds no audio files; check the path.")


@dataclass(slots=True)
class _Copy:
    """One copy of the original utterance in `row`."""

    row: int
    id: str
    seed: int
    condition: str
    path: str

    @property
    def skip_marker(self) -> Path:
        """The file that stands in for the copy if the original is unusable."""
        return Path(f"{self.path}.unusable")

    @property
    def is_done(self) -> bool:
        return Path(self.path).exists() or self.skip_marker.exists()


def _plan(data: DataDir, signatures: np.ndarray, recipe: Recipe, folder: Path) -> list[_Copy]:
    settings = digest(recipe.conditions, recipe.recordings)
    copies = []
    is_copied = ~data.spoofed if recipe.kind == VOCODED else np.ones(len(data), bool)
    if not is_copied.any():
        raise SasvkitError(f"{data.path} has no bona fide speech to vocode; give another set.")
    for row, name, signature in compress(zip(range(len(data)), data.ids.to_pylist(), signatures.tolist()), is_copied):
        for number in range(1, recipe.copies + 1):
            seed = int(digest(recipe.seed, recipe.kind, name, number), 16)
            key = digest(seed, settings, signature)
            condition = recipe.conditions[seed % len(recipe.conditions)]
            path = f"{folder}/{key[:2]}/{key}.flac"
            copies.append(_Copy(row, f"{name}-{recipe.kind}{number}", seed, condition, path))
    return copies


def _save(copy: _Copy, samples: np.ndarray) -> None:
    unclipped = samples / max(np.abs(samples).max(), 1)
    buffer = io.BytesIO()
    soundfile.write(buffer, unclipped, SAMPLE_RATE, "PCM_16", format="FLAC")
    write_bytes(Path(copy.path), buffer.getvalue())


def _noise_or_room(path: str) -> np.ndarray:
    """Its channels are mixed whatever they carry, because nobody is to be recognised in it."""
    return read_audio(Utterance(path, path), mix_any_channels=True).samples


def _make(data: DataDir, recipe: Recipe, batch: Sequence[_Copy]) -> int:
    """Write a batch of copies and return their number. Those for codecs go through ffmpeg together, at the end."""
    to_code, clips, codecs = [], [], []
    for copy in batch:
        rng = np.random.default_rng(copy.seed)
        try:
            samples = read_audio(data[copy.row], data.allow_pipes).samples
        except AudioError as error:
            log(f"Skipped: {error}")
            write_bytes(copy.skip_marker, b"")
            continue
        if copy.condition in CONDITIONS:
            qualities = CONDITIONS[copy.condition]
            to_code.append(copy)
            clips.append(samples)
            codecs.append(qualities[rng.integers(len(qualities))])
        else:
            files = recipe.recordings.get(copy.condition)
            recording = _noise_or_room(files[rng.integers(len(files))]) if files else None
            _save(copy, EFFECTS[copy.condition](samples, rng, recording))
    for copy, samples in zip(to_code, transcode(clips, codecs)):
        _save(copy, samples)
    return len(batch)


def _write_lists(data: DataDir, copies: list[_Copy], output: Path) -> None:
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
    if made[0].condition in VOCODERS:
        columns |= {"utt2label": strings(["spoof"] * len(made)), "utt2attack": columns["utt2augment"]}
    write_lists(output, utterance_lists(data.path, strings([copy.id for copy in made]), columns))


def _delete_other_files(folder: Path, copies: list[_Copy]) -> None:
    """Delete the copies that earlier runs made from other audio or with other settings."""
    current = {copy.path for copy in copies}
    for path in folder.glob("??/*"):
        if str(path).removesuffix(".unusable") not in current:
            path.unlink()


def augment(data: DataDir, recipe: Recipe, output: Path, shard: Shard = WHOLE, threads: int = 1) -> bool:
    """Make this shard's missing copies. Return whether all are there, in which case the lists are written too."""
    holds_originals = (output / "wav.scp").exists() and not (output / "utt2uniq").exists()
    if holds_originals or output.resolve() == data.path.resolve():
        raise SasvkitError(f"{output} is a data directory of its own; give another --output.")
    if recipe.codecs:
        require_encoders(recipe.codecs)
    all_rows = np.arange(len(data))
    data.check_pipes(all_rows)
    data.column("utt2spk")  # refuse a bad list before the hours of coding
    folder = output.resolve() / "copies"
    signatures = data.signatures(all_rows)
    copies = _plan(data, signatures, recipe, folder)
    with locked(output, shard.name):
        missing = [copy for copy in copies[shard.share] if not copy.is_done]
        batches = (missing[start : start + CLIPS_A_BATCH] for start in range(0, len(missing), CLIPS_A_BATCH))
        with progress(str(output), len(missing)) as advance, timed("copying", len(missing)):
            for count in prefetch(partial(_make, data, recipe), batches, threads):
                advance(count)
    with locked(output, "finish"):
        if not all(copy.is_done for copy in copies):
            return False
        _write_lists(data, copies, output)
        record = AugmentRecord(source=digest(signatures), kind=recipe.kind, seed=recipe.seed)
        record.write(output / "augment.json")
        _delete_other_files(folder, copies)
    return True
