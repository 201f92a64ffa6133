"""Gives a new network and its loss the weights of the branch that `training.init_from` names."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from sasvkit.base.config import Config
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.records import BackboneInfo, LossRecord
from sasvkit.branches.networks import read_weights
from sasvkit.branches.trained import TrainedFiles
from sasvkit.models.losses import Objective
from sasvkit.models.network import BranchNetwork
from sasvkit.training.training_set import SpeakerClass


def check_backbone(backbone: BackboneInfo | None, source: TrainedFiles) -> None:
    theirs = source.record.backbone
    if backbone is None or theirs is None or backbone.fingerprints == theirs.fingerprints:
        return
    if backbone.depth != theirs.depth:
        raise SasvkitError(
            f"training.init_from: {source.folder} has {theirs.depth} layers and not {backbone.depth}; "
            f"set model.layers to {theirs.depth}."
        )
    raise SasvkitError(
        f"training.init_from: {source.folder} was trained on another backbone than the one at {backbone.source}; "
        f"set model.backbone to a copy of {theirs.source}."
    )


def _parts_left_new(network: BranchNetwork, weights: dict[str, Tensor]) -> tuple[str, ...]:
    """The beginnings of the names that the source need not have."""
    parts = ["tuned.", "classifier.scale", "classifier.midpoint"]  # further stages, and OC-Softmax's settings
    if network.prompts and not any(name.startswith("prompts.") for name in weights):
        log("The source has no prompts, so they start anew.")
        parts.append("prompts.")
    if any(name.startswith("classifier.") and name not in weights for name in network.state_dict()):
        log("The source's classifier is for another loss, so it starts anew.")
        parts.append("classifier.")
    return tuple(parts)


def inherit_network(network: BranchNetwork, source: TrainedFiles) -> None:
    weights, own = read_weights(source), network.state_dict()
    left_new = _parts_left_new(network, weights)
    taken = {name: weight for name, weight in weights.items() if not name.startswith(left_new)}
    wanted = {name for name in own if not name.startswith(left_new)}
    unfit = sorted(wanted ^ set(taken)) or [name for name in taken if taken[name].shape != own[name].shape]
    if unfit:
        raise SasvkitError(
            f"training.init_from: the weights of {source.folder} do not fit this network ({first_few(unfit)}); "
            "use the model's settings and code that it was trained with."
        )
    tuned = {name: weight for name, weight in weights.items() if name.startswith("tuned.")}
    network.load_state_dict(taken | tuned, strict=False)


def match_classes(classes: Sequence[SpeakerClass], stored: Sequence[SpeakerClass]) -> dict[int, int]:
    """The place in `stored` of each class that is there. A set may be renamed if its speakers' names are unique."""
    places = {stored_class: place for place, stored_class in enumerate(stored)}
    places_by_voice = {stored_class.voice: place for stored_class, place in places.items()}
    own_counts, stored_counts = (Counter(each.voice for each in group) for group in (classes, stored))
    matches = {}
    for number, own in enumerate(classes):
        if own in places:
            matches[number] = places[own]
        elif own_counts[own.voice] == stored_counts[own.voice] == 1:
            matches[number] = places_by_voice[own.voice]
    return matches


def _unchanged_losses(config: Config, source: TrainedFiles) -> set[str]:
    new, old = config.without_folders().training, source.config.without_folders().training
    return {key for key in ("speaker_loss", "spoof_loss") if getattr(new, key) == getattr(old, key)}


@torch.no_grad()
def _inherit_prototypes(
    objective: Objective, stored: dict[str, Tensor], classes: Sequence[SpeakerClass], theirs: Sequence[SpeakerClass]
) -> set[int]:
    """Return the classes that got their prototypes. Those of another shape are of no use."""
    own = objective.prototypes_by_class(len(classes))
    found = [weight for name, weight in stored.items() if name.startswith("speaker_") and name.endswith(".prototypes")]
    if own is None or len(found) != 1 or found[0].shape != (len(theirs) * own.shape[1], own.shape[2]):
        return set()
    matches = match_classes(classes, theirs)
    own[list(matches)] = found[0].unflatten(0, (len(theirs), -1))[list(matches.values())]
    return set(matches)


def inherit_loss(
    objective: Objective, config: Config, classes: Sequence[SpeakerClass], source: TrainedFiles
) -> set[int]:
    """Return the classes whose prototypes the source had. A pack has none, and neither has an older branch."""
    if not source.files.loss_path.is_file():
        return set()
    record, arrays = LossRecord.read_with_arrays(source.files.loss_path)
    stored = {name: torch.from_numpy(array) for name, array in arrays.items()}
    theirs = [SpeakerClass(*fields) for fields in record.classes]
    losses = _unchanged_losses(config, source)
    if [each.voice for each in classes] != [each.voice for each in theirs]:
        losses.discard("speaker_loss")  # any of its weights may have a row for each class
    shapes = {name: weight.shape for name, weight in objective.state_dict().items() if name.split(".")[0] in losses}
    fitting = {name: weight for name, weight in stored.items() if shapes.get(name) == weight.shape}
    objective.load_state_dict(fitting, strict=False)
    return _inherit_prototypes(objective, stored, classes, theirs)
