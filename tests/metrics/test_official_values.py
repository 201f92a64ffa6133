"""Real scores of ASVspoof 2019 LA against what the official evaluation package gives on them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import SHARED, needs_shared, run, scores

pytestmark = needs_shared
SETS = ("dev", "eval")
RULES = ("sum", "normalized-sum", "product", "cm-gating", "asv-gating", "double-gating")


@pytest.fixture(scope="module")
def expected():
    return json.loads((SHARED / "la19-scores" / "expected.json").read_text())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("la19")
    for name in SETS:
        table = pd.read_csv(SHARED / "la19-scores" / f"{name}.tsv.gz", sep="\t", dtype=str)
        for kind, columns in {"asv": ["asv_score"], "cm": ["cm_score"], "key": ["attack", "label"]}.items():
            table[["spk", "utt", *columns]].to_csv(folder / f"{name}.{kind}", sep=" ", header=False, index=False)
    return folder


def fitting(files):
    return f"--dev-asv {files}/dev.asv --dev-cm {files}/dev.cm --dev-key {files}/dev.key"


def parts(files, name):
    return f"--asv {files}/{name}.asv --cm {files}/{name}.cm --key {files}/{name}.key"


def fused(files, name, method):
    return run(f"fuse --method {method} --output fused --json", fitting(files), parts(files, name)).json


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("system", ["asv", "cm", *RULES])
def test_sasv_metrics(files, expected, name, system):
    if system in RULES:
        fused(files, name, system)
    command = f"evaluate --json --metric adcf --key {files}/{name}.key --scores"
    path = Path("fused") if system in RULES else files / f"{name}.{system}"
    found = run(command, path).json
    found["min_adcf_asvspoof5"] = found["min_adcf"]
    found["min_adcf_adcf2024"] = run(command, path, "--cost-model adcf2024").json["min_adcf"]
    official = expected[name]["sasv"][system]
    assert {key: found[key] for key in official} == pytest.approx(official, abs=2e-4 if system == "cm" else 1e-6)


@pytest.mark.parametrize("name", SETS)
def test_countermeasure_tandem_and_attack_metrics(files, expected, name):
    fused(files, name, "product")
    found, official = (
        run("evaluate --json --scores fused --by attack --asv-rates asvspoof5", parts(files, name)).json,
        expected[name],
    )
    found["eer"] = found["cm_eer"]
    assert {key: found[key] for key in official["cm_per_utterance"]} == pytest.approx(
        official["cm_per_utterance"], abs=1e-6
    )
    assert found["min_tdcf"] == pytest.approx(official["tandem"]["min_tdcf"], abs=1e-6)
    assert found["teer"] == pytest.approx(official["tandem"]["teer"], abs=1e-3)
    cells = {cell["values"][0]: [cell["min_adcf"], cell["cm_eer"]] for cell in found["breakdowns"]["attack"]}
    assert cells == {
        attack: pytest.approx([row["product_min_adcf_asvspoof5"], row["cm_eer_per_utterance"]], abs=1e-6)
        for attack, row in official["per_attack"].items()
    }


def test_gating_thresholds(files, expected):
    assert fused(files, "dev", "double-gating")["parameters"] == pytest.approx(expected["gating_thresholds"], abs=1e-6)


def test_llr_beats_product_and_reports_its_actual_cost(files):
    fused(files, "eval", "llr")
    found = run(f"evaluate --json --metric adcf --scores fused --key {files}/eval.key").json
    assert found["min_adcf"] <= 0.033
    labels = pd.read_csv(files / "eval.key", sep=" ", header=None)[3].to_numpy()
    accepted = scores("fused") > np.log(0.595 / 0.9405)
    rates = [accepted[labels == label].mean() for label in ("target", "nontarget", "spoof")]
    assert found["act_adcf"] == pytest.approx((0.9405 * (1 - rates[0]) + 0.095 * rates[1] + 0.5 * rates[2]) / 0.595)


def test_compare_shows_every_rule_and_dev_chooses(files, expected):
    found = run("fuse --compare --json", fitting(files), parts(files, "eval")).json
    assert set(found["rules"]) == {*RULES, "cascade", "llr"}
    assert found["dev_choice"] == min(found["rules"], key=lambda rule: found["rules"][rule]["dev"]["min_adcf"])
    official = expected["eval"]["sasv"]["product"]["min_adcf_asvspoof5"]
    assert found["rules"]["product"]["eval"]["min_adcf"] == pytest.approx(official, abs=1e-6)
