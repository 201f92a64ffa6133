"""The one training loop, for every branch and every phase of its training."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sasvkit.audio.read import report_narrowband
from sasvkit.base.console import log, progress
from sasvkit.base.errors import SasvkitError
from sasvkit.base.parallel import loader_workers
from sasvkit.base.storage import Record, write_text
from sasvkit.branches.folder import BranchFolder
from sasvkit.models.losses import Objective
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.training.batches import Batch, Epoch, Examples
from sasvkit.training.checkpoint import Checkpoint, Progress
from sasvkit.training.ranks import Ranks
from sasvkit.training.skipping import Skipped


@dataclass
class Phase:
    """`layers` turns a batch's inputs into what the branch reads. `validate` gives the dev EER and loss."""

    name: str
    examples: Examples
    layers: Callable[[Any], Iterable[Tensor]]
    validate: Callable[[], tuple[float, float]]
    epochs: int
    batch_size: int
    ramp: float
    lr: float
    prompt_lr: float | None = None  # None leaves the prompts alone
    epoch_size: int | None = None


class Learner(nn.Module):
    """All that is trained: the branch, and the loss's speaker prototypes."""

    def __init__(self, branch: BranchNetwork, objective: Objective, runtime: Runtime) -> None:
        super().__init__()
        self.branch, self.objective, self.runtime = branch, objective, runtime

    def forward(self, layers: Callable[[], Iterable[Tensor]], speakers: Tensor, rejected: Tensor) -> Tensor:
        with self.runtime.autocast():
            embeddings, logits = self.branch(layers())
        return self.objective(embeddings, logits, speakers, rejected)


def schedule(done: float, ramp: float, final: float) -> float:
    """The share of the peak learning rate when `done` of a phase is over: a linear rise, then a cosine decay."""
    shape = done / ramp if done < ramp else (1 + math.cos(math.pi * (done - ramp) / (1 - ramp))) / 2
    return final + (1 - final) * shape


def describe_epoch(entry: Record) -> str:
    return (
        f"{entry['phase']} epoch {entry['epoch']}: loss {entry['loss']:.4f}, "
        f"dev EER {entry['dev_eer']:.2%}, dev loss {entry['dev_loss']:.4f}"
    )


