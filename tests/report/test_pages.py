import csv
import hashlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from sasvkit.report.versions import commit_of
from tests.made_scores import contents, made_set
from tests.support import lines, run, shell, write

MADE = made_set("eval", (30, 30, 30))
COMMAND = "evaluate --scores scores --key data/trials --bootstrap 0 --report report"


def table(name, report="report"):
    return list(csv.DictReader(lines(f"{report}/tables/sasvkit-{name}.csv")))


@pytest.mark.slow
def test_the_report_of_a_score_file():
    MADE.write_trial_scores("scores", MADE.asv)
    MADE.write_key("data/trials")
    write("data/wav.scp", *(f"{name} /audio/{name}.wav" for name in [*MADE.utterances, "enrolled"]))
    write("data/enroll", *(f"s{number} enrolled" for number in range(9)))
    write("data/spk2gender", *(f"s{number} {'fm'[number % 2]}" for number in range(9)))
    write("data/utt2room", *(f"{name} {['=cmd()', 'a&b'][number % 2]}" for number, name in enumerate(MADE.utterances)))
    write("data/utt2partial", "eval-0 x")
    mine = write("report/tables/mine.tex", "mine")
    old = write("report/tables/sasvkit-old.tex", "old")
    outcome = run(COMMAND, "--json")
    assert "breakdowns" not in outcome.json
    assert "no table by partial" in outcome.err and "no table by duration" in outcome.err
    assert mine.exists() and not old.exists()

    worst = table("scores-trials-worst-trials")
    order = [np.argsort(MADE.asv[:30]), 30 + np.argsort(-MADE.asv[30:60]), 60 + np.argsort(-MADE.asv[60:])]
    assert [row["Test audio"] for row in worst] == [f"/audio/eval-{row}.wav" for rows in order for row in rows[:10]]
    assert [row["Label"] for row in worst[::10]] == ["target", "nontarget", "spoof"]
    assert worst[0]["Enrolment audio"] == "/audio/enrolled.wav"
    assert [row["gender"] for row in table("scores-trials-by-gender")] == ["f", "m", "pooled"]
    assert [row["room"] for row in table("scores-trials-by-room")] == ["'=cmd()", "a&b", "pooled"]
    assert r"a\&b & " in Path("report/tables/sasvkit-scores-trials-by-room.tex").read_text()
    assert table("results")[0]["min a-DCF"] == f"{outcome.json['min_adcf']:.4f}"

    digests = {row["Path"]: row["Start of its SHA-256"] for row in table("files")}
    assert digests == {
        path: hashlib.sha256(Path(path).read_bytes()).hexdigest()[:24] for path in ("scores", "data/trials")
    }
    assert {"Code": "torch", "Version": version("torch")} in table("versions")
    assert Path("report/plots/sasvkit-01-det.pdf").read_bytes().startswith(b"%PDF")


def test_a_commit_is_marked_once_its_files_are_edited():
    write("work/file", "one")
    assert commit_of(Path("work")) is None
    commands = "git init -q && git add . && git -c user.name=a -c user.email=a@localhost commit -qm one"
    commit = shell(f"{commands} && git rev-parse HEAD", "work").out.strip()
    assert commit_of(Path("work")) == commit
    write("work/file", "other")
    assert commit_of(Path("work")) == f"{commit} with uncommitted changes"


@pytest.mark.slow
def test_an_experiments_report_names_its_audio_and_settings_and_is_the_same_twice(finished):
    run("evaluate --bootstrap 10")
    audio = dict(line.split() for line in lines("data/eval/wav.scp"))
    for row in table("fusion-product-eval-worst-trials", "exp/report"):
        assert (row["Test audio"], row["Enrolment audio"]) == (audio[row["Test"]], audio[row["Enrolment"]])
        assert (row["Attack"] != "-") == (row["Label"] == "spoof")
    assert len(table("fusion-product-eval-by-duration", "exp/report")) > 2
    assert {"Key": "training.lr", "asv": "0.003", "cm": "0.003"} in table("settings", "exp/report")
    assert "48 utterances" in table("branches", "exp/report")[1]["Trained on"]
    before = contents("exp/report")
    shell("sasvkit evaluate --bootstrap 10")
    assert contents("exp/report") == before
