"""`prepare-data`: from a corpus's name and folder to data directories."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import cast

from sasvkit.base.errors import SasvkitError
from sasvkit.corpora import CORPORA
from sasvkit.corpora.sets import Corpus, PreparedSet, Request, write_sets
from sasvkit.kaldi.writing import refuse_other_set

_CORPUS_OPTIONS = ("dev_share", "eval_share", "seed", "trials", "name", "audio", "label", "subset")


def prepare(name: str, request: Request) -> list[PreparedSet]:
    """Read the corpus of that name, and write a data directory for each of its sets."""
    if name not in CORPORA:
        raise SasvkitError(f"unknown corpus '{name}'; use {', '.join(CORPORA)}.")
    corpus = cast(Corpus, import_module(f"sasvkit.corpora.{name.replace('-', '_')}"))
    for option in _CORPUS_OPTIONS:
        if getattr(request, option) is not None and option not in corpus.OPTIONS:
            raise SasvkitError(f"--{option.replace('_', '-')} does not apply to {name}; leave it out.")

    remedy = f"give the folder that has {corpus.EXPECTED}"
    if getattr(corpus, "ROOT_IS_FILE", False):
        if not request.root.is_file():
            raise SasvkitError(f"{request.root} is not a file; give the one that has {corpus.EXPECTED}.")
    elif not request.root.is_dir():
        raise SasvkitError(f"{request.root} is not a folder; {remedy}.")
    if request.audio and not request.audio.is_dir():
        raise SasvkitError(f"{request.audio} is not a folder; give --audio the folder that has the recordings.")
    sets = list(corpus.read(_with_absolute_paths(request)))
    if not sets:
        raise SasvkitError(f"{request.root} holds no {name} corpus; {remedy}.")
    if request.trim_silence:
        from sasvkit.corpora.trimming import speech_segments  # here, since it loads the speech detector

        for corpus_set in sets:
            if not request.overwrite:  # now, since trimming reads all the audio
                refuse_other_set(request.output / corpus_set.name, corpus_set.origin)
            corpus_set.segments = speech_segments(corpus_set.name, corpus_set.utterances)
    return write_sets(sets, request.output, request.overwrite)


def _with_absolute_paths(request: Request) -> Request:
    """With these, wav.scp serves from any folder."""
    audio = Path(os.path.abspath(request.audio)) if request.audio else None
    return replace(request, root=Path(os.path.abspath(request.root)), audio=audio)
