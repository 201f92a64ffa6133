"""Lists give the same entries however they were saved, and bad ones are refused with their line."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.scores import read_own_scores, read_scores, write_scores
from sasvkit.kaldi.trials import Trials, read_enrolments, read_key, read_trials
from tests.support import lines, refusal, run, save, shell, voice, write

ROWS = [("001", "NA", "target"), ("1e3", "żółć", "nontarget"), ("=1+1", "<b>", "spoof"), ("001", "[red]", "target")]


def joined(rows, separator=" ", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


SAVED_AS = {
    "spaces": joined,
    "tabs": lambda rows: joined(rows, "\t"),
    "commas": lambda rows: joined(rows, ","),
    "semicolons": lambda rows: joined(rows, ";"),
    "comma and space": lambda rows: joined(rows, ", "),
    "aligned": lambda rows: joined(rows, "   ", "  \n"),
    "CRLF": lambda rows: joined(rows, end="\r\n"),
    "CR": lambda rows: joined(rows, end="\r"),
    "BOM": lambda rows: "\ufeff" + joined(rows),
    "blank lines": lambda rows: "\n" + joined(rows, end="\n\n"),
    "no last newline": lambda rows: joined(rows).rstrip(),
    "quoted": lambda rows: joined([[f'"{cell}"' for cell in row] for row in rows], ","),
    "spreadsheet": lambda rows: "\ufeff" + joined(rows, ",", ",,\r\n") + ",,,,\r\n",
}


def saved(text, name="list"):
    Path(name).write_bytes(text.encode())
    return Path(name)


def rows_of(trials):
    labels = np.array(["target", "nontarget", "spoof"])[trials.labels]
    return list(zip(trials.enrol.to_pylist(), trials.test.to_pylist(), labels))


@pytest.mark.parametrize("style", SAVED_AS)
@pytest.mark.parametrize("header", [[], [("enroll", "test", "label")]])
def test_trials_read_alike_however_they_are_saved(style, header):
    assert rows_of(read_trials(saved(SAVED_AS[style](header + ROWS)))) == ROWS


@pytest.mark.parametrize("style", SAVED_AS)
@pytest.mark.parametrize("header", [[], [("spk", "filename", "score")]])
def test_scores_read_alike_however_they_are_saved(style, header):
    rows = [(a, b, score) for (a, b, _), score in zip(ROWS, ["0.5", "-1E-3", "2", "+.25"])]
    found = read_scores(saved(SAVED_AS[style](header + rows)))
    assert found.column().tolist() == [0.5, -0.001, 2, 0.25]
    assert found.trials.enrol.to_pylist() == [row[0] for row in ROWS]


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_data_directory_reads_alike_and_sorts_bytewise(style):
    entries = [("b", "my clips/b.wav", "Bona-Fide"), ("é", "x/a.wav", "SPOOF"), ("Z", "y/a.wav", "bonafide")]
    saved(SAVED_AS[style]([entry[:2] for entry in entries]), "wav.scp")
    saved(SAVED_AS[style]([entry[::2] for entry in reversed(entries)]), "utt2label")
    data = DataDir.read(Path())
    assert data.ids.to_pylist() == ["Z", "b", "é"]
    assert data.locations.to_pylist() == ["y/a.wav", "my clips/b.wav", "x/a.wav"]
    assert data.spoofed.tolist() == [False, False, True]


@pytest.mark.parametrize("style", SAVED_AS)
def test_enrolments_read_alike_however_they_are_saved(style):
    text = SAVED_AS[style]([("ann", "a1", "a2"), ("bob", "b1")])
    assert read_enrolments(saved(text)) == {"ann": ["a1", "a2"], "bob": ["b1"]}


def test_a_name_that_ends_in_gz_is_written_with_gzip():
    write("asv", "a u 0.5", "a v 0.25")
    write("cm", "u 3", "v -2")
    run("fuse --method sum --asv asv --cm cm --output fused.gz")
    assert gzip.decompress(Path("fused.gz").read_bytes()) == b"a u 3.5\na v -1.75\n"


def test_lists_may_be_pipes():
    write("scores", "a u 0.5", "a v 0.25", "a w 0.75", "a x 0.6")
    write("key", "a u target", "a v nontarget", "a w target", "a x nontarget")
    piped = shell("cat scores | sasvkit evaluate --json --scores /dev/stdin --key <(cat key)")
    assert piped.json["sv_eer"] == 0.5
    refused = shell("sasvkit evaluate --scores <(cat scores; echo a y nan) --key key", code=2)
    assert ":5: 1 values are NaN" in refused.err


def test_other_label_spellings_column_orders_and_gzip():
    assert read_key(write("a", "x y Target", "x z Non-Target", "x w SPOOF")).labels.tolist() == [0, 1, 2]
    assert rows_of(read_key(write("b", "label,test,enrol", "spoof,y,x"))) == [("x", "y", "spoof")]
    assert rows_of(read_key(write("c", "1 a.wav b.wav", "0 a.wav c.wav")))[1] == ("a.wav", "c.wav", "nontarget")
    assert read_trials(write("e", "enrol,test,Remarks", "x,y,", "x,z,loud")).test.to_pylist() == ["y", "z"]
    Path("d.gz").write_bytes(gzip.compress(joined(ROWS).encode()))
    assert rows_of(read_key(Path("d.gz"))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ("a b 1\n".encode("utf-16"), "not UTF-8"),
        ("é b 1\n".encode("latin-1"), "not UTF-8"),
        (b"PK\x03\x04\x00\x00", "not UTF-8"),
        (b"enrol test score\n", "a header and no entries"),
        (b"a b 1\na c 2\n\na b 3\n", r"list:4: 1 duplicate trials \(a b\)"),
        (b"a b 1\na c nan\na d inf\n", r"list:2: 2 values are NaN or infinite \(c, d\)"),
        (b"a;b;0,5\na;c;0,25\n", "list:1: '0,5' is not a number"),
        (b"Exported on 2026\nenrol test score\na b 1\n", "list:2: a header must be the first line"),
        (b"a b 1\na c 2\na\n", "list:3: expected"),
        (b"Some report,,\na,b,0.5\na,c,0.25\n", "list:1: expected `enrol test score`"),
        (b"a b 1 target\na c 2 targte\n", "list:2: unknown label 'targte'"),
    ],
)
def test_bad_lists_name_the_line_and_the_cause(content, message):
    Path("list").write_bytes(content)
    with pytest.raises(SasvkitError, match=message):
        read_scores(Path("list"))


IDS = st.text(st.characters(categories=["L", "N"], include_characters="/.-_<>=+[]"), min_size=1).map("u".__add__)


@given(st.dictionaries(st.tuples(IDS, IDS), st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_score_lists_round_trip(tmp_path_factory, listed):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    write_scores(path, Trials(path, *map(strings, zip(*listed)), None, {}), np.array(list(listed.values())))
    found = read_own_scores(path)
    assert list(zip(*(column.to_pylist() for column in found.trials.keys))) == list(listed)
    assert found.column().tolist() == list(listed.values())


def test_rows_survive_the_borders_of_blocks():
    rows = [(f"speaker{n % 7}", f"utterance{n}", "target") for n in range(90_000)]
    assert rows_of(read_key(saved(joined(rows[:50_000]) + joined(rows[50_000:], "\t", "\r\n")))) == rows


def test_line_numbers_survive_the_borders_of_blocks():
    entries = [f"spéaker utterance{number} 0.5" for number in range(90_000)]
    with pytest.raises(SasvkitError, match="list:90002: 'x' is not a number"):
        read_scores(write("list", "", *entries, "a b x"))


def test_an_id_may_not_climb_folders():
    write("own/wav.scp", "a a.wav", "../b b.wav")
    assert "wav.scp:2: 1 ids hold '../'" in refusal("extract own")


def test_output_is_the_same_in_any_locale():
    write("asv", "é ż 0.5", "é a 0.1")
    write("cm", "ż 3", "a -2")
    shell("sasvkit fuse --asv asv --cm cm --output out", LC_ALL="POSIX", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert [line.split()[:2] for line in lines("out")] == [["é", "ż"], ["é", "a"]]


def test_the_validator_lists_every_fault_with_its_remedy(prepared):
    assert "no faults" in run("validate-data data/train data/dev --decode").out
    write("data/dev/wav.scp", *lines("data/dev/wav.scp"), f"quiet {save('quiet.wav', 0 * voice(0, 0))}", "gone x.wav")
    write("data/dev/trials", *lines("data/dev/trials"), "quiet nobody target")
    said = shell("sasvkit validate-data data/dev --decode", code=2).err
    for fault in ["utt2spk lacks 2", "1 audio files do not exist", "1 trials have no test audio", "is silent"]:
        assert fault in said
