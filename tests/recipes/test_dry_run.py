import re
import shutil
from pathlib import Path

import pytest

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import CommandCost
from sasvkit.stages.dry_run.forecast import STEPS, Command, lines_of
from sasvkit.stages.dry_run.summary import require_disk
from sasvkit.stages.dry_run.whole_run import Forecast
from tests.branches.models import onnx_speaker
from tests.corpora import trees
from tests.support import ROOT, run, shell
from tests.training.support import record

RUN = f"bash {ROOT}/egs/spoofceleb/run.sh --workdir work --nj 1"


def amounts(text):
    return {work: int(count) for work, count in re.findall(r"^ *\d  +(\S.*?)  +(\d+) \w+ ", text, re.M)}


def test_a_first_loops_extra_time_is_paid_once_and_only_steps_are_not_shared_out():
    loops = [("training", 10, 31.0), ("validating", 4, 2.0), ("training", 10, 1.0)]
    rank = CommandCost(arguments=["train-branch"], seconds=40, loops=loops, peak_bytes=1, peak_gpu_bytes=0)
    whole = {"training": ("train", 1000, STEPS), "validating": ("validate", 400, "utterances")}
    lines = lines_of(3, [Command([rank, rank])], lambda _, work: whole[work])
    assert [line.seconds for line in lines] == pytest.approx([6 + 30, 100, 100])


def test_folders_on_one_disk_must_fit_together():
    free = shutil.disk_usage(".").free
    require_disk(Forecast(disk={Path("a/b").absolute(): 0.6 * free}))
    with pytest.raises(SasvkitError, match="GB free"):
        require_disk(Forecast(disk={Path("a/b").absolute(): 0.6 * free, Path("c").absolute(): 0.6 * free}))


@pytest.mark.slow
def test_it_counts_the_work_that_the_whole_run_then_does_and_leaves_nothing(corpus, config):
    command = f"{RUN} --corpus {corpus} --config {config} --set training.augment.noise=0.5 --set training.vocoded=0.2"
    shown = shell(f"{command} --dry-run").out
    assert all(words in shown for words in ("Expected time: 0:0", "Peak memory", "Disk", "evaluate"))
    assert not list(Path("work").iterdir())
    shell(f"{command} --stop-stage 3")
    found = amounts(shown)
    assert found["fill the layer cache"] == len(list(Path("work/exp/cache").rglob("*.npy")))
    assert (found["train: noise copies"], found["train: vocoded copies"]) == (48, 32)
    for branch in ("asv", "cm"):
        steps = {epoch.phase: epoch.step for epoch in record("work/exp", branch).history}
        assert found[f"{branch}: train"] == steps["training"] - steps["warm-up"]
    assert found["embed with asv, cm"] == 36


@pytest.mark.slow
def test_it_takes_pretrained_models_sets_from_elsewhere_and_two_ranks(corpus, config):
    run("prepare-data spoofceleb", corpus)
    settings = (
        f"--set asv.pretrained.model={onnx_speaker('my.onnx')} --set 'corpora.more={{path: data/eval, weight: 2}}'"
    )
    shown = shell(f"{RUN} --corpus {corpus} --config {config} {settings} --ngpu 0 --nproc 2 --dry-run").out
    found = amounts(shown)
    assert found["cm: train"] == 4 * 6  # 48 + 2 x 18 examples an epoch, in batches of 2 x 8
    assert found["embed with asv"] == found["embed with cm"] == 36


@pytest.mark.slow
def test_it_takes_enrolment_lists_and_filterbanks(config):
    command = f"bash {ROOT}/egs/asvspoof5/run.sh --workdir work --corpus {trees.asvspoof5(Path('corpus'))}"
    assert {"filterbanks", "asv: train"} < set(amounts(shell(f"{command} --config {config} --features --dry-run").out))


@pytest.mark.slow
def test_it_stops_where_the_whole_run_would(corpus, config):
    command = f"{RUN} --config {config} --dry-run --corpus"
    assert "did you mean" in shell(f"{command} {corpus} --set training.epoch=1", code=2).err
    assert "needs a compiler" in shell(f"{command} {corpus} --set runtime.compile=true", code=2, CXX="none").err
    damaged = shutil.copytree(corpus, "corpus")
    next(Path(damaged).glob("flac/evaluation/a01/*/*")).unlink()
    assert "not exist" in shell(f"{command} {damaged}", code=2).err
    assert not list(Path("work").iterdir())
