"""`strict` on ASVspoof 2019 LA: fitted on a few speakers' ECAPA-TDNN and AASIST scores, and tried on the others'.

With `pytest -s`, this prints the figures of docs/thresholds.md.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sasvkit.base.records import WantedRates
from sasvkit.fusion.fitting import fit_fusion
from sasvkit.fusion.inputs import Inputs
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.trials import Trials
from sasvkit.metrics.costs import DEFAULT_COSTS
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
TRIALS_PER_SPEAKER = {"target": 24, "nontarget": 120, "spoof": 36}


def read(name):
    table = pd.read_csv(SHARED / "la19-scores" / f"{name}.tsv.gz", sep="\t")
    return table.assign(code=table.label.map({"target": 0, "nontarget": 1, "spoof": 2}))


def strict(table, **rates):
    trials = Trials(Path("dev"), strings(table.spk.tolist()), strings(table.utt.tolist()), table.code.to_numpy(), {})
    dev = Inputs(trials, {"asv": table.asv_score.to_numpy()}, {"cm": table.cm_score.to_numpy()})
    return fit_fusion("product", dev, DEFAULT_COSTS, rates=WantedRates(**rates)).operating_points["strict"]


def accepted_shares(table, asv_threshold, gate):
    """Of targets, non-targets and spoofs."""
    return ((table.asv_score > asv_threshold) & (table.cm_score > gate)).groupby(table.code).mean().to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("speakers", [12, 32])
def test_the_promise_holds_on_held_out_speakers(speakers):
    table, rng, fits = read("eval"), np.random.default_rng(0), []
    everyone = sorted(set(table.spk[table.code == 0]))
    for _ in range(100):
        is_dev = table.spk.isin(rng.choice(everyone, speakers, replace=False))
        pool, others = table[is_dev], table[~is_dev]
        sizes = TRIALS_PER_SPEAKER.items()
        dev = pd.concat(pool[pool.label == label].sample(size * speakers, random_state=rng) for label, size in sizes)
        point = strict(dev)
        targets, nontargets, _ = accepted_shares(others, point.asv_threshold, point.cm_gate)
        at_devs_own_rate = accepted_shares(others, dev.asv_score[dev.code == 1].quantile(0.99), -np.inf)[1]
        bound = point.nontarget_promise.bound
        fits.append([at_devs_own_rate > 0.01, nontargets > 0.01, bound, nontargets > bound, targets])
    naive_fails, fails, bound, bound_fails, targets = np.mean(fits, axis=0)
    print(f"\n{speakers=} {naive_fails=:.0%} {fails=:.0%} {bound=:.1%} {bound_fails=:.0%} {targets=:.1%}")
    assert naive_fails > 0.3 and fails <= 0.1 and bound_fails <= 0.05 and targets > 0.85


def test_the_gate_keeps_out_attacks_that_dev_lacks():
    dev, unseen, spoofs_accepted = read("dev"), read("eval"), []
    for share in (0.001, 0.01, 0.03, 0.05):
        point = strict(dev, genuine=share)
        targets, _, spoofs = accepted_shares(unseen, point.asv_threshold, point.cm_gate)
        print(f"\n{share=} {targets=:.1%} {spoofs=:.2%}")
        spoofs_accepted.append(spoofs)
    assert spoofs_accepted[2] < 0.01 < spoofs_accepted[0]
