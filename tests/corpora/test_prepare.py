import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.corpora import trees
from tests.support import SHARED, lines, needs_ffmpeg, needs_shared, refusal, run, write


def listed(path):
    return dict(line.split(maxsplit=1) for line in lines(path))


def labels(name):
    counts = Counter(line.split()[2] for line in lines(f"data/{name}/trials"))
    return [counts[label] for label in ("target", "nontarget", "spoof")]


def test_spoofceleb_ids_hold_the_attack(prepared):
    known = listed("data/dev/utt2label")
    assert (known["a00/d1/clip-0.flac"], known["a01/d1/clip-0.flac"]) == ("bonafide", "spoof")
    assert labels("eval") == [9, 24, 6]
    run("validate-data data/train data/dev data/eval --decode")


@pytest.mark.parametrize(("separator", "end"), [(",", "\r\n"), (";", ";;\r\n"), ("\t", "\n\n")])
def test_metadata_from_a_spreadsheet_gives_the_same_lists(corpus, separator, end):
    copy = Path(shutil.copytree(corpus, "copy"))
    run("prepare-data spoofceleb copy --output clean")
    for path in copy.glob("*/*.csv"):
        path.write_bytes(("\ufeff" + path.read_text().replace(",", separator).replace("\n", end)).encode())
    run("prepare-data spoofceleb copy")
    assert all(lines(path) == lines("data" / path.relative_to("clean")) for path in Path("clean").glob("*/[a-z]*"))


def with_attack_renamed(corpus, old, new, count=-1):
    """A copy of the SpoofCeleb tree's lists, in which the training rows of one attack have another name."""
    copy = Path(shutil.copytree(corpus, "copy", ignore=shutil.ignore_patterns("flac")))
    metadata = copy / "metadata" / "train.csv"
    metadata.write_text(metadata.read_text().replace(f",{old}\n", f",{new}\n", count))
    return copy


@pytest.mark.parametrize("name", ["bonafide", "Bona-Fide", "A00", "genuine", "-"])
def test_other_names_for_a00_give_the_same_labels(prepared, corpus, name):
    run("prepare-data spoofceleb --output renamed", with_attack_renamed(corpus, "a00", name))
    for file in ("utt2label", "utt2attack"):
        assert lines(f"renamed/train/{file}") == lines(f"data/train/{file}")


@pytest.mark.parametrize(
    ("old", "new", "count", "cause"),
    [
        ("a00", "natural", -1, "has no bona fide speech"),
        ("a00", "natural", 1, "1 rows contradict their folders"),
        ("a01", "bonafide", 1, "1 rows contradict their folders"),
        ("a01", "", 1, "1 rows contradict their folders"),
    ],
)
def test_attacks_that_would_give_wrong_labels_are_refused(corpus, old, new, count, cause):
    assert cause in refusal("prepare-data spoofceleb", with_attack_renamed(corpus, old, new, count))
    assert not Path("data").exists()


@pytest.mark.parametrize(
    ("name", "protocol", "unpaired"),
    [
        ("asvspoof5", "ASVspoof5.dev.track_1.tsv", "D_0099 D_9 F - 0 - - A09 spoof -"),
        ("asvspoof2019", "ASVspoof2019.LA.cm.dev.trl.txt", "D_0099 D_9 - A09 spoof"),
    ],
)
def test_cm_trials_list_the_whole_cm_protocol(name, protocol, unpaired):
    root = getattr(trees, name)(Path("corpus"))
    (path,) = root.rglob(protocol)
    write(path, *lines(path), unpaired)
    run("prepare-data", name, root)

    expected = {line.split()[1]: "spoof" if " spoof" in line else "bonafide" for line in lines(path)}
    assert listed("data/dev/cm_trials") == expected
    assert "D_9" in listed("data/dev/wav.scp")
    assert listed("data/dev/utt2spk")["D_9"] == "D_0099"
    assert not any("D_9" in line for line in lines("data/dev/trials"))
    assert len(lines("data/eval/cm_trials")) == 18
    assert not Path("data/train/cm_trials").exists()


def test_a_repeated_trial_is_kept_once_unless_its_labels_differ():
    root = trees.asvspoof5(Path("corpus"))
    (path,) = root.rglob("*dev.track_2.trial.tsv")
    trials = lines(path)
    write(path, *trials, trials[0])
    assert "1 repeated trials" in run("prepare-data asvspoof5", root).err
    assert len(lines("data/dev/trials")) == len(trials)
    write(path, *trials, trials[0].replace("target", "nontarget"))
    assert "disagree" in refusal("prepare-data asvspoof5", root)


