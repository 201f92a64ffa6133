"""VoxCeleb 1 and 2, as WAV or M4A. An id is `<speaker>/<video>/<number>.wav`, as in the official trial lists."""

from collections.abc import Iterator

import pandas as pd

from sasvkit.audio.read import audio_files
from sasvkit.corpora.protocols import read_trial_frame
from sasvkit.corpora.sets import CorpusSet, Request, is_among
from sasvkit.corpora.splitting import split_speakers

EXPECTED = "wav/<speaker>/<video>/00001.wav or dev/aac/<speaker>/<video>/00001.m4a"
OPTIONS = ("dev_share", "seed", "trials")
DEFAULT_SHARES = {"dev": 0.01}
_IN_TEST_FOLDER = r"(?:^|[/_])test(?:_\w+)?/.*/.*/"  # such as test/ or vox1_test_wav/


def read(request: Request) -> Iterator[CorpusSet]:
    """The speakers of the trial list, and those in a test folder, are the eval set and are never trained on."""
    files = pd.Series([file for file in audio_files(request.root) if file.count("/") >= 2], dtype="str")
    if files.empty:
        return
    utterances = pd.DataFrame({"id": _ids(files), "path": f"{request.root}/" + files, "label": "bonafide"})
    utterances["speaker"] = _speakers(utterances.id)
    utterances["session"] = utterances.id.str.replace(r"/[^/]*$", "", regex=True)
    utterances["is_eval"] = files.str.contains(_IN_TEST_FOLDER)
    # Where a clip is there in two formats, the WAV is kept, because it decodes faster.
    utterances["is_wav"] = files.str.endswith(".wav")
    utterances = utterances.sort_values("is_wav", kind="stable").drop_duplicates("id", keep="last")

    trials = None
    if request.trials:
        trials = read_trial_frame(request.trials)
        trials = trials.assign(enrol=_ids(trials.enrol), test=_ids(trials.test))
        tested_speakers = _speakers(pd.concat([trials.enrol, trials.test]))
        utterances["is_eval"] |= is_among(utterances.speaker, tested_speakers)

    if not utterances.is_eval.all():
        yield from split_speakers(utterances[~utterances.is_eval], request, DEFAULT_SHARES)
    if request.trials or utterances.is_eval.any():
        yield CorpusSet("eval", request.trials or request.root, utterances[utterances.is_eval], trials)


def _ids(files: pd.Series) -> pd.Series:
    last_three_parts = files.str.replace(r"^.*/([^/]+/[^/]+/[^/]+)$", r"\1", regex=True)
    return last_three_parts.str.replace(r"\.\w+$", ".wav", regex=True)


def _speakers(ids: pd.Series) -> pd.Series:
    return ids.str.replace(r"/.*", "", regex=True)
