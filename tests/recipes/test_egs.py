"""run.sh from stage 1 to 6 on a tree in each corpus's layout."""

import shutil
from pathlib import Path

import pytest

from tests.branches.models import onnx_speaker, spoof_detector
from tests.corpora import trees
from tests.support import ROOT, has_all_encoders, lines, run, save, shell, voice, write
from tests.training.support import record

QUICK = "--set training.epochs=1 --set training.warmup.epochs=4"


@pytest.fixture(autouse=True)
def _checkout():
    for name in ("recipes", "tools", "egs"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("data", "exp", "corpus", ".recipe.json"))


def results(recipe):
    return Path(f"egs/{recipe}/exp/report/RESULTS.md").read_text()


@pytest.mark.slow
def test_spoofceleb_resumes_at_a_bare_stage_and_voxceleb2_adds_a_branch(corpus, config):
    shell(f"bash egs/spoofceleb/run.sh --corpus {corpus} --config {config} {QUICK} --stop-stage 2")
    assert not Path("egs/spoofceleb/exp/asv").exists()
    assert "min a-DCF" in shell("bash egs/spoofceleb/run.sh --stage 3").out
    exp = Path("egs/spoofceleb/exp")
    assert len(lines(exp / "fusion/eval/submission-wildspoof.tsv")) == 39
    before = lines(exp / "cm/eval/scores")
    shell(f"bash egs/voxceleb2/run.sh --corpus {trees.voxceleb(Path('vox'))} --config {config} {QUICK}")
    assert run("info --json --exp", exp).json["fusion"]["branches"] == ["asv", "asv_vox2", "cm"]
    assert lines(exp / "cm/eval/scores") == before and "asv_vox2" in results("spoofceleb")


@pytest.mark.slow
def test_pretrained_models_are_imported_in_place_of_training(corpus, config):
    speaker = f"--corpus {corpus} --set asv.pretrained.model={onnx_speaker('my.onnx')}"
    gated = f"bash egs/spoofceleb/run.sh {speaker} --config soft-gating.yaml --set system.fusion=product"
    gated += f" --set cm.pretrained.model={spoof_detector()}:score"
    assert "--allow-code" in shell(gated, code=2).err
    assert "min a-DCF" in shell(f"{gated} --allow-code").out
    write("tiny-hybrid.yaml", f"base: {config}", "asv: {pretrained: {model: my.onnx}}", "system: {fusion: llr}")
    shell(f"bash egs/spoofceleb/run.sh --config tiny-hybrid.yaml --exp hybrid {QUICK}")
    Path("my.onnx").unlink()
    assert "fusion (product)" in shell("bash egs/spoofceleb/run.sh").out
    found = run("info --json --exp hybrid").json
    assert [branch["state"] for branch in found["branches"].values()] == ["pretrained", "finished"]
    assert found["fusion"]["method"] == "llr"


@pytest.mark.slow
def test_asvspoof5_with_codecs_on_two_ranks(config):
    if not has_all_encoders():
        pytest.skip("this ffmpeg lacks some encoders")
    corpus, options = trees.asvspoof5(Path("my corpus")), "--set training.augment.codec=0.35 --ngpu 0 --nproc 2 --nj 2"
    shell(f"bash egs/asvspoof5/run.sh --corpus '{corpus}' --config {config} {QUICK} {options}")
    assert "eval by attack" in results("asvspoof5") and "| C01 |" in results("asvspoof5")
    submission = lines("egs/asvspoof5/exp/fusion/eval/submission-asvspoof5.tsv")
    assert submission[0] == "spk\tfilename\tcm-score\tasv-score\tsasv-score" and len(submission) == 43


