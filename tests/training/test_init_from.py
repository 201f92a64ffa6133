import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from sasvkit.base.records import LossRecord
from sasvkit.training.inheriting import match_classes
from sasvkit.training.training_set import SpeakerClass
from tests.branches.models import onnx_speaker
from tests.support import ROOT, lines, refusal, run, shell, tiny_conformer, write
from tests.training.support import embeddings, file_contents, kill_after, record, weights

slow = pytest.mark.slow
SHORT = "--set training.epochs=1 --set training.batch_size=8 --set runtime.checkpoint_seconds=0"
STILL = "--set training.lr=1e-30"  # so that the stored weights are those that the run started with


def start_from(source, branch="asv", exp="new"):
    """With no config, so that all else comes from the source."""
    return f"train-branch --exp {exp} --branch {branch} --set training.init_from={source} {SHORT}"


def prototypes(folder):
    stored, arrays = LossRecord.read_with_arrays(Path(folder, "loss.safetensors"))
    return dict(zip([speaker for _, speaker, _ in stored.classes], arrays["speaker_loss.prototypes"]))


def assert_same_parameters(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        if "running_" not in name and "num_batches" not in name and name != "fusion.usage":
            np.testing.assert_allclose(found[name], expected[name], atol=1e-20, err_msg=name)


def assert_is_mean_embedding(prototype, speaker, embedded):
    mean = np.mean([vector for name, vector in embedded.items() if name.startswith(f"a00/{speaker}/")], axis=0)
    np.testing.assert_allclose(prototype / np.linalg.norm(prototype), mean / np.linalg.norm(mean), atol=1e-3)


def hear_first_windows(folder):
    path = Path(folder, "config.yaml")
    path.write_text(path.read_text().replace("scoring: whole", "scoring: first"))


def test_known_speakers_keep_their_prototypes_and_new_ones_get_their_mean_embedding(finished):
    before = file_contents("exp")
    # Speaker t0 gets a name that sorts last, so every other speaker's number changes.
    write("data/train/utt2spk", *(line.replace(" t0", " zed") for line in lines("data/train/utt2spk")))
    assert "7 from the source, and 1 from" in run(start_from("exp"), STILL).err
    assert file_contents("exp") == before
    assert_same_parameters(weights("new", "asv"), weights("exp", "asv"))
    old, new = prototypes("exp/asv"), prototypes("new/asv")
    np.testing.assert_equal({name: new[name] for name in old if name != "t0"}, dict(list(old.items())[1:]))
    hear_first_windows("exp/asv")
    assert_is_mean_embedding(new["zed"], "t0", embeddings(data="data/train"))
    assert {"t0", "zed"} < {line.split()[0] for line in lines("new/asv/train_speakers")}


def test_a_format_1_pack_serves_with_mean_embeddings(prepared):
    shutil.copytree(ROOT / "tests/stored/1", ".", dirs_exist_ok=True)
    run(start_from("system"), STILL, "--set model.backbone=backbone --set audio.keep_pauses=true")
    assert_same_parameters(weights("new", "asv"), weights("system", "asv"))
    assert len(prototypes("new/asv")) == 8


def test_classes_match_by_name_unless_that_is_ambiguous():
    stored = [SpeakerClass("a", "ann", 1), SpeakerClass("a", "bob", 1), SpeakerClass("b", "bob", 1)]
    wanted = [("b", "bob", 1), ("c", "ann", 1), ("c", "ann", 0.9), ("c", "bob", 1)]
    assert match_classes([SpeakerClass(*each) for each in wanted], stored) == {0: 2, 1: 0}


def test_what_cannot_be_continued_is_refused_and_nothing_is_written(finished, backbone):
    before = file_contents("exp/asv")
    assert "model.embedding is 16 there and 32 here" in refusal(start_from("exp"), "--set model.embedding=32")
    assert "model.layers is 3 there and 2 here" in refusal(start_from("exp"), "--set model.layers=2")
    assert "prompts.regular is 15" in refusal(start_from("exp"), "--set model.prompts.regular=2")
    assert "has the task cm, not asv" in refusal(start_from("exp/cm"))
    assert "is not a folder" in refusal(start_from("exp/nothing"))
    assert "no finished branch of task asv" in refusal(start_from("data"))
    assert "itself" in refusal(start_from("exp", exp="exp"), "--overwrite")
    assert not Path("new").exists() and file_contents("exp/asv") == before


@slow
def test_other_backbones_and_other_kinds_of_source_are_refused(finished, config):
    assert "another backbone" in refusal(start_from("exp"), f"--set model.backbone={tiny_conformer('other', seed=1)}")
    run("import-branch --exp theirs --branch asv --model", onnx_speaker("speaker.onnx"))
    assert "was imported" in refusal(start_from("theirs"))
    kill_after(1, start_from("exp"))
    assert "not finished" in refusal(start_from("new/asv", exp="newer"))
    for name in ("first", "second"):
        run("attach exp/asv --exp several --branch", name)
    assert "several branches" in refusal(start_from("several", exp="newer"))


@slow
def test_a_pack_holds_no_prototypes_or_paths_and_serves_all_the_same(finished):
    run("pack system")
    assert not list(Path("system").rglob("loss.*"))
    assert "0 from the source, and 8 from" in run(start_from("system"), STILL).err
    hear_first_windows("exp/asv")
    embedded = embeddings(data="data/train")
    for speaker, prototype in prototypes("new/asv").items():
        assert_is_mean_embedding(prototype, speaker, embedded)
    run("attach new/asv --exp shared")
    assert not any(str(Path("system").resolve()).encode() in data for data in file_contents("shared").values())


@slow
def test_the_large_margin_stage_starts_where_the_source_ended(finished, config):
    stage = "--task asv --set training.margin=0.5 --set audio.window=12000 --set training.lr=1e-4"
    run(start_from("exp", "asv-lm", "exp"), stage)
    run("train-branch --branch scratch --config", config, SHORT, stage, "--set training.warmup.epochs=0")
    assert record(branch="asv-lm").history[0].loss < 0.6 * record(branch="scratch").history[0].loss
    run("score --branch asv-lm data/eval")


@slow
@pytest.mark.parametrize("with_config", [False, True])
def test_a_run_resumes_without_its_source(finished, config, with_config):
    settings = "--set training.warmup.epochs=1 --set training.warmup.batch_size=8 --set training.unfreeze=1"
    settings += f" --config {config}" if with_config else ""
    run(start_from("exp", exp="whole"), settings)
    command = f"{start_from('exp')} {settings}"
    kill_after(2, command)
    shutil.rmtree("exp")
    shutil.rmtree("new/cache")
    kill_after(6, command)
    run("train-branch --exp new --branch asv")
    assert Path("new/asv/weights.safetensors").read_bytes() == Path("whole/asv/weights.safetensors").read_bytes()
    assert "already trained" in run(command).err
    assert "is not a folder" in refusal(command, "--overwrite")


@slow
def test_a_changed_source_is_another_run(finished, config):
    command = f"{start_from('exp', 'cm')} --config {config} --set training.warmup.epochs=0"
    run(command)
    run("train-branch --branch cm --overwrite --set training.seed=1", SHORT)
    assert "other weights from training.init_from" in refusal(command)
    assert "already trained" in run("train-branch --exp new --branch cm").err


@slow
def test_the_warm_up_hears_the_sources_prompts_and_leaves_them_alone(finished):
    whole_clips = "--set audio.window=16000"
    run(start_from("exp", "cm"), whole_clips, "--set training.epochs=0 --set training.warmup.epochs=1")
    np.testing.assert_equal(weights("new")["prompts.regular"], weights()["prompts.regular"])
    run("extract --exp new --branch cm data/dev")
    scores = {name: float(score) for name, score in np.loadtxt("new/cm/dev/utt2score", str)}
    bona_fide = [np.logaddexp(0, -score) for name, score in scores.items() if name.startswith("a00")]
    spoofs = [np.logaddexp(0, score) for name, score in scores.items() if not name.startswith("a00")]
    assert record("new").best.dev_loss == pytest.approx((np.mean(bona_fide) + np.mean(spoofs)) / 2, rel=5e-3)


@slow
def test_a_source_without_prompts_may_get_some_and_the_losses_may_change(prepared, config):
    run("train-branch --branch sasv --config", config, "--set training.epochs=0 --set training.warmup.epochs=1")
    run(start_from("exp", "sasv", "same"), "--set training.epochs=0 --set training.warmup.epochs=1")
    assert "prompts.regular" not in weights("same", "sasv")
    changes = "--set model.prompts.regular=2 --set training.spoof_loss=oc-softmax --set training.sub_centres=3"
    told = run(start_from("exp", "sasv"), changes).err
    assert "no prompts" in told and "classifier is for another loss" in told and "8 from its mean" in told
    centres = load_file("new/sasv/loss.safetensors")["speaker_loss.prototypes"].reshape(8, 3, -1)
    centres /= np.linalg.norm(centres, axis=2, keepdims=True)
    assert 0.9 < (centres[:, 0] * centres[:, 1]).sum(axis=1).min() < 0.9999

    run(start_from("new", "sasv", "newer"), STILL, "--set training.oc_softmax.scale=5")
    assert weights("newer", "sasv")["classifier.scale"] == 5
    np.testing.assert_equal(
        weights("newer", "sasv")["classifier.direction"], weights("new", "sasv")["classifier.direction"]
    )


@slow
def test_run_sh_starts_every_branch_from_a_pack(finished, corpus):
    run("pack system")
    write("short.yaml", "training: {epochs: 1, batch_size: 8}")
    command = f"bash {ROOT}/egs/demo/run.sh --workdir work --ngpu 0 --config short.yaml --set training.init_from=system"
    shutil.copytree("data", "work/data")
    assert shell(f"{command} --stage 3").err.count("Starting from") == 2
    shutil.rmtree("system")
    assert (
        shell(f"bash {ROOT}/egs/demo/run.sh --workdir work --stage 3 --stop-stage 3").err.count("already trained") == 2
    )
