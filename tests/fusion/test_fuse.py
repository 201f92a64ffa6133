from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from sasvkit.fusion.calibration import calibrate
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.rules import RULES, DevScores
from sasvkit.metrics.costs import DEFAULT_COSTS
from tests.support import lines, refusal, run, scores, write

LABELS = np.repeat([0, 1, 2], 500)
RNG = np.random.default_rng(0)
ASV, CM = RNG.normal(np.array([0.6, 0.1, 0.5])[LABELS], 0.1), RNG.normal(np.array([3, 3, -3])[LABELS], 2)
FUSIONS = {method: Fusion.fit(method, DevScores(ASV, CM, LABELS), DEFAULT_COSTS) for method in RULES}
FITTING = "--dev-asv dev.asv --dev-cm dev.cm --dev-key dev.key"


def files(name, asv=ASV, cm=CM):
    write(f"{name}.asv", *(f"s{n % 9} u{n} {score}" for n, score in enumerate(asv)))
    write(f"{name}.cm", *reversed([f"u{n} {score}" for n, score in enumerate(cm)]))
    write(f"{name}.key", *(f"s{n % 9} u{n} {['target', 'nontarget', 'spoof'][c]}" for n, c in enumerate(LABELS)))
    return f"--asv {name}.asv --cm {name}.cm"


def test_files_are_matched_by_id_and_averaged_first():
    run("fuse --output out", files("a"), files("b", ASV / 2, CM + 2))
    np.testing.assert_allclose(scores("out"), expit(0.75 * ASV) * expit(CM + 1), rtol=1e-12)


def test_cascade_keeps_the_asv_score_only_where_the_cm_passes():
    fused, passed = FUSIONS["cascade"].apply(ASV, CM), FUSIONS["cascade"].parameters["cm"] < CM
    assert (~passed[:1000]).mean() == pytest.approx(passed[1000:].mean(), abs=2e-3)
    assert (fused[passed] == ASV[passed]).all() and (fused[~passed] == -1).all()


@given(st.floats(-50, 50), st.floats(-1e3, 1e3), st.floats(0, 5), st.floats(0, 50))
def test_llr_never_falls_when_an_input_rises(asv, cm, asv_rise, cm_rise):
    fused = FUSIONS["llr"].apply(np.array([asv, asv + asv_rise, asv]), np.array([cm, cm, cm + cm_rise]))
    assert np.isfinite(fused).all() and (fused[1:] >= fused[0]).all()


@pytest.mark.parametrize("method", RULES)
@given(st.floats(-1, 1), st.floats(-20, 20))
def test_no_asv_score_beats_the_best_case(method, asv, cm):
    assert FUSIONS[method].apply(np.array([asv]), np.array([cm])) <= FUSIONS[method].best_case(np.array([cm])) + 1e-15


@pytest.mark.parametrize("method", RULES)
def test_the_strict_threshold_passes_a_hundredth_and_misses_no_more_than_it_must(method):
    fused, point = FUSIONS[method].apply(ASV, CM), FUSIONS[method].operating_points["strict"]
    rates = (fused[:, None] > np.append(fused, point.threshold)).reshape(3, 500, -1).mean(1)
    assert rates[1:, -1].max() <= 0.01 and rates[0, -1] == rates[0, rates[1:].max(0) <= 0.01].max()
    assert point.miss == pytest.approx(1 - rates[0, -1])


def test_calibration_finds_the_true_ratio_and_stays_finite_on_separated_classes():
    rng = np.random.default_rng(0)
    assert calibrate(rng.normal(3, 1, 90_000), rng.normal(1, 1, 30_000)) == pytest.approx((2, -4), abs=0.06)
    slope, offset = calibrate(np.array([5.0, 6, 7]), np.array([-5.0, -6]))
    assert 0 < slope < 1 and abs(offset) < 1


def test_only_dev_decides_what_is_fitted():
    files("dev")
    first = run("fuse --method llr --json --output out", FITTING, files("eval")).json
    expected = scores("out")[:10]
    assert run("fuse --method llr --json --output out", FITTING, files("eval", ASV[:10], CM[:10])).json == first
    assert (scores("out") == expected).all()


def test_what_a_rule_cannot_take_is_refused():
    assert "fitted on dev" in refusal("fuse --method llr --output out", files("eval"))
    assert "needs ASV cosines" in refusal("fuse --output out", files("eval", 9 * ASV))
    assert "--cm-scale" in refusal("fuse --output out", files("eval", cm=expit(CM)))
    assert "would replace the input" in refusal("fuse --output eval.asv", files("eval"))
    assert "no score for 1 of" in refusal("fuse --output out", files("eval", cm=CM[:-1]))
    assert "check the sign" in refusal("fuse --method llr --output out", FITTING, files("dev", cm=-CM))
    assert "outside 0.02 to 0.98" in refusal("fuse --method cm-gating --output out", FITTING, files("dev", cm=CM + 6))
    assert not Path("out").exists()
    assert set(run("fuse --compare --json", FITTING).json["refused"]) == {"cm-gating", "double-gating"}


def test_probabilities_give_the_scores_of_their_logits():
    run("fuse --method sum --cm-scale probability --output out", files("eval", cm=expit(CM)))
    np.testing.assert_allclose(scores("out"), ASV + CM, atol=1e-8)


def test_submissions():
    inputs = f"--asv {write('asv', 's u 0.5', 't u 0.25')} --cm {write('cm', 'u 2')} --method sum --output out"
    run("fuse --format asvspoof5", inputs)
    assert lines("out") == [
        "spk\tfilename\tcm-score\tasv-score\tsasv-score",
        "s\tu\t2\t0.5\t2.5",
        "t\tu\t2\t0.25\t2.25",
    ]
    run("fuse --format asvspoof5-track1", inputs)
    assert lines("out") == ["filename\tcm-score", "u\t2"]
    run("fuse --format wildspoof", inputs)
    assert lines("out") == ["s\tu\t2.5", "t\tu\t2.25"]


def test_the_experiments_stored_rule_applies_to_files(finished):
    run("fuse --method llr")
    run("fuse --exp exp --asv exp/asv/eval/scores --cm exp/cm/eval/scores --output out")
    assert lines("out") == lines("exp/fusion/eval/scores")
    assert "Dev chooses" in run("fuse --compare").out
