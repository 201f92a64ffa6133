"""The table of the kinds of branch."""

import shutil
from pathlib import Path

from sasvkit.branches.embedding_fusion import EmbeddingFusionBranch
from sasvkit.branches.interface import Branch
from sasvkit.branches.pretrained.aasist import AasistBranch
from sasvkit.branches.pretrained.function import FunctionBranch
from sasvkit.branches.pretrained.onnx_speaker import OnnxSpeakerBranch
from sasvkit.branches.pretrained.transformers_model import TransformersBranch
from sasvkit.branches.stored_lists import StoredListsBranch
from sasvkit.branches.trained import TrainedBranch

# The first kind that recognises a folder opens it. No kind imports torch until its model is loaded.
KINDS: tuple[type[Branch], ...] = (
    StoredListsBranch,
    EmbeddingFusionBranch,
    TrainedBranch,
    OnnxSpeakerBranch,
    AasistBranch,
    TransformersBranch,
    FunctionBranch,
)


def open_branch(folder: Path) -> Branch | None:
    """None if the folder holds no finished branch."""
    for kind in KINDS:
        if kind.is_in(folder):
            return kind(folder)
    return None


def remove_branch(folder: Path) -> None:
    """Delete the branch's own files, so that one of any kind can take its place. Its scores stay, and become stale."""
    for kind in KINDS:
        for name in kind.FILES:
            if (folder / name).is_dir():
                shutil.rmtree(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