def test_asvspoof5_takes_speakers_and_codecs_from_track_1():
    run("prepare-data asvspoof5", trees.asvspoof5(Path("corpus")))
    assert listed("data/eval/enroll")["E_0003"] == "E_A300000000 E_A300000001"
    assert listed("data/eval/utt2spk")["E_6000000001"] == "E_0006"
    assert Counter(listed("data/eval/utt2codec").values()) == {"-": 15, "C01": 9}
    assert labels("dev") == [12, 24, 6]
    run("validate-data data/train data/dev data/eval")


def test_the_2024_layout_has_unlabelled_trials():
    run("prepare-data asvspoof5", trees.asvspoof5_challenge(Path("corpus")))
    assert labels("dev") == [12, 24, 6] and lines("data/eval/trials")[0] == "E_0000 E_0000000000"
    assert not Path("data/eval/utt2label").exists()
    run("validate-data data/train data/dev data/eval")


@needs_shared
def test_the_real_2019_protocols_give_the_published_counts():
    for path in (SHARED / "protocols" / "asvspoof2019").iterdir():
        task = path.name.split(".")[2]
        folder = Path(f"LA/ASVspoof2019_LA_{task}_protocols")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    assert "dev gets no trials" in run("prepare-data asvspoof2019 LA").err
    assert Counter(listed("data/eval/cm_trials").values()) == {"bonafide": 7355, "spoof": 63_882}
    assert labels("eval") == [5370, 33_327, 63_882]
    assert {len(names.split()) for names in listed("data/eval/enroll").values()} == {11, 19}
    speakers = {line.split()[0] for line in subprocess.getoutput("zcat LA/*asv*/*dev.gi*").splitlines()}
    write("LA/ASVspoof2019_LA_asv_protocols/ASVspoof2019.LA.asv.dev.male.trn.txt", *(f"{s} {s}_A" for s in speakers))
    run("prepare-data asvspoof2019 LA")
    assert labels("dev") == [1484, 5768, 22_296]


@needs_ffmpeg
def test_voxceleb_reads_m4a_and_keeps_the_trial_speakers_out_of_training():
    wav = trees.voxceleb(Path("corpus")) / "wav/id10000/video-0/00000.wav"
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, wav.with_suffix(".m4a")], check=True)
    wav.unlink()
    first = "id10000/video-0/00000.wav"
    write("list.txt", f"1 {first} id10000/video-1/00000.wav", f"0 {first} id10001/video-1/00000.wav")
    run("prepare-data voxceleb corpus --trials list.txt")
    assert listed("data/eval/wav.scp")[first].endswith(".m4a") and labels("eval") == [1, 1, 0]
    assert not {"id10000", "id10001"} & {*listed("data/train/spk2utt"), *listed("data/dev/spk2utt")}
    run("validate-data data/eval --decode")


def test_a_users_folder_is_split_by_speaker_with_true_labels():
    run("prepare-data folder", trees.folder(Path("my voices")))
    speakers = [set(listed(f"data/{name}/spk2utt")) for name in ("train", "dev", "eval")]
    assert list(map(len, speakers)) == [4, 2, 2] and len(set.union(*speakers)) == 8
    for enrol, test, label in map(str.split, lines("data/dev/trials")):
        same = enrol.split("/")[0] == test.split("/")[0]
        assert label == ("spoof" if "/spoof/" in test and same else "target" if same else "nontarget")
        assert Path(enrol).parent != Path(test).parent and "/spoof/" not in enrol
    run("validate-data data/train data/dev data/eval --decode")


def test_edited_lists_and_wrong_folders_are_refused(prepared, corpus):
    edited = lines("data/dev/trials")[1:]
    write("data/dev/trials", *edited)
    assert "--overwrite" in refusal("prepare-data spoofceleb", corpus)
    assert lines("data/dev/trials") == edited
    assert "flac_T/" in refusal("prepare-data asvspoof5", corpus)
    assert "is not a folder" in refusal("prepare-data folder nowhere")
    assert "--seed does not apply" in refusal("prepare-data spoofceleb --seed 1", corpus)
    assert "unknown corpus 'sets'" in refusal("prepare-data sets", corpus)
