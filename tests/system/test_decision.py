import numpy as np
import pytest

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.fitting import fit_fusion
from sasvkit.fusion.rules import RULES
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.system.cm_scores import CmScores
from sasvkit.system.decision import Judge
from tests.made_scores import made_set
from tests.support import ROOT

DEV = made_set("dev")


def heard(*windows):
    return CmScores(min(windows), np.array(windows))


def refuses(judge, recordings):
    try:
        for windows in recordings:
            judge.check_enrolment("a.wav", heard(*windows), len(recordings))
    except SasvkitError:
        return True
    return False


@pytest.mark.parametrize("method", RULES)
def test_at_strict_neither_score_makes_up_for_the_other(method):
    judge = Judge(fit_fusion(method, DEV.inputs(), DEFAULT_COSTS), "strict")
    for asv in np.linspace(-1, 1, 21).tolist():
        for cm in [-40.0, *np.linspace(-4, 4, 9).tolist(), 40.0]:
            decision = judge.decide("test", asv, heard(cm))
            is_gated, is_speaker = cm <= judge.point.cm_gate, asv > judge.point.asv_threshold
            assert decision.reason == ("spoofed" if is_gated else "same speaker" if is_speaker else "another speaker")
            assert decision.accepted == (is_speaker and not is_gated) == (decision.score > decision.threshold)
            assert judge.cm_decides_alone(heard(cm)) == is_gated


@pytest.mark.parametrize(("recordings", "windows"), [(1, 1), (5, 1), (1, 20), (3, 10)])
def test_even_a_weak_cm_refuses_few_genuine_enrolments(recordings, windows):
    judge = Judge(fit_fusion("product", DEV.inputs(), DEFAULT_COSTS), "strict")
    noise = np.random.default_rng(0).normal(0, 2, (1000, recordings, windows))
    assert np.mean([refuses(judge, enrolment) for enrolment in 3 + noise]) < 0.04
    assert np.mean([refuses(judge, enrolment) for enrolment in -3 + noise]) > 0.8


def test_a_fusion_of_the_first_release_decides_by_its_fused_score():
    judge = Judge(Fusion.read(ROOT / "tests/stored/1/system/fusion/fusion.json"), "strict")
    for asv, cm in np.random.default_rng(0).uniform([-1, -8], [1, 8], (200, 2)):
        [fused] = judge.fusion.apply(np.array([asv]), np.array([cm]))
        assert judge.decide("test", asv, heard(cm)).accepted == (fused > judge.threshold)
    assert refuses(judge, [[-30.0]]) and not refuses(judge, [[30.0]])
