"""Finds a model's files in a folder or, by its id, on the Hugging Face hub."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few, shorten

# The files in which transformers saves weights, best first. An index lists the shards of a large model.
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ANY_WEIGHTS = "model.safetensors or pytorch_model.bin"
LONGEST_WAIT = 86_400  # seconds


def _cached_folder(source: str, revision: str | None, name: str) -> Path | None:
    """The snapshot folder in the hub's cache, if it holds the file `name`."""
    import huggingface_hub

    path = huggingface_hub.try_to_load_from_cache(source, name, revision=revision)
    return Path(path.removesuffix(name)) if isinstance(path, str) else None


@contextmanager
def _asking_the_hub(source: str, problem: str) -> Iterator[None]:
    from huggingface_hub import constants

    # Behind a slow mirror, people set these to years. The HTTP client overflows on that, and then cannot connect.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_WAIT)
    try:
        yield
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        reason = shorten(str(error).strip().partition("\n")[0], 200)
        raise SasvkitError(
            f"{problem} could not be downloaded ({reason}). Check the name and the network, or "
            f"run `hf download {source} --local-dir DIR` elsewhere and give that folder instead."
        ) from None


def _partial_cache(source: str, missing: Sequence[str]) -> str:
    return f"the Hugging Face cache holds only part of {source}, and the rest ({first_few(missing)})"


def fetch(source: str, revision: str | None, patterns: Sequence[str], needed: Sequence[str]) -> Path:
    """The folder with the model's files.

    A cached copy that holds all the `needed` files is used without the network. Otherwise the files that match
    `patterns` are downloaded.
    """
    if Path(source).is_dir():
        return Path(source)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise SasvkitError(f"{source} is neither a folder nor a Hugging Face id (owner/name); check the path.")
    import huggingface_hub

    cached = {name: _cached_folder(source, revision, name) for name in needed}
    missing = [name for name in needed if cached[name] is None]
    folder = cached[needed[0]]
    if folder and not missing:
        return folder

    log(f"Fetching {source} from the Hugging Face hub")
    problem = _partial_cache(source, missing) if any(cached.values()) else f"{source} is no folder here and"
    with _asking_the_hub(source, problem):
        folder = Path(huggingface_hub.snapshot_download(source, revision=revision, allow_patterns=list(patterns)))
    missing = [name for name in needed if not (folder / name).is_file()]
    if missing:
        # Offline, the client returns whatever is cached. Only a hub that answers shows that the file does not exist.
        with _asking_the_hub(source, _partial_cache(source, missing)):
            huggingface_hub.list_repo_files(source, revision=revision)
        raise SasvkitError(f"{source} on the Hugging Face hub has no {first_few(missing)}; check the name.")
    return folder


def _shards(path: Path) -> list[str]:
    """The names of the files that hold the weights: those that an index lists, or else the file's own."""
    if not path.name.endswith(".index.json"):
        return [path.name]
    try:
        return sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
    except ValueError, KeyError, TypeError, AttributeError:
        raise SasvkitError(f"{path} is damaged; delete it and download the model again.") from None


def fetch_weights(source: str, revision: str | None) -> list[Path]:
    """The files with a transformers model's weights. Only one format is downloaded, and none if one is here."""
    folder = fetch(source, revision, ["config.json"], ["config.json"])
    missing: list[str] = []
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            shards = _shards(folder / name)
            absent = [shard for shard in shards if not (folder / shard).is_file()]
            if not absent:
                return [folder / shard for shard in shards]
            missing = missing or absent
    missing = missing or [ANY_WEIGHTS]
    if Path(source).is_dir():
        raise SasvkitError(f"{source} has no {first_few(missing)}; copy or download all of the model's files.")
    import huggingface_hub

    with _asking_the_hub(source, _partial_cache(source, missing)):
        published = huggingface_hub.list_repo_files(source, revision=revision)
    for name in WEIGHT_FILES:
        if name in published:
            shards = _shards(fetch(source, revision, [name], [name]) / name)
            folder = fetch(source, revision, shards, shards)
            return [folder / shard for shard in shards]
    raise SasvkitError(f"{source} on the Hugging Face hub has no {ANY_WEIGHTS}; use a model in transformers' format.")


def published_files(source: str, revision: str | None) -> list[str]:
    """The names of a model's files on the hub. Without the network, they are those in the cache."""
    import huggingface_hub

    with _asking_the_hub(source, f"{source} is no folder here and"):
        try:
            return huggingface_hub.list_repo_files(source, revision=revision)
        except Exception as error:
            try:
                folder = huggingface_hub.snapshot_download(source, revision=revision, local_files_only=True)
            except FileNotFoundError:
                raise error from None
            return [path.name for path in Path(folder).iterdir()]
