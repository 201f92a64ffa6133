"""Every YAML in recipes/, shrunk, through training, scoring, fusion and evaluation."""

from pathlib import Path

import pytest

from sasvkit.base.config_file import load_config
from sasvkit.experiment.folder import Experiment
from tests.branches.models import onnx_speaker
from tests.support import ROOT, has_all_encoders, lines, run, tiny_wav2vec2, write

pytestmark = pytest.mark.slow


SAME_BRANCHES = ["ecapa-aasist.yaml", "embedding-fusion.yaml"]  # trained once for both
# The soft-gating recipes train nothing; tests/stages/test_plan.py and test_egs.py cover them.
OTHERS = sorted(
    {path.name for path in ROOT.glob("recipes/*.yaml") if "soft-gating" not in path.name} - {*SAME_BRANCHES}
)
EPOCH_SIZES = {"aasist": 24, "ecapa": 192, "embedding-fusion": 400, "statistics": 192}


def shrunk(recipe, task, backbone):
    model = load_config(task, Path(recipe)).model
    if source := model.backbone:
        kind = "WavLM" if "wavlm" in source else "Wav2Vec2"
        source = backbone if "w2v-bert" in source else tiny_wav2vec2(kind, kind)
    # A random waveform encoder hears mostly the phase, so its windows hold whole clips and never shift.
    window = 16_000 if source and source != backbone else 4000
    return write(
        "tiny.yaml",
        f"base: {recipe}",
        f"{task}:",
        f"  model: {{backbone: {source or 'null'}, layers: null, channels: 32, embedding: 32, compression: 16}}",
        f"  audio: {{window: {window}, keep_pauses: true}}",
        "  training: {epochs: 8, batch_size: 8, lr: 3e-3, scale: 10, warmup: {epochs: 0},",
        f"    epoch_size: {EPOCH_SIZES.get(model.head, 48)}}}",
    )


@pytest.mark.parametrize("recipes", [SAME_BRANCHES, *([name] for name in OTHERS)], ids=lambda names: names[0])
def test_the_system_runs_every_stage_and_fits_a_small_set(recipes, prepared, backbone):
    for recipe in recipes:
        config = load_config("asv", Path(recipe))
        for kind in config.training.augment | load_config("cm", Path(recipe)).training.augment:
            if kind == "codec" and not has_all_encoders():
                pytest.skip("this ffmpeg lacks some encoders")
            run("augment data/train --kind", kind)
        if load_config("cm", Path(recipe)).training.vocoded:
            run("augment data/train --kind vocoded")
        for task in config.system.branches:
            if load_config(task, Path(recipe)).pretrained.model:
                run("import-branch --branch", task, "--model", onnx_speaker("speaker.onnx"))
                continue
            run("train-branch --branch", task, "--config", shrunk(recipe, task, backbone))
            losses = [entry.loss for entry in Experiment(Path("exp")).branch(task).summary.history]
            has_floor = load_config(task, Path(recipe)).training.compactness > 0  # the penalty forbids a close fit
            assert min(losses[-3:]) < (0.75 if has_floor else 0.6) * losses[0], (task, losses)
        run("score data/dev data/eval")
        run("fuse", "--branch sasv" if task == "sasv" else f"--method {config.system.fusion}")
        fused = run("evaluate --json --bootstrap 0").json["results"][1]
        assert fused["system"].startswith("fusion") and fused["sasv_eer"] < 0.35


def test_the_full_24_layers_train_and_score(prepared):
    for name in ("train", "dev"):
        kept = [line for line in lines(f"data/{name}/wav.scp") if line.split()[0][5] in "14"]
        write(f"data/{name}/wav.scp", *(line for line in kept if line.split()[0].endswith(("-0.flac", "-1.flac"))))
    Path("data/dev/trials").unlink()
    steps = "--set training.epochs=1 --set training.epoch_size=4 --set training.batch_size=2 --set training.dev_limit=4"
    for branch in ("asv", "cm"):
        run("train-branch --branch", branch, steps)
    run("score", write("trials.txt", "a00/d1/clip-0.flac a00/d1/clip-1.flac"))
    found = run("info --json").json["branches"]
    assert [(it["layers"], it["parameters"]["prompts"], it["scores"]) for it in found.values()] == [
        (24, 565_248, {"trials": "current"})
    ] * 2
