"""Prototypes for speakers that have none: the mean of the embeddings that the starting branch gives their clips.

Random prototypes would pull a trained embedding apart in the first steps.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sasvkit.audio.signals import Signals
from sasvkit.base.console import progress
from sasvkit.base.errors import AudioError
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.models.inference import NetworkRunner
from sasvkit.training.ranks import Ranks
from sasvkit.training.training_set import TrainingSet, Version

CLIPS_A_CLASS = 4
SUB_CENTRE_SPREAD = 0.1  # as a share of a prototype's length; equal sub-centres would never part


def _choose_clips(train: TrainingSet, classes: Sequence[int], seed: int) -> list[tuple[int, Version]]:
    """A few random clips of each class, without augmentation, each with its class."""
    rows_by_speaker: dict[int, list[int]] = defaultdict(list)
    for row in np.random.default_rng(seed).permutation(train.rows).tolist():
        own_rows = rows_by_speaker[int(train.speakers[row])]
        if len(own_rows) < CLIPS_A_CLASS:
            own_rows.append(row)
    clips = []
    for number in classes:
        speed_index, speaker = divmod(number, train.speaker_count)
        clips += [(number, train.original(row, speed_index)) for row in rows_by_speaker[speaker]]
    return clips


def _embedding_sums(runner: NetworkRunner, train: TrainingSet, clips: list[tuple[int, Version]]) -> Tensor:
    """(classes, E). Unusable clips are passed over, since training will report them."""
    [(name, network)] = runner.networks.items()
    folders = {version.folder: train.folders[version.folder] for _, version in clips}
    signals = {place: Signals(each.data, each.rows, True, speed=each.speed) for place, each in folders.items()}
    heard: list[int] = []

    def read(clip: tuple[int, Version]) -> np.ndarray | None:
        _, version = clip
        try:
            return signals[version.folder](version.row)
        except AudioError:
            return None

    def usable_signals() -> Iterator[np.ndarray]:
        with progress("Embedding speakers for their prototypes", len(clips)) as advance:
            for (number, _), signal in zip(clips, prefetch(read, clips, reading_threads())):
                advance()
                if signal is not None:
                    heard.append(number)
                    yield signal

    sums = np.zeros((len(train.classes), network.head.size), np.float32)
    pending = usable_signals()
    first = next(pending, None)
    if first is not None:
        embeddings = runner(chain([first], pending))[name].pooled().embeddings
        np.add.at(sums, heard, embeddings)
    return torch.from_numpy(sums)


@torch.no_grad()
def set_to_mean_embeddings(
    prototypes: Tensor, classes: Sequence[int], runner: NetworkRunner, train: TrainingSet, ranks: Ranks, seed: int
) -> None:
    """Change the rows `classes` of `prototypes` (classes, sub-centres, E). `runner` runs the starting branch."""
    clips = _choose_clips(train, classes, seed)
    sums = ranks.total(_embedding_sums(runner, train, clips[ranks.shard.share])).cpu()
    was_heard = sums.any(dim=1)
    directions = F.normalize(sums[was_heard])[:, None]
    random = prototypes[was_heard]
    if prototypes.shape[1] > 1:
        directions = F.normalize(directions + SUB_CENTRE_SPREAD * F.normalize(random, dim=2), dim=2)
    # They keep their length, which sets how fast Adam turns them.
    prototypes[was_heard] = directions * random.norm(dim=2, keepdim=True)
