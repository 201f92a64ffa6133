"""A file is heard whole or refused, whatever its format and its name."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from sasvkit.audio.read import read_audio, read_file
from sasvkit.base.errors import AudioError
from sasvkit.kaldi.datadir import Utterance
from tests.audio.recordings import by_ffmpeg, by_soundfile, speech, starting_late
from tests.support import RATE, SHARED, needs_shared, run, save, write

SECONDS = 5
SPEECH = speech(0, SECONDS)
# Files whose header or structure says where they end.
WITH_LENGTH = {
    "wav": lambda: by_soundfile(SPEECH, "WAV"),
    "rf64": lambda: by_soundfile(SPEECH, "RF64"),
    "w64": lambda: by_soundfile(SPEECH, "W64"),
    "aiff": lambda: by_soundfile(SPEECH, "AIFF"),
    "caf": lambda: by_soundfile(SPEECH, "CAF"),
    "au": lambda: by_soundfile(SPEECH, "AU"),
    "sphere": lambda: by_soundfile(SPEECH, "NIST"),
    "flac": lambda: by_soundfile(SPEECH, "FLAC"),
    "wavpack": lambda: by_ffmpeg(SPEECH, "wv", "wavpack"),
    "vorbis": lambda: by_soundfile(SPEECH, "OGG"),
    "opus": lambda: by_ffmpeg(SPEECH, "ogg", "libopus"),
    "late vorbis": lambda: starting_late(content("vorbis"), 1.5),
    "late opus": lambda: starting_late(content("opus"), 60),
    "mp3": lambda: by_ffmpeg(SPEECH, "mp3", "libmp3lame"),
    "m4a": lambda: by_ffmpeg(SPEECH, "ipod", "aac"),
    "fragmented m4a": lambda: by_ffmpeg(SPEECH, "ipod", "aac", movflags="empty_moov"),
    "webm": lambda: by_ffmpeg(SPEECH, "webm", "libopus"),
    "g722 in wav": lambda: by_ffmpeg(SPEECH, "wav", "g722"),
    "mp3 in wav": lambda: by_ffmpeg(SPEECH, "wav", "libmp3lame"),
}
WITHOUT_LENGTH = {
    "piped wav": lambda: by_ffmpeg(SPEECH, "wav", "pcm_s16le", piped=True),
    "piped aiff": lambda: by_ffmpeg(SPEECH, "aiff", "pcm_s16be", piped=True),
    "piped flac": lambda: by_ffmpeg(SPEECH, "flac", "flac", piped=True),
    "piped vbr mp3": lambda: by_ffmpeg(SPEECH, "mp3", "libmp3lame", 44_100, piped=True, vbr=True),
    "piped webm": lambda: by_ffmpeg(SPEECH, "webm", "libopus", piped=True),
    "aac": lambda: by_ffmpeg(SPEECH, "adts", "aac"),
    "wav of size 0": lambda: content("wav")[:40] + bytes(4) + content("wav")[44:],
}
FORMATS = WITH_LENGTH | WITHOUT_LENGTH
FAULTS = SHARED.parent / "faults"


@cache
def content(name):
    return FORMATS[name]()


def decode(file_content, name="recording.ogg"):
    """The name is wrong for nearly every format, which must not matter."""
    Path(name).write_bytes(file_content)
    return read_file(name).samples


def likeness(samples, part):
    """The correlation with `part` at the place in `samples` that is most like it."""
    start = signal.correlate(samples, part, "valid").argmax()
    return np.corrcoef(samples[start : start + len(part)], part)[0, 1]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_heard_from_its_start_to_its_end(name):
    samples = decode(content(name))
    assert len(SPEECH) <= len(samples) < len(SPEECH) + 0.2 * RATE
    assert likeness(samples[: 2 * RATE], SPEECH[:RATE]) > 0.9
    assert likeness(samples[-2 * RATE :], SPEECH[-RATE:-100]) > 0.9


@pytest.mark.parametrize(
    ("file_format", "subtype", "endian", "tolerance"),
    [
        *(("WAV", subtype, None, 0) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        ("WAV", "PCM_16", "BIG", 0),
        ("WAVEX", "PCM_24", None, 0),
        ("FLAC", "PCM_16", None, 0),
        ("FLAC", "PCM_24", None, 0),
        ("AIFF", "PCM_16", None, 0),
        ("NIST", "ULAW", None, 0),
        ("OGG", "VORBIS", None, 1e-5),
        ("MP3", None, None, 1e-5),
    ],
)
@pytest.mark.parametrize("length", [3001, 40_077])
def test_samples_are_libsndfiles(file_format, subtype, endian, tolerance, length):
    file_content = by_soundfile(SPEECH[:length], file_format, subtype, endian=endian)
    expected, _ = soundfile.read(io.BytesIO(file_content), dtype="float32")
    np.testing.assert_allclose(decode(file_content), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", WITH_LENGTH)
def test_a_file_cut_in_half_is_refused(name):
    with pytest.raises(AudioError, match=r"^cut\.wav .*(cut short|damaged)"):
        decode(content(name)[: len(content(name)) // 2], "cut.wav")


def test_a_wav_cut_between_two_packets_is_refused():
    with pytest.raises(AudioError, match="cut short"):
        decode(content("wav")[: 44 + 2**16])


@pytest.mark.parametrize("name", ["flac", "piped flac", "vorbis", "opus", "mp3"])
def test_a_file_that_lost_a_block_is_refused(name):
    middle = len(content(name)) // 2
    with pytest.raises(AudioError, match=r"cut short|damaged"):
        decode(content(name)[:middle] + bytes(2048) + content(name)[middle + 2048 :])


@pytest.mark.parametrize("first", FORMATS)
def test_joined_files_are_heard_whole_or_refused(first):
    for second in dict.fromkeys([first, "wav", "flac", "opus", "m4a", "mp3", "piped vbr mp3", "aac"]):
        try:
            samples = decode(content(first) + content(second))
        except AudioError:
            continue
        assert len(samples) == pytest.approx(2 * len(SPEECH), abs=0.4 * RATE), second
        assert likeness(samples[-2 * RATE :], SPEECH[-RATE:-100]) > 0.9, second


def test_a_change_of_rate_or_channels_is_refused():
    mono = by_ffmpeg(SPEECH, "mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    faster = by_ffmpeg(SPEECH, "mp3", "libmp3lame", 24_000, write_xing="0", id3v2_version="0")
    stereo = by_soundfile(np.outer(SPEECH, [1, 1]), "MP3")
    for second in (faster, stereo):
        with pytest.raises(AudioError, match="joined"):
            decode(mono + second)


def test_a_wav_that_declares_only_part_of_its_samples_is_refused():
    with pytest.raises(AudioError, match="goes on after"):
        decode(content("wav")[:40] + (2 * RATE).to_bytes(4, "little") + content("wav")[44:])


def test_a_file_with_two_audio_tracks_is_refused():
    with pytest.raises(AudioError, match="2 audio tracks"):
        decode(by_ffmpeg(SPEECH, "mp4", "aac", tracks=2))


@pytest.mark.parametrize("name", ["wav", "flac", "mp3", "piped vbr mp3", "aac"])
def test_tags_change_nothing(name):
    picture = np.random.default_rng(0).bytes(2**14)
    id3v2 = b"ID3\3\0\0\0\1\0\0" + picture
    ape = b"APETAGEX" + bytes(24) + picture
    id3v1 = b"TAG" + b"x" * 125
    clean = decode(content(name))
    for tagged in (id3v2 + content(name), content(name) + id3v1, content(name) + ape):
        samples = decode(tagged)
        np.testing.assert_array_equal(samples[: len(clean)], clean)
        assert len(samples) < len(clean) + 576  # before a large tag, FFmpeg keeps an MP3's last padding


def test_zeros_before_an_mp3_change_nothing():
    mp3 = by_soundfile(SPEECH, "MP3")
    np.testing.assert_array_equal(decode(bytes(300) + mp3), decode(mp3))


@pytest.mark.parametrize("file_format", ["WAV", "OGG"])
def test_many_channels_are_read(file_format):
    samples = decode(by_soundfile(np.outer(SPEECH[:RATE], np.ones(10)), file_format))
    np.testing.assert_allclose(samples, SPEECH[:RATE], atol=0.02)


def test_a_long_live_recording_is_not_taken_for_a_cut_one():
    long = np.tile(SPEECH, 60)
    assert len(decode(by_ffmpeg(long, "matroska", "pcm_u8", 8000, piped=True))) == len(long)


def test_chunks_after_a_wavs_audio_change_nothing():
    notes = b"LIST" + (1000).to_bytes(4, "little") + b"caf\xe9" * 250
    np.testing.assert_array_equal(decode(content("wav") + notes), decode(content("wav")))


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.wav",
        "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\nother.wav\n#EXT-X-ENDLIST",
    ],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.wav"])
def test_a_playlist_is_not_followed(playlist, name):
    save("other.wav", SPEECH)
    with pytest.raises(AudioError, match="not audio"):
        read_file(write(name, playlist))


def test_a_name_is_never_taken_for_one_of_ffmpegs_protocols():
    save("other.wav", SPEECH)
    with pytest.raises(AudioError, match="does not exist"):
        read_file("concat:other.wav")


@pytest.mark.parametrize("name", [name for name in FORMATS if "vbr" not in name])
def test_a_segment_is_that_part_of_the_whole_recording(name):
    whole = decode(content(name), "tape")
    segment = read_audio(Utterance("late", "tape", 3.5, 4.75)).samples
    edge = 200  # the resampler sees a segment's ends
    expected = whole[56_000:76_000]
    np.testing.assert_allclose(segment[edge:-edge], expected[edge:-edge], atol=1e-3)


@needs_shared
@pytest.mark.parametrize(
    ("folder", "seconds"),
    [("flac-asvspoof2021-peak", 0.768), ("flac-unknown-length", 1), ("wav-g722", 1), ("wav-size-zero", 1)],
)
def test_files_that_libsndfile_rejects_are_read(folder, seconds, monkeypatch):
    monkeypatch.chdir(FAULTS / folder)
    assert "1 utterance, no faults" in run("validate-data --decode data").out
    samples = read_file(next(Path().glob("a.*"))).samples
    assert len(samples) == round(seconds * RATE)
    if "peak" in folder:
        assert samples[5000] == -1


@needs_shared
def test_real_piped_and_joined_mp3s_are_not_heard_in_part():
    assert len(read_file(FAULTS / "mp3-vbr-no-header/a.mp3").samples) / RATE == pytest.approx(4.1, abs=0.1)
    with pytest.raises(AudioError, match="joined"):
        read_file(FAULTS / "mp3-joined/a.mp3")
