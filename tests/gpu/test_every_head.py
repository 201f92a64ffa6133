"""Training and scoring on a GPU, against the CPU's scores. A machine without one uses tests/gpu/pretend.py."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from sasvkit.base.config import HEADS
from tests.support import ROOT, run, scores, shell, tiny_wav2vec2, write

pytestmark = pytest.mark.slow

NO_BACKBONE = "backbone: null, channels: 32"
# A name → the task, and the settings of the model and of its training.
CASES = {
    "mhfa": ("asv", "", "warmup: {epochs: 1, batch_size: 8}, sub_centres: 2"),
    "mhfa with attention": ("cm", "dsu: 0.5", "spoof_loss: oc-softmax"),
    "mhfa unfrozen": ("sasv", "", "unfreeze: 1, accumulation: 2"),
    "statistics": ("cm", "head: statistics, layer_fusion: concatenate", "compactness: 0.6"),
    "conformer-tcm": ("cm", "head: conformer-tcm, layer_fusion: last, tcm: {width: 16, blocks: 1}", ""),
    "aasist": ("cm", f"head: aasist, {NO_BACKBONE}", ""),
    "aasist on the Conformer": ("cm", "head: aasist", ""),
    "ecapa": ("asv", f"head: ecapa, {NO_BACKBONE}", ""),
    "ecapa on the Conformer": ("asv", "head: ecapa, channels: 32", ""),
    "ecapa on WavLM": ("asv", "head: ecapa, channels: 32, backbone: WavLM", ""),
    "mhfa on Wav2Vec2": ("cm", "backbone: Wav2Vec2", ""),
    "ska-tdnn": ("sasv", f"head: ska-tdnn, {NO_BACKBONE}", ""),
    "embedding-fusion": ("sasv", "head: embedding-fusion", ""),
}
TOLERANCES = {"fp32": 1e-3, "bf16": 0.05}
AASIST_TOLERANCES = TOLERANCES | {"bf16": 0.1}  # rounding can change which nodes it keeps


@pytest.fixture(scope="session")
def on_gpu(tmp_path_factory):
    variables = {"PYTHONPATH": str(ROOT), "CC": "none"}  # without a compiler, a real GPU still uses CUDA graphs
    if not torch.cuda.is_available():
        if not shutil.which("g++"):
            pytest.skip("a pretend GPU needs g++")
        home, library = Path(torch.__file__).parent, tmp_path_factory.mktemp("gpu") / "one_device.so"
        linking = f"-L{home}/lib -Wl,-rpath,{home}/lib -lc10 -ltorch_cpu"
        shell(f"g++ -std=c++20 -shared -fPIC -I{home}/include {ROOT}/tests/gpu/one_device.cpp {linking} -o {library}")
        variables["ONE_DEVICE"] = str(library)
    preloading = "LD_PRELOAD=${ONE_DEVICE:-}"
    return lambda *commands: shell(f"{preloading} python -m tests.gpu.commands {shlex.join(commands)}", **variables)


def test_every_head_has_a_case():
    assert {name.split()[0] for name in CASES} == set(HEADS)


@pytest.mark.parametrize("case", CASES)
def test_a_gpu_trains_the_head_and_scores_as_the_cpu_does(case, on_gpu, finished, config):
    task, model, training = CASES[case]
    if case.endswith(("WavLM", "Wav2Vec2")):
        tiny_wav2vec2(case.split()[-1], case.split()[-1])
    write(
        "case.yaml",
        f"base: {config}",
        "audio: {window: 4000, scoring: first}",
        "training: {epochs: 1, epoch_size: 8, batch_size: 4, dev_limit: 8, warmup: {epochs: 0}}",
        "runtime: {workers: 0}",
        f"{task}:",  # an empty section would replace the tiny config's
        f"  model: {{dropout: 0.1, {model}}}",
        f"  training: {{seed: 0, {training}}}",
    )
    tolerances = AASIST_TOLERANCES if case.startswith("aasist") else TOLERANCES
    commands = []
    for precision in tolerances:  # each branch is named after its precision
        train = f"train-branch --task {task} --config case.yaml --set runtime.precision={precision}"
        score = f"score --precision {precision} data/dev"
        commands += [f"{command} --branch {precision} --device cuda" for command in (train, score)]
    on_gpu(*commands)
    for precision, tolerance in tolerances.items():
        found = scores(f"exp/{precision}/dev/scores")
        shutil.rmtree(f"exp/{precision}/dev")
        run(f"score --branch {precision} --device cpu --precision fp32 data/dev")
        expected = scores(f"exp/{precision}/dev/scores")
        np.testing.assert_allclose(found, expected, atol=tolerance * max(np.abs(expected).max(), 1))
    assert max(json.loads(Path("waits.json").read_text())) <= 1  # a step waits for the GPU only to read its loss