class Trainer:
    def __init__(
        self, learner: Learner, slot: BranchFolder, identity: Record, ranks: Ranks, skipped: Skipped, marks: list[str]
    ) -> None:
        self.learner, self.slot, self.identity, self.ranks, self.skipped = learner, slot, identity, ranks, skipped
        self.config, self.runtime = learner.branch.config, learner.runtime
        self.state = Checkpoint(Progress(backbone_marks=marks))
        self._saved_at = time.monotonic()
        self._narrowband: set[str] = set()

    def resume(self) -> None:
        marks = self.state.progress.backbone_marks
        self.state = Checkpoint.read(self.slot.checkpoint_path)
        if self.state.progress.backbone_marks != marks:
            raise SasvkitError(
                f"{self.slot.checkpoint_path} was trained on another backbone than {self.config.model.backbone} is "
                "now; restore that backbone, or delete the checkpoint."
            )
        self.learner.load_state_dict(self.state.weights)
        self.skipped.reasons |= self.state.progress.skipped
        log(f"Resuming {self.slot.path} after step {self.state.progress.step}")

    def run(self, phases: Sequence[Callable[[], Phase]]) -> None:
        """Train, and leave the best epoch of the last phase in the branch. A phase is built only when it is due."""
        place = self.state.progress
        for number in range(place.phase, len(phases)):
            self._run_phase(phases[number](), competes=number == len(phases) - 1)
            place.phase, place.epoch, self.state.moments = number + 1, 0, {}
            self._save()
        self.learner.branch.load_state_dict(self.state.best_weights)
        report_narrowband(sorted(self._narrowband))

    def _save(self) -> None:
        if self.ranks.leads:
            self.state.progress.skipped = self.skipped.reasons
            self.state.write(self.slot.checkpoint_path, self.identity)
            history = self.state.progress.history
            write_text(self.slot.path / "train.log", "".join(f"{describe_epoch(entry)}\n" for entry in history))
        self._saved_at = time.monotonic()

    def _optimiser(self, phase: Phase) -> torch.optim.Optimizer:
        prompts = self.learner.branch.prompts or nn.Module()
        own = set(prompts.requires_grad_(phase.prompt_lr is not None).parameters())
        groups = [{"params": [weight for weight in self.learner.parameters() if weight not in own], "peak": phase.lr}]
        if own and phase.prompt_lr:
            groups.append({"params": list(prompts.parameters()), "peak": phase.prompt_lr})
        optimiser = torch.optim.AdamW(groups, weight_decay=self.config.training.weight_decay, fused=True)
        self.state.restore_moments(optimiser)
        return optimiser

    def _run_phase(self, phase: Phase, competes: bool) -> None:
        place, training = self.state.progress, self.config.training
        optimiser = self._optimiser(phase)
        model = self.ranks.synchronised(self.learner)
        workers = self.config.runtime.workers
        workers = loader_workers(self.runtime.on_gpu) if workers is None else workers
        while place.epoch < phase.epochs:
            seed = [training.seed, place.phase, place.epoch]
            epoch = Epoch(phase.examples, phase.epoch_size, phase.batch_size, self.ranks.shard, seed)
            model.train()
            title = f"{self.slot.name} {phase.name} epoch {place.epoch + 1}/{phase.epochs}"
            with progress(title, epoch.size, place.position) as advance:
                for position, batch in epoch.batches(place.position, workers, self.runtime.on_gpu):
                    done = (place.epoch + position / epoch.size) / phase.epochs
                    for group in optimiser.param_groups:
                        group["lr"] = group["peak"] * schedule(done, phase.ramp, training.final_lr)
                    torch.manual_seed(epoch.rng(position).integers(2**62))
                    place.epoch_loss += self._step(model, optimiser, phase, batch)
                    place.position = min(position + epoch.stride, epoch.size)
                    place.step, place.epoch_steps = place.step + 1, place.epoch_steps + 1
                    advance(place.position - position, f"loss {place.epoch_loss / place.epoch_steps:.4f}")
                    if time.monotonic() - self._saved_at >= self.config.runtime.checkpoint_seconds:
                        self.state.capture(self.learner, optimiser)
                        self._save()
            self._end_epoch(phase, competes)
            self.state.capture(self.learner, optimiser)
            self._save()

    def _step(self, model: nn.Module, optimiser: torch.optim.Optimizer, phase: Phase, batch: Batch) -> float:
        if batch.failure:
            self.skipped.add(batch.unusable)
            raise SasvkitError(batch.failure)
        labels = (values.to(self.runtime.device, non_blocking=True) for values in (batch.speakers, batch.rejected))
        loss = model(lambda: phase.layers(batch.inputs), *labels)
        optimiser.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.learner.parameters(), self.config.training.clip_norm)
        facts = torch.stack([loss.detach(), norm, torch.full_like(norm, len(batch.unusable))])
        total_loss, total_norm, unusable = self.ranks.total(facts).tolist()
        if not math.isfinite(total_loss + total_norm):
            names = self.ranks.union(dict.fromkeys(batch.names, ""))
            raise SasvkitError(
                f"the loss or its gradient is not finite at step {self.state.progress.step + 1}, on {' '.join(names)}. "
                "Check that audio, or train again with a lower learning rate; the last checkpoint is whole."
            )
        optimiser.step()
        if unusable:
            self.skipped.add(self.ranks.union(batch.unusable))
        self._narrowband.update(batch.narrowband)
        return total_loss / self.ranks.shard.count

    def _end_epoch(self, phase: Phase, competes: bool) -> None:
        place = self.state.progress
        self.ranks.share_buffers(self.learner)
        self.learner.eval()
        eer, dev_loss = phase.validate()
        if not math.isfinite(dev_loss):
            raise SasvkitError(f"the dev loss is not finite after step {place.step}; train with a lower learning rate.")
        loss = place.epoch_loss / place.epoch_steps
        entry = {"phase": phase.name, "epoch": place.epoch + 1, "loss": loss, "dev_eer": eer, "dev_loss": dev_loss}
        place.history.append(entry)
        log(f"{self.slot.name} {describe_epoch(entry)}")
        if competes and (not place.best or (eer, dev_loss) < (place.best["dev_eer"], place.best["dev_loss"])):
            place.best = entry
            self.state.best_weights = {key: value.clone() for key, value in self.learner.branch.state_dict().items()}
        place.epoch, place.position, place.epoch_loss, place.epoch_steps = place.epoch + 1, 0, 0.0, 0
