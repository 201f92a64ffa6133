"""The operating point `strict`: a speaker threshold against non-targets, and a CM gate against spoofs.

Each is held against its own score. In a fused score, a CM that scores higher than on dev would help impostors.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.base.records import OperatingPoint, Promise
from sasvkit.fusion.confidence import Impostors
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.gate import gate_rejecting, genuine_dips, highest_gate, tail_spread
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.rules import rule_named
from sasvkit.fusion.speakers import trial_speakers
from sasvkit.fusion.thresholds import STRICT, accepts, error_rates
from sasvkit.kaldi.columns import encode

MARGINS = (1.0, 2.5)  # the least and the most standard errors that are added to an estimated threshold
AFFORDABLE_MISSES = 0.05  # the margin grows past the least only while it misses no more of dev's targets


def _cautious_estimate(impostors: Impostors, targets: np.ndarray, rate: float) -> float:
    least, most = (impostors.estimated_threshold(rate, margin) for margin in MARGINS)
    affordable, median = np.nextafter(np.quantile(targets, [AFFORDABLE_MISSES, 0.5], method="lower"), -np.inf)
    # A tail that was fitted to a handful of trials can end above every target.
    ceiling = max(impostors.highest, median)
    return float(min(np.clip(affordable, least, most), ceiling))


def _speaker_threshold(nontargets: Impostors, targets: np.ndarray, rate: float) -> float:
    """The threshold that dev vouches for, or else a cautious estimate. `targets` (T,) are the targets' scores."""
    threshold = nontargets.vouched_threshold(rate)
    if threshold is None:
        threshold = _cautious_estimate(nontargets, targets, rate)
    return _into_the_gap(threshold, nontargets.highest, targets)


def _threshold_within_dev(impostors: Impostors, rate: float) -> float:
    """The same for scores whose tail is far from normal, as spoofs' and fused ones are: it stops at the highest."""
    threshold = impostors.vouched_threshold(rate)
    if threshold is None:
        threshold = min(impostors.estimated_threshold(rate, MARGINS[0]), impostors.highest)
    return threshold


def _into_the_gap(threshold: float, highest_impostor: float, targets: np.ndarray) -> float:
    """Where the classes do not overlap, a threshold goes at least to the middle between them."""
    lowest_target = float(targets.min())
    if lowest_target <= highest_impostor:
        return threshold
    return max(threshold, highest_impostor / 2 + lowest_target / 2)


def _upper_spread(scores: np.ndarray) -> float:
    """The deviation of a normal curve that is as wide as the scores' upper tail, where that is widest."""
    shares = (0.7, 0.95, 0.995)
    deviations = [NormalDist().inv_cdf(share) for share in shares]
    return float((np.diff(np.quantile(scores, shares)) / np.diff(deviations)).max())


def _promise(impostors: Impostors, threshold: float, rate: float) -> Promise:
    promise = Promise(wanted=rate, bound=impostors.bound(threshold, rate), speakers=impostors.speakers)
    if promise.bound > rate:
        promise.speakers_needed, promise.trials_needed = impostors.data_needed(rate)
    return promise


