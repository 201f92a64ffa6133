"""Every published layout is read without help, and is in the manual."""

from pathlib import Path

import pytest

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.kaldi.layouts import KEY_LAYOUTS, SCORE_LAYOUTS, TRIAL_LAYOUTS
from sasvkit.kaldi.scores import read_scores
from sasvkit.kaldi.trials import read_key
from tests.support import ROOT, SHARED, needs_shared, write

# In each example, the speaker s is tested with the utterance u and then with v.
TRIAL_KEYS = {
    "Kaldi": ("s u target", "s v nontarget"),
    "SpoofCeleb": ("s,u,target", "s,v,nontarget"),
    "VoxCeleb": ("1 s u", "0 s v"),
    "CN-Celeb": ("s u 1", "s v 0"),
    "2019 ASV": ("s u bonafide target", "s v bonafide nontarget"),
    "2021 ASV": ("s u alaw ita_tx bonafide target notrim eval", "s v gsm loc_tx bonafide nontarget notrim eval"),
    "5 protocol": ("s u F bonafide target", "s v F bonafide nontarget"),
    "5 key": ("spk\tfilename\tcm-label\tasv-label", "s\tu\tbonafide\ttarget", "s\tv\tbonafide\tnontarget"),
}
UTTERANCE_KEYS = {
    "utt2label": ("u bonafide", "v spoof"),
    "5 key": ("filename\tcm-label", "u\tbonafide", "v\tspoof"),
    "2019 LA": ("s u - - bonafide", "s v - A07 spoof"),
    "2019 PA": ("s u aaa - bonafide", "s v aaa BB spoof"),
    "2021 LA": ("s u alaw ita_tx bonafide bonafide notrim eval", "s v gsm loc_tx A07 spoof notrim progress"),
    "2021 DF": ("s u mp3 vcc - bonafide notrim eval bonafide - - - -", "s v ogg vcc A14 spoof notrim eval x - - - -"),
    "2021 PA": ("s u R1 M1 D1 - - - - bonafide notrim eval", "s v R3 M3 d4 r1 m1 s4 c4 spoof notrim eval"),
    "5 protocol": ("s u F - 0 - - bonafide bonafide -", "s v M C05 2 w AC1 A26 spoof -"),
    "5 of 2024": ("s u M - bonafide bonafide", "s v M - A16 spoof"),
    "In-the-Wild": ("file,speaker,label", "u,Ann Lee,bona-fide", "v,Ann Lee,spoof"),
}
# The two lines, whose scores are 0.5 and -2; the ids of the first; the labels.
SCORES = {
    "Kaldi": (("s u 0.5", "s v -2"), ["s", "u"], None),
    "numeric ids": (("1001 17 0.5", "1001 18 -2"), ["1001", "17"], None),
    "trials with scores": (("s u target 0.5", "s v spoof -2"), ["s", "u"], [TARGET, SPOOF]),
    "compute-eer": (("0.5 target", "-2 nontarget"), None, [TARGET, NONTARGET]),
    "a-dcf": (("s u 0.5 target", "s v -2 spoof"), ["s", "u"], [TARGET, SPOOF]),
    "VoxCeleb": (("0.5 s u", "-2 s v"), ["s", "u"], None),
    "VoxCeleb's trials": (("1 s u 0.5", "0 s v -2"), ["s", "u"], [TARGET, NONTARGET]),
    "2019 ASV": (("bonafide target 0.5", "A07 spoof -2"), None, [TARGET, SPOOF]),
    "2019 CM": (("u - bonafide 0.5", "v A07 spoof -2"), ["u"], [TARGET, SPOOF]),
    "2021": (("u 0.5", "v -2"), ["u"], None),
    "SASV 2022": (("s u bonafide target 0.5", "s v A07 spoof -2"), ["s", "u"], [TARGET, SPOOF]),
    "5 track 2": (("s u 7.5 0.25 0.5", "s v 6.5 0.75 -2"), ["s", "u"], None),
    "5 track 2 without parts": (("s u - - 0.5", "s v - - -2"), ["s", "u"], None),
}


@pytest.mark.parametrize("source", TRIAL_KEYS)
def test_keys_of_trials(source):
    key = read_key(write("key", *TRIAL_KEYS[source]))
    assert [column.to_pylist() for column in key.keys] == [["s", "s"], ["u", "v"]]
    assert key.labels.tolist() == [TARGET, NONTARGET]


@pytest.mark.parametrize("source", UTTERANCE_KEYS)
def test_keys_of_utterances(source):
    key = read_key(write("key", *UTTERANCE_KEYS[source]))
    assert [column.to_pylist() for column in key.keys] == [["u", "v"]]
    assert key.labels.tolist() == [TARGET, SPOOF]


@pytest.mark.parametrize("source", SCORES)
def test_score_files(source):
    entries, first_ids, labels = SCORES[source]
    scores = read_scores(write("scores", *entries))
    trials = scores.trials
    assert scores.column().tolist() == [0.5, -2]
    assert ([column[0].as_py() for column in trials.keys] if trials.has_ids else None) == first_ids
    assert (None if trials.labels is None else trials.labels.tolist()) == labels


def test_conditions_are_read_from_their_columns():
    key = read_key(write("key", *UTTERANCE_KEYS["2021 LA"]))
    last_row = {name: column[1].as_py() for name, column in key.conditions.items()}
    expected = {"codec": "gsm", "transmission": "loc_tx", "attack": "A07", "trim": "notrim", "subset": "progress"}
    assert last_row == expected


@pytest.mark.parametrize(("last_label", "id_columns"), [("bonafide", 1), ("target", 2)])
def test_one_line_among_thousands_of_spoofs_decides_the_layout(last_label, id_columns):
    entries = [f"u{number} A07 spoof -0.5" for number in range(3000)]
    entries.insert(1777, f"v - {last_label} 0.5")
    trials = read_scores(write("scores", *entries)).trials
    assert len(trials.keys) == id_columns
    assert trials.labels.tolist() == [SPOOF] * 1777 + [TARGET] + [SPOOF] * 1223


@needs_shared
def test_the_real_2019_protocols_give_the_published_counts():
    folder = SHARED / "protocols" / "asvspoof2019"
    cm_labels = read_key(folder / "ASVspoof2019.LA.cm.eval.trl.txt.gz").labels.tolist()
    asv_labels = read_key(folder / "ASVspoof2019.LA.asv.eval.gi.trl.txt.gz").labels.tolist()
    assert [cm_labels.count(label) for label in (TARGET, SPOOF)] == [7355, 63_882]
    assert [asv_labels.count(label) for label in (TARGET, NONTARGET, SPOOF)] == [5370, 33_327, 63_882]


def test_the_manual_has_every_layout():
    manual = Path(ROOT / "docs" / "formats.md").read_text(encoding="utf-8")
    layouts = [*TRIAL_LAYOUTS.values(), *KEY_LAYOUTS.values(), *SCORE_LAYOUTS.values()]
    assert [layout for layout in layouts if f"| `{layout}` |" not in manual] == []
