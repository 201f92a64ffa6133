from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import sasvkit
from tests.support import RATE, SHARED, lines, needs_shared, refusal, run, write

WEIGHTS = SHARED / "aasist/AASIST.pth"


def expected_scores():
    """Each clip, with the authors' bona fide logit less their spoof logit."""
    rows = [line.split() for line in lines(SHARED / "aasist/expected.tsv")[1:]]
    return {
        next(SHARED.glob(f"la19-clips/**/{name}.*")): float(bonafide) - float(spoof) for name, spoof, bonafide in rows
    }


@needs_shared
@pytest.mark.parametrize("count", [4, pytest.param(20, marks=pytest.mark.slow)])
def test_the_first_window_gives_the_authors_logits(count):
    run("import-branch --branch cm --set audio.scoring=first --model", WEIGHTS)
    clips, expected = zip(*list(expected_scores().items())[:count])
    np.testing.assert_allclose(sasvkit.load().detect(clips), expected, atol=1e-3)


@needs_shared
@pytest.mark.slow
def test_a_spoof_after_the_first_window_is_heard():
    run("import-branch --branch aasist --model", WEIGHTS)
    (genuine, genuine_score), (spoof, spoof_score) = list(expected_scores().items())[:2]
    joined = np.concatenate([np.resize(soundfile.read(clip)[0], 64_600) for clip in (genuine, spoof)])
    assert genuine_score > 0 > spoof_score
    assert sasvkit.load().detect(joined, RATE) == pytest.approx(spoof_score, abs=1e-3)
    assert "use task cm" in refusal("import-branch --branch asv --model", WEIGHTS)


class RunsCode:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_other_checkpoints_are_refused_and_no_pickled_code_runs():
    torch.save({"weight": torch.zeros(3)}, "other.pth")
    torch.save([torch.zeros(3)], "list.pth")
    torch.save({"pos_S": RunsCode()}, "code.pth")
    write("page.pth", "<!DOCTYPE html>")
    write("empty.pth")
    for name in ("other", "list", "code", "page", "empty"):
        assert "is not AASIST.pth" in refusal(f"import-branch --branch cm --model {name}.pth")
    assert not Path("ran").exists()
    assert "github.com/clovaai/aasist" in refusal("import-branch --branch cm --model AASIST.pth")
