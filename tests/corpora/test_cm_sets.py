"""`prepare-data` on the corpora for a countermeasure alone."""

import shutil
from pathlib import Path

import pytest

from tests.corpora import trees
from tests.support import SHARED, lines, needs_shared, refusal, run, write


def listed(path):
    return dict(line.split(maxsplit=1) for line in lines(path))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def recordings(root, *files):
    """The files are empty, since `prepare-data` reads only their names."""
    for file in files:
        write(Path(root) / file)


@pytest.mark.parametrize(
    ("track", "parts", "attack", "codec"),
    [("LA", 1, "A07", "alaw"), ("DF", 1, "Task1-team20", "low_m4a"), ("DF", 4, "Task1-team20", "low_m4a")],
)
def test_asvspoof2021_gives_the_published_subset(track, parts, attack, codec):
    name = f"asvspoof2021-{track.lower()}"
    run("prepare-data", name, trees.asvspoof2021(Path("corpus"), track, parts))
    labels = {f"{track}_E_{2000000 + number}": "spoof" if number % 3 else "bonafide" for number in range(0, 12, 2)}
    assert listed(f"data/{name}/cm_trials") == listed(f"data/{name}/utt2label") == labels
    assert list(listed(f"data/{name}/utt2attack").values())[:2] == ["bonafide", attack]
    assert listed(f"data/{name}/utt2codec")[f"{track}_E_2000002"] == codec
    assert set(listed(f"data/{name}/utt2spk").values()) == {"LA_0000"}
    run("validate-data --decode", f"data/{name}")


def test_another_subset_gets_a_set_of_its_own():
    trees.asvspoof2021(Path("corpus"), "LA")
    run("prepare-data asvspoof2021-la corpus --subset progress")
    assert list(listed("data/asvspoof2021-la-progress/wav.scp")) == ["LA_E_2000001", "LA_E_2000005", "LA_E_2000009"]
    assert "holds another set" in refusal("prepare-data asvspoof2021-la corpus --name asvspoof2021-la-progress")
    run("prepare-data cm-protocol corpus/keys/LA/CM/trial_metadata.txt --audio corpus --subset progress --name same")
    assert lines("data/same/cm_trials") == lines("data/asvspoof2021-la-progress/cm_trials")
    assert "eval, hidden, progress" in refusal("prepare-data asvspoof2021-la corpus --subset test")


def test_a_part_that_is_not_unpacked_is_refused():
    trees.asvspoof2021(Path("corpus"), "DF", parts=4)
    shutil.rmtree("corpus/ASVspoof2021_DF_eval_part02")
    message = refusal("prepare-data asvspoof2021-df corpus")
    assert "3 of its 6 utterances have no audio" in message and "DF_E_2000002" in message
    assert "keys/LA/CM/trial_metadata.txt" in refusal("prepare-data asvspoof2021-la corpus")
    assert not Path("data").exists()


def test_keys_may_lie_apart_from_the_audio():
    trees.asvspoof2021(Path("corpus"), "LA")
    shutil.move("corpus/ASVspoof2021_LA_eval", "elsewhere")
    assert "--audio" in refusal("prepare-data asvspoof2021-la corpus")
    run("prepare-data asvspoof2021-la corpus --audio elsewhere --name la21")
    assert listed("data/la21/wav.scp")["LA_E_2000000"] == str(Path("elsewhere/flac/LA_E_2000000.flac").absolute())


@pytest.mark.parametrize("root", ["corpus", "corpus/release_in_the_wild"])
def test_in_the_wild_keeps_speakers_whose_names_hold_spaces(root):
    trees.in_the_wild(Path("corpus"))
    run("prepare-data in-the-wild", root)
    assert listed("data/in-the-wild/cm_trials") == {str(n): "bonafide" if n % 2 else "spoof" for n in range(12)}
    assert listed("data/in-the-wild/spk2utt")["Alec%20Guinness"] == "0 3 6 9"
    run("validate-data --decode data/in-the-wild")


@pytest.mark.parametrize(("separator", "end"), [(",", "\r\n"), (";", ";;\r\n"), ("\t", "\n\n")])
def test_in_the_wild_from_a_spreadsheet_gives_the_same_lists(separator, end):
    meta = trees.in_the_wild(Path("corpus")) / "release_in_the_wild" / "meta.csv"
    run("prepare-data in-the-wild corpus")
    clean = contents("data")
    meta.write_bytes(("\ufeff" + meta.read_text().replace(",", separator).replace("\n", end)).encode())
    run("prepare-data in-the-wild corpus")
    assert contents("data") == clean


def test_a_protocol_takes_only_the_audio_that_it_lists():
    run("prepare-data cm-protocol", trees.cm_protocol(Path("my clips")))
    protocol = [line.split() for line in lines("my clips/dev.txt")]
    assert listed("data/my-clips-dev/cm_trials") == {row[1]: row[4] for row in protocol}
    assert listed("data/my-clips-dev/utt2spk") == {row[1]: row[0] for row in protocol}
    assert set(listed("data/my-clips-dev/utt2attack").values()) == {"bonafide", "A01", "A02"}
    run("validate-data --decode data/my-clips-dev")


