"""`prepare-data`: from a corpus's name and folder to data directories."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import cast

from sasvkit.base.errors import SasvkitError
from sasvkit.corpora import CORPORA
from sasvkit.corpora.sets import Corpus, PreparedSet, Request, write_sets

_CORPUS_OPTIONS = ("dev_share", "eval_share", "seed", "trials")


def prepare(name: str, request: Request) -> list[PreparedSet]:
    """Read the corpus of that name, and write a data directory for each of its sets."""
    if name not in CORPORA:
        raise SasvkitError(f"unknown corpus '{name}'; use {', '.join(CORPORA)}.")
    corpus = cast(Corpus, import_module(f"sasvkit.corpora.{name}"))
    for option in _CORPUS_OPTIONS:
        if getattr(request, option) is not None and option not in corpus.OPTIONS:
            raise SasvkitError(f"--{option.replace('_', '-')} does not apply to {name}; leave it out.")

    remedy = f"give the folder that has {corpus.EXPECTED}"
    if not request.root.is_dir():
        raise SasvkitError(f"{request.root} is not a folder; {remedy}.")
    absolute_root = Path(os.path.abspath(request.root))  # so that wav.scp serves from any folder
    sets = list(corpus.read(replace(request, root=absolute_root)))
    if not sets:
        raise SasvkitError(f"{request.root} holds no {name} corpus; {remedy}.")
    return write_sets(sets, request.output, request.overwrite)