class StrictFit:
    """Fits the point for a fusion whose rule is already fitted, at the fusion's `rates`."""

    def __init__(self, fusion: Fusion, dev: Inputs) -> None:
        self.fusion, self.dev, self.rates = fusion, dev, fusion.rates
        self.asv, self.cm = fusion.joined(dev)
        self.fused = fusion.apply(self.asv, self.cm)
        self.is_target, self.is_nontarget, self.is_spoof = (dev.labels == label for label in (TARGET, NONTARGET, SPOOF))
        self.claimed, self.voices = trial_speakers(dev.trials, dev.utt2spk_files)
        self.utterances, _ = encode(dev.trials.test)

    def _nontargets(self, scores: np.ndarray) -> Impostors:
        rows = self.is_nontarget
        return Impostors(scores[rows], self.claimed[rows], voices=self.voices[rows])

    def _spoofs(self, scores: np.ndarray) -> Impostors:
        rows = self.is_spoof
        return Impostors(scores[rows], self.claimed[rows], utterances=self.utterances[rows])

    def _against_spoofs_too(self, threshold: float, spoofs: Impostors) -> float:
        """A threshold for the fused score, raised as far as the spoofs need."""
        threshold = max(threshold, _threshold_within_dev(spoofs, self.rates.spoof))
        return _into_the_gap(threshold, spoofs.highest, self.fused[self.is_target])

    def _of_one_score(self) -> dict[str, Any]:
        """The point's fields for a system without a CM."""
        nontargets = self._nontargets(self.fused)
        threshold = _speaker_threshold(nontargets, self.fused[self.is_target], self.rates.nontarget)
        spoof_promise = None
        if self.fusion.checks_spoofs:  # or else a threshold that kept out good imitations would keep out the speaker
            spoofs = self._spoofs(self.fused)
            threshold = self._against_spoofs_too(threshold, spoofs)
            spoof_promise = _promise(spoofs, threshold, self.rates.spoof)
        return {
            "threshold": threshold,
            "nontarget_promise": _promise(nontargets, threshold, self.rates.nontarget),
            "spoof_promise": spoof_promise,
        }

    def _fused_threshold(self) -> float:
        nontargets = self._nontargets(self.fused)
        threshold = _threshold_within_dev(nontargets, self.rates.nontarget)
        threshold = _into_the_gap(threshold, nontargets.highest, self.fused[self.is_target])
        return self._against_spoofs_too(threshold, self._spoofs(self.fused))

    def _of_two_scores(self, genuine: np.ndarray, genuine_gate: float) -> dict[str, Any]:
        """The point's fields for a system with a CM, which gave the scores `genuine` (U,) to genuine utterances."""
        nontargets = self._nontargets(self.asv)
        asv_threshold = _speaker_threshold(nontargets, self.asv[self.is_target], self.rates.nontarget)

        # A spoof that fails the speaker threshold needs nothing of the gate, so it counts as the lowest. That distorts
        # a fitted tail, but the gate need never be higher than if all spoofs passed the speaker threshold.
        spoofs = self._spoofs(np.where(self.asv > asv_threshold, self.cm, self.cm.min()))
        spoofs_need = min(_threshold_within_dev(own, self.rates.spoof) for own in (spoofs, self._spoofs(self.cm)))
        rule_cutoff = rule_named(self.fusion.method).cm_cutoff(self.fusion.parameters)
        gate = max(genuine_gate, spoofs_need, rule_cutoff)
        return {
            "threshold": self._fused_threshold(),
            "asv_threshold": asv_threshold,
            "cm_gate": gate,
            "genuine_rejected": float(np.mean(genuine <= gate)),
            "nontarget_promise": _promise(nontargets, asv_threshold, self.rates.nontarget),
            "spoof_promise": _promise(spoofs, gate, self.rates.spoof),
        }

    def add_to_fusion(self) -> None:
        """Store the point, and what enrolment, identification and long recordings need to know of the scores."""
        fusion = self.fusion
        fusion.nontarget_spread = _upper_spread(self.asv[self.is_nontarget])
        if fusion.has_cm:
            rows = self.dev.utterance_rows
            genuine_rows = rows[~self.is_spoof[rows]]
            genuine = self.cm[genuine_rows]
            fusion.cm_spread = tail_spread(genuine)
            fusion.cm_dips = genuine_dips(genuine, self.voices[genuine_rows], self.rates.genuine)
            wanted_gate = gate_rejecting(genuine, self.rates.genuine)
            fusion.genuine_gate = min(wanted_gate, highest_gate(genuine, self.cm[self.is_spoof]))
            fields = self._of_two_scores(genuine, fusion.genuine_gate)
        else:
            fields = self._of_one_score()
        unmeasured = OperatingPoint(miss=0, nontarget=0, spoof=None, **fields)
        accepted = accepts(unmeasured, self.fused, self.asv, self.cm)
        point = unmeasured.model_copy(update=error_rates(accepted, self.dev.labels))
        fusion.operating_points = {STRICT: point, **fusion.operating_points}
