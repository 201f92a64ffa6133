import numpy as np
import pytest

from tests.made_scores import adcf, made_set
from tests.support import lines, refusal, run, save, voice, write

MADE = made_set("eval", (40, 40, 40))
SNR = np.arange(120) * 7 % 120 / 4 - 5  # each quarter of a decibel from -5 to 24.75


@pytest.fixture(autouse=True)
def _files():
    MADE.write_key("key")
    MADE.write_trial_scores("scores", MADE.asv)


def cells(by, *options):
    found = run("evaluate --json --scores scores --key key --by", by, *options).json["breakdowns"][by]
    return {" ".join(cell["values"]): cell for cell in found}


def sizes(by, *options):
    return {value: sum(cell["trials"].values()) for value, cell in cells(by, *options).items()}


def add_column(values, header=()):
    write("key", *header, *(f"{line} {value}" for line, value in zip(lines("key"), values)))


def test_a_spk2_file_divides_by_the_claimed_speaker():
    write("spk2gender", *(f"s{number} {'fm'[number < 3]}" for number in range(9)))
    is_male = np.arange(120) % 9 < 3
    scores, labels = MADE.asv[is_male], MADE.labels[is_male]
    for by in ("gender", "spk2gender", "./spk2gender"):
        assert cells(by)["m"]["min_adcf"] == pytest.approx(adcf(scores, labels, np.append(scores, -9)).min())
    write("spk2gender", "s0 m")
    assert "lacks the speakers of 106 trials (s1," in refusal("evaluate --scores scores --key key --by gender")


def test_an_enrolment_or_an_utterance_stands_for_its_speaker():
    write("enroll", "s0 ann-1 ann-2")
    write("utt2spk", "ann-1 ann", "ann-2 ann", *(f"s{number} bob" for number in range(1, 9)))
    write("spk2gender", "ann f", "bob m")
    assert sizes("gender") == {"f": 14, "m": 106}


def test_a_keys_own_columns_are_named_by_its_header_or_with_a_plus():
    add_column(["hall", "car", "car"] * 40)
    assert sizes("room", "--key-columns enrol,test,label,+room") == {"car": 80, "hall": 40}
    assert "+room for a condition" in refusal("evaluate --scores scores --key key --key-columns enrol,test,label,room")
    add_column(["f", "m"] * 60, ["enrol test label Room gender"])
    assert sizes("room,gender") == {"car f": 40, "car m": 40, "hall f": 20, "hall m": 20}


def test_asvspoof5s_protocol_has_a_gender():
    rows = [line.split() for line in lines("key")]
    write("key", *(f"{enrol} {test} {'FM'[enrol == 's0']} A17 {label}" for enrol, test, label in rows))
    assert sizes("gender") == {"F": 106, "M": 14}


def test_many_numbers_go_into_quartiles_or_given_ranges_in_their_order():
    write("utt2snr", *(f"{name} {snr}" for name, snr in zip(MADE.utterances, SNR)))
    assert list(sizes("snr").items()) == [
        ("under 2.44", 30),
        ("2.44 to 9.88", 30),
        ("9.88 to 17.3", 30),
        ("17.3 or more", 30),
    ]
    write("utt2snr", "eval-0 -", *lines("utt2snr")[1:])
    assert list(sizes("snr:-2:10").items()) == [("under -2", 11), ("-2 to 10", 48), ("10 or more", 60), ("-", 1)]
    assert "rising numbers" in refusal("evaluate --scores scores --key key --by snr:3:1")
    write("utt2id", *(f"{name} {number % 40}" for number, name in enumerate(MADE.utterances)))
    assert len(sizes("id")) == 40


@pytest.mark.slow
def test_durations_come_from_a_list_or_segments_or_the_audio():
    short, long = save("short.flac", voice(1, 1, samples=8000)), save("long.mp3", voice(1, 1, samples=40000))
    write("wav.scp", *(f"{name} {long if number % 4 else short}" for number, name in enumerate(MADE.utterances)))
    assert sizes("duration:0.501:2.4:2.7") == {"under 0.501": 30, "2.4 to 2.7": 90}
    write("segments", *(f"{name} eval-1 2 {-1 if number % 2 else 2.1}" for number, name in enumerate(MADE.utterances)))
    assert sizes("duration:0.2:1") == {"under 0.2": 60, "0.2 to 1": 60}
    write("utt2dur", *(f"{name} 7" for name in MADE.utterances))
    assert sizes("duration") == {"7": 120}
    write("utt2dur", *(f"{name} 7,5" for name in MADE.utterances))
    assert "'7,5' is none" in refusal("evaluate --scores scores --key key --by duration")


def test_no_command_is_run_for_a_duration(tmp_path):
    write("wav.scp", *(f"{name} touch ran |" for name in MADE.utterances))
    assert "comes from a command" in refusal("evaluate --scores scores --key key --by duration")
    assert not (tmp_path / "ran").exists()