@pytest.mark.parametrize(
    "protocol",
    [
        ["a bonafide", "b spoof"],
        ["a.wav real", "deep/b.mp3 fake"],
        ["./a.wav real", "{corpus}/deep/b.mp3 fake"],
        ["label,file", "Bona-Fide,a.wav", "Spoof,b.mp3"],
        ["file,is_spoof", "a.wav,0", "b.mp3,1"],
        ["T_1 a F - - - - bonafide bonafide -", "T_2 b F C01 2 - AC3 A05 spoof -"],
    ],
)
def test_protocols_in_other_layouts(protocol):
    recordings("corpus", "a.wav", "deep/b.mp3")
    protocol = [line.format(corpus=Path("corpus").absolute()) for line in protocol]
    run("prepare-data cm-protocol --name own", write("corpus/key.txt", *protocol))
    paths = listed("data/own/wav.scp")
    found = {Path(paths[utterance]).name: label for utterance, label in listed("data/own/cm_trials").items()}
    assert found == {"a.wav": "bonafide", "b.mp3": "spoof"}


@pytest.mark.parametrize(
    ("protocol", "cause"),
    [
        (["a bonafide", "b spoof", "a spoof"], "key.txt:3"),
        (["a bonafide", "b spoof", "c unsure"], "key.txt:3: unknown label 'unsure'"),
        (["a bonafide", "gone spoof"], "1 of its 2 utterances have no audio"),
        (["a bonafide", "twice spoof"], "'twice' may be"),
        (["a bonafide", "../outside.wav spoof"], "have no audio"),
        (["file,label", "a.wav,0", "b.wav,1"], "is_bonafide"),
        (["a b target", "a c nontarget"], "key.txt"),
        ([], "is empty"),
    ],
)
def test_a_faulty_protocol_is_refused(protocol, cause):
    recordings("corpus", "a.wav", "b.wav", "c.wav", "one/twice.wav", "two/twice.wav", "../outside.wav")
    assert cause in refusal("prepare-data cm-protocol", write("corpus/key.txt", *protocol))
    assert not Path("data").exists()


def test_folders_say_the_class():
    recordings("clips", "Real/a b.wav", "Real/fake-news.wav", "1_fake/a b.wav", "more/deepfakes/x tts/0.mp3")
    run("prepare-data cm-folder clips")
    assert listed("data/clips/utt2attack") == {
        "1_fake/a%20b.wav": "spoof",
        "Real/a%20b.wav": "bonafide",
        "Real/fake-news.wav": "bonafide",
        "more/deepfakes/x%20tts/0.mp3": "x%20tts",
    }
    assert list(listed("data/clips/cm_trials").values()) == ["spoof", "bonafide", "bonafide", "spoof"]
    run("validate-data data/clips")


@pytest.mark.parametrize(("given", "label"), [("spoof", "spoof"), ("Fake", "spoof"), ("genuine", "bonafide")])
def test_the_class_of_a_plain_folder_is_never_guessed(given, label):
    recordings("fake", "0.wav", "1.wav")
    assert "--label" in refusal("prepare-data cm-folder fake")
    run("prepare-data cm-folder fake --label", given)
    assert listed("data/fake/cm_trials") == {"0.wav": label, "1.wav": label}


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        (["genuine/0.wav", "tts/0.wav"], "", "tts/0.wav: no folder says"),
        (["fake/0.wav", "not_real/0.wav"], "", "not_real/0.wav: no folder says"),
        (["genuine/fake/0.wav"], "", "both genuine and fake"),
        (["0.wav", "genuine/0.wav"], "--label spoof", "disagrees with --label"),
        (["0.wav"], "--label 1", "use bonafide or spoof"),
        (["notes.txt"], "--label spoof", "holds no cm-folder corpus"),
        (["fake/0.wav"], "--name ../up", "cannot name a set"),
        (["fake/0.wav"], "--seed 1", "--seed does not apply"),
    ],
)
def test_a_doubtful_folder_is_refused(files, options, cause):
    recordings("clips", *files)
    assert cause in refusal("prepare-data cm-folder clips", options)
    assert not Path("data").exists()


def test_no_set_replaces_another(prepared):
    for folder in ("train", "first/clips", "second/clips"):
        recordings(folder, "genuine/0.wav", "fake/0.wav")
    write("data/by-hand/wav.scp", "a a.wav")
    recipe_sets = contents("data")
    run("prepare-data cm-folder first/clips")
    own_set = contents("data/clips")

    assert "--name" in refusal("prepare-data cm-folder train")
    assert "--name" in refusal("prepare-data cm-folder first/clips --name dev --overwrite")
    assert "first/clips" in refusal("prepare-data cm-folder second/clips")
    assert "--overwrite" in refusal("prepare-data cm-folder first/clips --name by-hand")
    assert (recipe_sets | own_set).items() <= contents("data").items()

    recordings("first/clips", "fake/1.wav")
    run("prepare-data cm-folder first/clips")
    assert len(lines("data/clips/cm_trials")) == 3
    run("prepare-data cm-folder second/clips --overwrite")
    assert len(lines("data/clips/cm_trials")) == 2


@needs_shared
def test_real_clips_of_asvspoof2019():
    run("prepare-data cm-protocol", SHARED / "la19-clips" / "train.txt")
    labels = list(listed("data/la19-clips-train/cm_trials").values())
    assert (labels.count("bonafide"), labels.count("spoof")) == (50, 50)