@pytest.mark.slow
def test_asvspoof2019_with_a_kaldi_launcher_as_norm_and_llr(config):
    launcher = write(
        "launcher",
        "#!/usr/bin/env bash",
        'mkdir -p "${2%/*}"; count=${1#*:} log=$2; shift 2',
        'for job in $(seq "$count"); do "${@//JOB/$job}" 2>"${log/JOB/$job}" || exit 1; done',
    ).resolve()
    launcher.chmod(0o755)
    options = f"{QUICK} --set system.fusion=llr --set system.as_norm=4 --nj 2"
    command = f"bash egs/asvspoof2019/run.sh --corpus {trees.asvspoof2019(Path('la'))} --config {config} {options}"
    shell(command, SASVKIT_KALDI_CMD=str(launcher))
    assert "fusion (llr) eval by attack" in results("asvspoof2019")
    Path("egs/asvspoof2019/data/dev/.feats.json").unlink()
    said = shell(f"! {command}", SASVKIT_KALDI_CMD=str(launcher)).err
    assert "was not written by sasvkit" in said and "a job failed" in said


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("", "--corpus"),
        ("--corpus nowhere", "check the path"),
        ("--corpus tools", "metadata/train.csv"),
        ("--stage 3", "run stage 1 first"),
        ("--stage 5 --stop-stage 2", "nothing would run"),
        ("--corpos x", "--corpos"),
        ("--corpus tools --config missing.yaml", "does not exist"),
        ("--corpus tools --ngpu 64", "--ngpu 0 --config recipes/hybrid.yaml"),
        ("--exp a --exp b", "--exp is given twice"),
        ("--corpus tools --set system.fusion=prodcut", "unknown method"),
    ],
)
def test_a_new_users_mistakes_say_what_to_do(options, advice):
    outcome = shell(f"bash egs/spoofceleb/run.sh {options}", code=None)
    assert outcome.code and advice in outcome.err and "Traceback" not in outcome.err


@pytest.mark.slow
def test_stages_out_of_order_and_no_network(corpus):
    shell(f"bash egs/spoofceleb/run.sh --corpus {corpus} --stop-stage 1")
    for stage in (4, 5, 6):
        assert "stage 3" in shell(f"! bash egs/spoofceleb/run.sh --stage {stage}").err
    said = shell("! bash egs/spoofceleb/run.sh --stage 3", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path.cwd())).err
    assert "hf download facebook/w2v-bert-2.0" in said and "Traceback" not in said


@pytest.mark.slow
def test_further_corpora_feed_the_cm_and_are_remembered(corpus, config):
    for take in range(4):
        save(f"my fakes/{take}.flac", voice(take, 99, spoofed=True))
        save(f"other/flac/u{take}.flac", voice(take, 98, spoofed=take > 1))
    write("other/dev.txt", "s u0 - - bonafide", "s u1 - - bonafide", "s u2 - A01 spoof", "s u3 - A01 spoof")
    corpora = "--set 'corpora.tts={path: my fakes, label: spoof, weight: 2}'"
    corpora += " --set 'corpora.other={path: other/dev.txt, use: dev}' --set cm.training.augment.noise=0.5"
    shell(f"bash egs/spoofceleb/run.sh --corpus {corpus} --config {config} {QUICK} {corpora} --stop-stage 1")
    assert "min a-DCF" in shell("cd egs && bash spoofceleb/run.sh").out
    exp = "egs/spoofceleb/exp"
    assert [(part.name, part.weight) for part in record(exp).data.parts] == [("train", 1), ("tts", 2)]
    assert list(record(exp).data.dev) == ["dev", "other"]
    assert record(exp, "asv").data.name == "train"
    assert not Path(exp, "cm/tts").exists()
    run("pack --exp", exp, "packed")
    assert "tts: 4 utterances (4 spoofed), weight 2" in Path("packed/README.md").read_text()
    assert "my fakes" not in Path("packed/cm/config.yaml").read_text()


@pytest.mark.slow
def test_slurm_jobs_get_cores_and_every_model_runs_in_one(corpus, config):
    srun = write(
        "bin/srun",
        "#!/usr/bin/env bash",
        f'echo "$*" >>{Path("jobs").resolve()}',
        "until [[ $1 == bash || $1 == sasvkit ]]; do shift; done",
        'SLURM_NNODES=1 SLURM_NODEID=0 SLURM_JOB_ID=$$ "$@"',
    )
    srun.chmod(0o755)
    command = f"bash egs/spoofceleb/run.sh --corpus {corpus} --config {config} {QUICK} --ngpu 0 --features true"
    shell(f"PATH={srun.parent.resolve()}:$PATH {command}", SASVKIT_BACKEND="slurm", SASVKIT_CPUS_PER_GPU="3")
    names = [job.split()[1].removeprefix("sasvkit-") for job in lines("jobs")]
    assert names == ["features", "train-asv", "train-cm", "extract", "score"]
    assert all("--cpus-per-task 3 " in job for job in lines("jobs"))
