"""What each released format version stored still opens. The folders of tests/stored/ are never made again."""

import json
import shutil
from pathlib import Path

import pytest

from sasvkit.base.records import FORMAT_VERSION
from tests.support import ROOT, run


@pytest.fixture(autouse=True, params=range(1, FORMAT_VERSION + 1))
def _stored(request):
    shutil.copytree(ROOT / "tests" / "stored" / str(request.param), ".", dirs_exist_ok=True)


def test_branches_fusion_and_enrolments_give_the_same_decision():
    [found] = run("verify --json --exp system --backbone backbone --speaker ann b.flac").json["decisions"]
    del found["windows"]
    assert found == pytest.approx(json.loads(Path("decision.json").read_text()), abs=1e-3)


def test_a_checkpoint_resumes(prepared):
    assert "after step 45" in run("train-branch --branch asv --exp unfinished --config tiny.yaml").err
