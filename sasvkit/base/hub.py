"""Finding a model by folder or by Hugging Face id."""

import re
from collections.abc import Sequence
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, shorten


def fetch(source: str, revision: str | None, patterns: Sequence[str], needed: Sequence[str]) -> Path:
    """The folder with the model's files. A cached copy that holds the `needed` files is used without the network."""
    if Path(source).is_dir():
        return Path(source)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise SasvkitError(f"{source} is neither a folder nor a Hugging Face id (owner/name); check the path.")
    import huggingface_hub

    cached = [huggingface_hub.try_to_load_from_cache(source, name, revision=revision) for name in needed]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    log(f"Fetching {source} from the Hugging Face hub")
    try:
        return Path(huggingface_hub.snapshot_download(source, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        reason = shorten(str(error).strip().partition("\n")[0], 100)
        raise SasvkitError(
            f"{source} is no folder here and could not be downloaded ({reason}). Check the name and the network, or "
            f"run `hf download {source} --local-dir DIR` elsewhere and give that folder instead."
        ) from None
