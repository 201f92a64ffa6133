"""The measuring tools still run, on tiny inputs. Their timings are not checked."""

import re
import sys
from itertools import product

import pytest

from tests.support import ROOT, needs_ffmpeg, run, save, shell, voice
from tools import ablations, robustness, tune_heads

pytestmark = pytest.mark.slow


def table_rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]


def test_the_benchmark_runs_and_its_peer_computes_the_same(backbone):
    rows = table_rows(
        shell(f"python -m tools.bench --backbone {backbone} --repeats 1 --large 0", PYTHONPATH=str(ROOT)).out
    )
    [differences] = [row[1:] for row in rows if row[0] == "fp32"]
    assert max(map(float, differences)) < 1e-4
    assert {("60 s", "int8"), ("cm", "with checkpointing"), ("8 x 4 s", "stock")} <= {tuple(row[:2]) for row in rows}
    assert ["augment --kind vocoded", "4 clips of 4 s"] in [row[:2] for row in rows]


def test_the_benchmark_times_every_job_in_both_precisions(finished):
    for speaker, take, spoofed in product(range(4), range(3), (False, True)):
        samples = voice(2 * speaker, take, spoofed, samples=48_000)
        save(f"voices/s{speaker}/{'spoof/' * spoofed}{take}.wav", samples)
    command = "python -m tools.bench --parts jobs --system exp --voices voices --repeats 1"
    rows = {row[0]: row[1:] for row in table_rows(shell(command, PYTHONPATH=str(ROOT)).out)}
    assert all(float(cell) > 0 for job in ("calibrate", "identify among 100,000", "verify, 60 s") for cell in rows[job])


def test_the_drift_tool_finds_verify_in_agreement_with_the_list(finished):
    rows = table_rows(shell("python -m tools.bench.drift --trials 2", PYTHONPATH=str(ROOT)).out)
    first_cells = {row[0]: row[1] for row in rows}
    assert [first_cells[f"2 {name}"] for name in ("target", "nontarget", "spoof")] == ["2"] * 3
    assert 0 < float(first_cells["bf16"]) < 0.05


def test_tuning_leaves_each_attack_out(prepared, backbone, monkeypatch, capsys):
    run("augment data/train --kind acoustic")
    monkeypatch.setattr(
        tune_heads, "HEAD_ONLY", ["audio.window=8000", "training.epochs=0", f"model.backbone={backbone}"]
    )
    skipped = ["asv-augmented", "asv-augmented-40-epochs", "cm-plain", "cm-attention"]
    monkeypatch.setattr(sys, "argv", ["tune_heads.py", "--layers", "2", "--skip", *skipped])
    tune_heads.main()
    printed = capsys.readouterr().out
    assert re.findall(r"^(.*?):", printed, re.M) == [
        "ASV plain",
        "CM augmented without a01",
        "CM augmented without a02",
    ]
    assert printed.count("llr of as-norm") == 2


def test_the_ablation_table_has_a_cm_eer_only_where_there_is_a_cm(prepared, config, monkeypatch, capsys):
    tiny = {
        "ecapa": ablations.Branch("asv", str(config), []),
        "aasist": ablations.Branch("cm", str(config), []),
        "mlp": ablations.BRANCHES["mlp"],
    }
    monkeypatch.setattr(ablations, "BRANCHES", tiny)
    monkeypatch.setattr(sys, "argv", ["ablations.py", "--rows", "ecapa-aasist", "embedding-fusion"])
    ablations.main()
    _, pair, fused, heading, difference = table_rows(capsys.readouterr().out)
    assert " to " in pair[1] and " to " in pair[3]
    assert " to " in fused[1] and fused[3] == "-"
    assert heading[0] == "System minus ecapa-aasist" and difference[3] == "-"
    later, first, observed = (float(row[1].split()[0]) for row in (fused, pair, difference))
    assert observed == pytest.approx(later - first, abs=2e-3)

    monkeypatch.setattr(sys, "argv", [*sys.argv, "--seeds", "0", "1"])
    ablations.main()
    _, pair, fused, _, difference = table_rows(capsys.readouterr().out)
    assert " ± " in pair[3] and " ± " in fused[1] and " to " in difference[1]
    assert "ecapa-seed1" in (ablations.EXPERIMENT / "mlp-seed1/config.yaml").read_text()


@needs_ffmpeg
def test_the_robustness_table_counts_every_condition(finished):
    rows = table_rows(shell("python -m tools.robustness --clips 2", PYTHONPATH=str(ROOT)).out)
    counts = {row[0]: row[1:] for row in rows[2:]}
    assert len(counts) == len(robustness.CONDITIONS) + len(robustness.CALLS)
    assert counts["Targets as they are"][0] == "6" and int(counts["Targets as they are"][1]) >= 4


def test_a_linear_cm_is_tried_on_each_group_that_is_left_out(prepared, config):
    linear = "--set model.head=statistics --set model.layer_fusion=concatenate --set training.epochs=0"
    run("train-branch --branch cm --config", config, linear)
    options = "--without a01 --gate 0.1 --genuine data/dev --changes 'model.layers=2 training.spoof_loss=oc-softmax'"
    _, _, own, changed = table_rows(shell(f"python -m tools.leave_out {options}", PYTHONPATH=str(ROOT)).out)
    assert own[:2] == ["none", "a01"] and float(own[2].rstrip("%")) < 20
    assert own[3] == changed[3] == "92%"  # 11 of dev's 12
