"""What an engineer runs on a finished system, as whole processes and in a running one, in fp32 and in int8."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import sasvkit
from sasvkit.audio.read import SAMPLE_RATE, audio_files, read_audio
from sasvkit.audio.speech import find_speech
from sasvkit.kaldi.ark import write_ark
from sasvkit.kaldi.datadir import Utterance
from sasvkit.scoring.pooling import unit
from sasvkit.system.speaker_arks import SPEAKERS_IN_AN_ARK
from tools.bench.measure import SASVKIT, median_cost, print_heading, print_row, run_process, time_in_turn

PRECISIONS = ("fp32", "int8")
CROWD = 100_000
COLUMNS = ("Job", "fp32, seconds", "int8, seconds", "Times fp32")


def write_recordings(voices: Path, folder: Path) -> None:
    """One genuine speaker's speech, cut to each length, and sixteen clips of it."""
    names = [name for name in audio_files(voices) if "spoof" not in name]
    own = [str(voices / name) for name in names if Path(name).parts[0] == Path(names[0]).parts[0]]
    speech = np.concatenate([read_audio(Utterance(path, path)).samples for path in own])
    (folder / "clips").mkdir(exist_ok=True)
    for seconds in (1, 3, 10, 60):
        soundfile.write(folder / f"{seconds}.wav", np.resize(speech, seconds * SAMPLE_RATE), SAMPLE_RATE)
    for number in range(16):
        clip = np.roll(speech, -(number + 1) * 3 * SAMPLE_RATE)[: 3 * SAMPLE_RATE]
        soundfile.write(folder / f"clips/{number}.wav", clip, SAMPLE_RATE)


def enrol_a_crowd(speakers: Path, crowd: Path, width: int) -> None:
    """The speakers who are there, and as many arks of random ones as make CROWD."""
    shutil.copytree(speakers, crowd)
    rng = np.random.default_rng(0)
    for ark in list(crowd.glob("*.ark")):
        for number in range(1, CROWD // SPEAKERS_IN_AN_ARK + 1):
            vectors = unit(rng.standard_normal((SPEAKERS_IN_AN_ARK, width), np.float32))
            write_ark(ark.with_suffix(f".{number}.ark"), ((f"s{number}-{n:04}", own) for n, own in enumerate(vectors)))


def processes(folder: Path, voices: Path, repeats: int) -> None:
    commands = {
        "verify --speaker, 3 s": "verify --all-scores --speaker ann clips/0.wav",
        "verify --enroll, 3 s": "verify --all-scores --enroll 3.wav clips/0.wav",
        "verify --speaker, 60 s": "verify --all-scores --speaker ann 60.wav",
        "detect, 3 s": "detect 3.wav",
        "detect, 16 files": "detect clips",
        "enroll, 3 s": "enroll --overwrite ann 3.wav",
        "enroll among 100,000": "enroll --overwrite ann 3.wav --speakers crowd",
        "identify among 100,000": "identify 3.wav --speakers crowd",
        "calibrate": f"calibrate {voices} --output calibrated --overwrite",
    }
    print_heading("Whole processes", *COLUMNS, "fp32, GB", "int8, GB")
    for title, words in commands.items():
        costs = {precision: [] for precision in PRECISIONS}
        is_long = any(word in title for word in ("60 s", "files", "calibrate"))
        for _ in range(1 if is_long else repeats):
            for precision, own in costs.items():
                command = [*SASVKIT, *words.split(" "), "--exp", "pack", "--device", "cpu", "--precision", precision]
                own.append(run_process(command, folder, may_reject=True))
        exact, int8 = map(median_cost, costs.values())
        speed_up = exact.seconds / int8.seconds
        print_row(title, exact.seconds, int8.seconds, speed_up, exact.peak_gigabytes, int8.peak_gigabytes)
    listing = run_process([*SASVKIT, "speakers", "list", "--exp", "pack", "--speakers", "crowd"], folder)
    print_row("speakers list, 100,000", listing.seconds, "", "", listing.peak_gigabytes, "")


def calls(folder: Path, repeats: int) -> None:
    load = partial(sasvkit.load, folder / "pack", device="cpu", speakers=folder / "crowd")
    systems = {precision: load(precision=precision) for precision in PRECISIONS}
    verify = partial(sasvkit.System.verify, speaker="ann", all_scores=True)
    jobs = {f"verify, {seconds} s": partial(verify, test=folder / f"{seconds}.wav") for seconds in (1, 3, 10, 60)}
    jobs["screen, 16 files"] = partial(sasvkit.System.screen, audio=sorted(folder.glob("clips/*")))
    jobs["identify among 100,000"] = partial(sasvkit.System.identify, audio=(folder / "3.wav").read_bytes())
    for system in systems.values():
        jobs["verify, 1 s"](system)  # loads the models
    print_heading("In a running process", *COLUMNS)
    for title, job in jobs.items():
        is_long = "60 s" in title or "files" in title
        times = time_in_turn({name: partial(job, own) for name, own in systems.items()}, 1 if is_long else repeats)
        print_row(title, times["fp32"], times["int8"], times["fp32"] / times["int8"])

    speakers, minute = systems["fp32"].speakers, soundfile.read(folder / "60.wav", dtype="float32")[0]
    enrolment = speakers.get("ann")
    without_models = {
        "the search alone": partial(speakers.nearest, {name: entry.vector for name, entry in enrolment.items()}, 5),
        "storing one more speaker": partial(speakers.put, "another", enrolment, overwrite=False),
        "removing that one": partial(speakers.remove, "another"),
        "speech detection, 60 s": partial(find_speech, minute),
    }
    for title, seconds in time_in_turn(without_models, repeats).items():
        print_row(title, seconds, "", "")


def run(system: Path, voices: Path, folder: Path, repeats: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "crowd", ignore_errors=True)
    run_process([*SASVKIT, "pack", folder / "pack", "--exp", system, "--overwrite"])
    print(f"export: {run_process([*SASVKIT, 'export', '--exp', folder / 'pack']).seconds:.0f} s")
    write_recordings(voices, folder)
    loaded = sasvkit.load(folder / "pack", precision="int8")
    loaded.enroll("ann", folder / "3.wav", overwrite=True)
    enrol_a_crowd(folder / "pack/speakers", folder / "crowd", len(loaded.embed(folder / "3.wav")))
    processes(folder, voices, repeats)
    calls(folder, repeats)
