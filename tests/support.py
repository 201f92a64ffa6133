"""Tiny backbones, generated corpora, and ways to run the CLI."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sasvkit.audio.codecs import CONDITIONS, require_encoders
from sasvkit.base.errors import SasvkitError
from sasvkit.cli import main

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("SASVKIT_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the measuring data is not here")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
RATE = 16_000


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def attempt(*arguments):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([word for part in arguments for word in (part.split() if isinstance(part, str) else [str(part)])])
        except SystemExit as exit:
            code = exit.code
    return Outcome(code, out.getvalue(), err.getvalue())


def run(*arguments):
    """Run the CLI in this process. Strings are split into words; paths are not."""
    outcome = attempt(*arguments)
    assert outcome.code == 0, outcome.err
    return outcome


def refusal(*arguments):
    """The error line of a command that must be refused."""
    outcome = attempt(*arguments)
    assert outcome.code == 2, outcome
    assert "Traceback" not in outcome.err, outcome.err
    assert outcome.err.splitlines()[-1].startswith("sasvkit: error: "), outcome.err
    return outcome.err.splitlines()[-1]


def shell(command, cwd=None, code=0, **variables):
    done = subprocess.run(
        ["bash", "-ec", command],
        cwd=cwd,
        env=os.environ | ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        timeout=1500,
    )
    assert code is None or done.returncode == code, done.stdout + done.stderr
    return Outcome(done.returncode, done.stdout, done.stderr)


def write(path, *lines):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def lines(path):
    return Path(path).read_text(encoding="utf-8").splitlines()


def scores(path):
    return np.array([float(line.split()[-1]) for line in lines(path)])


def tiny_conformer(folder, seed=0, layers=3):
    import torch
    from transformers import Wav2Vec2BertConfig, Wav2Vec2BertModel

    torch.manual_seed(seed)
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "output_hidden_size": 32}
    model = Wav2Vec2BertModel(Wav2Vec2BertConfig(num_hidden_layers=layers, initializer_range=0.1, **shape))
    with torch.no_grad():  # so that a swapped norm or bias shows
        for weight in model.parameters():
            weight += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return Path(folder)


def tiny_wav2vec2(folder, kind="Wav2Vec2", stable=True):
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(
        hidden_size=32,
        intermediate_size=48,
        num_attention_heads=4,
        num_hidden_layers=2,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
        do_stable_layer_norm=stable,
        feat_extract_norm="layer" if stable else "group",
    )
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    return Path(folder)


def voice(speaker, take, spoofed=False, samples=9000):
    """A speaker is the set of bands that swell while the others fade, which per-bin normalisation keeps."""
    rng, time = np.random.default_rng([speaker, take, spoofed]), np.arange(samples) / RATE
    hertz = np.arange(100, 8000, 100)
    bands = 1127 * np.log1p(hertz / 700) // 240  # twelve of them; a spoof swells in the top four too
    own = np.isin(bands, [speaker % 8, (speaker + 1) % 8, (speaker + 3) % 8]) | (spoofed & (bands >= 8))
    swell = 2 * ((1 + np.sin(2 * np.pi * 6 * time + rng.uniform(0, 6))) / 2) ** 4 - 1
    periods = np.sin(2 * np.pi * hertz * time[:160, None] + hertz**2 / 7)
    parts = (np.resize(periods @ chosen, samples) * 3 ** (sign * swell) for chosen, sign in [(own, 1), (~own, -1)])
    return (0.005 * sum(parts) + 0.001 * rng.standard_normal(samples)).astype(np.float32)


def save(path, samples, rate=RATE, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return Path(path)


def spoofceleb_tree(root):
    for split, speakers in {"train": range(8), "development": (1, 4, 7), "evaluation": (0, 3, 6)}.items():
        rows, offset = [], len(split) * 10
        for speaker in speakers:
            for take, attack in enumerate(["a00"] * 4 + ["a01", "a02"]):
                name = f"{attack}/{split[0]}{speaker}/clip-{take % 4}.flac"
                save(root / "flac" / split / name, voice(speaker, offset + take, attack != "a00", 8000 + 1500 * take))
                rows.append((name, f"{split[0]}{speaker}", attack))
        write(root / "metadata" / f"{split}.csv", "file,speaker,attack", *map(",".join, rows))
        trials = [
            f"{enrol},{test},{'spoof' if attack != 'a00' else 'target' if claimed == speaker else 'nontarget'}"
            for enrol, claimed, _ in rows[::6]
            for test, speaker, attack in rows
            if test != enrol and (attack == "a00" or claimed == speaker)
        ]
        if split != "train":
            write(root / "protocol" / f"sasv_{split}_evaluation_protocol.csv", *trials)
    return root


def tiny_config(path, backbone):
    return write(
        path,
        f"model: {{backbone: '{backbone}', compression: 16, embedding: 16, refiner_width: 8, pooling_heads: 2}}",
        "audio: {window: 8000, keep_pauses: true}",  # these voices are no speech to a detector
        "training: {epochs: 4, batch_size: 8, lr: 3e-3, scale: 10, warmup: {epochs: 10, batch_size: 8, lr: 1e-2}}",
    )


def real_clips(attack, split="development"):
    """MiniSASV's clips of one attack, as samples. a00 is genuine speech."""
    paths = sorted((SHARED / "minisasv/flac" / split / attack).rglob("*.flac"))
    return [soundfile.read(path, dtype="float32")[0] for path in paths]


def noise(seconds, level=1e-3, slope=0.5, seed=0):
    """White noise with a slope of 0, pink with 0.5 and brown with 1."""
    count = round(seconds * RATE)
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(count))
    samples = np.fft.irfft(spectrum / np.fft.rfftfreq(count, 1 / RATE).clip(min=20) ** slope, count)
    return (samples * level / samples.std()).astype(np.float32)


def has_encoders(*conditions):
    """Many builds of ffmpeg lack some encoders; Debian's plain one has none for AMR."""
    try:
        require_encoders(codec for condition in conditions for codec in CONDITIONS[condition])
    except SasvkitError:
        return False
    return True


def has_all_encoders():
    return has_encoders(*CONDITIONS)
