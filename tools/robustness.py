"""How often `verify` accepts a set's trials when their clips are made more like real recordings.

Run it in the folder that holds data/ and exp/. It needs ffmpeg, prints a Markdown table, and changes nothing.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import sasvkit
from sasvkit.audio.codecs import Codec, transcode
from sasvkit.audio.read import SAMPLE_RATE, read_audio
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import read_key
from tools.bench.measure import print_heading, print_row

ROOM_NOISE = 0.02  # of the speech's RMS, or 34 dB below it
G711 = Codec("pcm_mulaw", "wav", 8000, 64)
OPUS = Codec("libopus", "ogg", SAMPLE_RATE, 16)
RNG = np.random.default_rng(0)

Clips = list[np.ndarray]


@dataclass
class Claim:
    """A speaker's enrolment clip, and some of the clips that the list tries against it."""

    enrolment: np.ndarray
    targets: Clips
    nontargets: Clips
    spoofs: Clips


def read_claims(folder: Path, count: int) -> list[Claim]:
    """One claim for each speaker, with up to `count` clips of each class."""
    data, trials = DataDir.read(folder), read_key(folder / "trials")
    rows = {name: row for row, name in enumerate(data.ids.to_pylist())}
    speakers = data.column("utt2spk").to_pylist()
    tests = defaultdict(list)
    for enrol, test, label in zip(trials.enrol.to_pylist(), trials.test.to_pylist(), trials.labels.tolist()):
        tests[rows[enrol], label].append(rows[test])

    def read(row: int) -> np.ndarray:
        return read_audio(data[int(row)], False).samples

    def some(enrolment: int, label: int) -> Clips:
        return [read(row) for row in RNG.permutation(tests[enrolment, label])[:count]]

    enrolments = {speakers[row]: row for row, _ in tests}.values()
    return [Claim(read(row), *(some(row, label) for label in (TARGET, NONTARGET, SPOOF))) for row in enrolments]


def with_pauses(clips: Clips, seconds: float) -> np.ndarray:
    """The clips with room noise before, between and after them."""

    def pause() -> np.ndarray:
        return ROOM_NOISE * clips[0].std() * RNG.standard_normal(int(seconds * SAMPLE_RATE), np.float32)

    return np.concatenate([pause(), *(part for clip in clips for part in (clip, pause()))])


def a_minute(clips: Clips, middle: Clips) -> np.ndarray:
    """The clips over and over in random order, with `middle` halfway."""
    count = int(55 * SAMPLE_RATE / len(clips[0]))
    chosen = [clips[number] for number in RNG.integers(len(clips), size=count)]
    return with_pauses([*chosen[: count // 2], *middle, *chosen[count // 2 :]], 0.3)


def coded(clips: Clips, codec: Codec) -> Clips:
    return transcode(clips, [codec] * len(clips))


def after_genuine(claim: Claim, spoof: np.ndarray) -> Clips:
    return [with_pauses([claim.targets[0], spoof], 2)]


# Each condition's test recordings. Those of CALLS are tried against an enrolment that came by telephone too.
CONDITIONS: dict[str, Callable[[Claim], Clips]] = {
    "Targets as they are": lambda claim: claim.targets,
    "Targets between 4 s of room noise": lambda claim: [with_pauses([clip], 4) for clip in claim.targets],
    "Targets through Opus at 16 kbit/s": lambda claim: coded(claim.targets, OPUS),
    "Targets through G.711": lambda claim: coded(claim.targets, G711),
    "Two target clips through G.711": lambda claim: coded([np.concatenate(claim.targets[:2])], G711),
    "A minute of the target": lambda claim: [a_minute(claim.targets, [])],
    "A minute of the target around one spoof": lambda claim: [a_minute(claim.targets, claim.spoofs[:1])],
    "The target, then a spoof 30 dB quieter": lambda claim: after_genuine(claim, 0.03 * claim.spoofs[0]),
    "The target, then 1.5 s of a spoof": lambda claim: after_genuine(claim, claim.spoofs[0][: 3 * SAMPLE_RATE // 2]),
    "Spoofs through G.711": lambda claim: coded(claim.spoofs, G711),
}
CALLS: dict[str, Callable[[Claim], Clips]] = {
    "Targets, and the enrolment, through G.711": lambda claim: coded(claim.targets, G711),
    "Non-targets, and the enrolment, through G.711": lambda claim: coded(claim.nontargets, G711),
}


def enrol(system: sasvkit.System, clips: Clips) -> list[int]:
    """Enrol each clip under its number, and return the numbers of those that were not refused."""
    enrolled = []
    for number, clip in enumerate(clips):
        try:
            system.enroll(str(number), clip, SAMPLE_RATE, overwrite=True)
            enrolled.append(number)
        except sasvkit.SasvkitError as refusal:
            print(refusal)
    return enrolled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exp", default="exp")
    parser.add_argument("--data", type=Path, default=Path("data/eval"))
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--clips", type=int, default=4, help="of each class, for each speaker")
    options = parser.parse_args()
    claims = read_claims(options.data, options.clips)
    enrolments = [claim.enrolment for claim in claims]
    print_heading("verify at strict", "Recording", "Trials", "Accepted", "Called spoofed")
    with tempfile.TemporaryDirectory() as speakers:
        system = sasvkit.load(options.exp, speakers=speakers, precision=options.precision)
        for conditions, clips in ((CONDITIONS, enrolments), (CALLS, coded(enrolments, G711))):
            enrolled = enrol(system, clips)
            for name, recordings in conditions.items():
                reasons = Counter()
                for number in enrolled:
                    decisions = system.verify(recordings(claims[number]), speaker=str(number), sample_rate=SAMPLE_RATE)
                    reasons.update("accepted" if decision.accepted else decision.reason for decision in decisions)
                print_row(name, reasons.total(), reasons["accepted"], reasons["spoofed"])


if __name__ == "__main__":
    main()
