"""The one training loop, for every branch and every phase of its training."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from sasvkit.audio.read import report_narrowband
from sasvkit.base.console import log, progress
from sasvkit.base.errors import SasvkitError
from sasvkit.base.meter import note_loop
from sasvkit.base.parallel import loader_workers
from sasvkit.base.records import AverageResult, CheckpointRecord, EpochResult, EpochSums, Progress, RunIdentity
from sasvkit.base.storage import write_text
from sasvkit.branches.folder import BranchFolder
from sasvkit.training.batches import Batch, Epoch
from sasvkit.training.best_epochs import keep_if_among_best, mean_weights
from sasvkit.training.checkpoint import Checkpoint, Tensors
from sasvkit.training.curves import POINTS_AN_EPOCH, Curves, open_curves
from sasvkit.training.interrupts import keeping_interrupts
from sasvkit.training.learner import Learner
from sasvkit.training.optimiser import Optimiser
from sasvkit.training.phase import Phase, PhaseBuilder
from sasvkit.training.skipping import Skipped
from sasvkit.training.steps import StepResult, add_step, set_means


def describe_epoch(result: EpochResult) -> str:
    each_set = ", ".join(f"{name} {eer:.2%}" for name, eer in result.dev_eers.items())
    dev_eer = f"{result.dev_eer:.2%} ({each_set})" if each_set else f"{result.dev_eer:.2%}"
    return (
        f"{result.phase} epoch {result.epoch}: loss {result.loss:.4f}, "
        f"dev EER {dev_eer}, dev loss {result.dev_loss:.4f}"
    )


def describe_average(result: AverageResult) -> str:
    epochs = ", ".join(map(str, result.epochs))
    return f"the mean of epochs {epochs}: dev EER {result.dev_eer:.2%}, dev loss {result.dev_loss:.4f}"


def _gradient_norm(weights: list[Tensor]) -> Tensor:
    return nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])


class Trainer:
    def __init__(
        self,
        learner: Learner,
        folder: BranchFolder,
        identity: RunIdentity,
        skipped: Skipped,
        backbone_fingerprints: list[str],
    ) -> None:
        self.learner = learner
        self.folder = folder
        self.identity = identity
        self.skipped = skipped
        self.config = learner.branch.config
        self.runtime = learner.runtime
        self.ranks = learner.ranks
        self.progress = Progress(backbone_fingerprints=backbone_fingerprints)
        self._best_weights: list[Tensors] = []
        self._trained_parts: dict[str, list[Tensor]] = {}
        self._curves = Curves(folder.path, None)
        self._resumed_moments: Tensors = {}
        self._narrowband: set[str] = set()
        self._saved_at = time.monotonic()

    def resume(self) -> None:
        checkpoint = Checkpoint.read(self.folder.checkpoint_path)
        if checkpoint.record.progress.backbone_fingerprints != self.progress.backbone_fingerprints:
            raise SasvkitError(
                f"{self.folder.checkpoint_path} was trained on another backbone than {self.config.model.backbone} is "
                "now; restore that backbone, or delete the checkpoint."
            )
        self.progress = checkpoint.record.progress
        self.learner.load_state_dict(checkpoint.weights)
        self._best_weights = checkpoint.best_weights
        self._resumed_moments = checkpoint.moments
        self.skipped.reasons |= self.progress.skipped
        log(f"Resuming {self.folder.path} after step {self.progress.step}")

    def _save(self, moments: Tensors) -> None:
        if self.ranks.is_first:
            self.progress.skipped = self.skipped.reasons
            self.progress.event_sizes = self._curves.flush()
            record = CheckpointRecord(identity=self.identity, progress=self.progress)
            checkpoint = Checkpoint(record, self.learner.state_dict(), self._best_weights, moments)
            checkpoint.write(self.folder.checkpoint_path)
            lines = [f"{describe_epoch(result)}\n" for result in self.progress.history]
            write_text(self.folder.path / "train.log", "".join(lines))
        self._saved_at = time.monotonic()

    def run(self, phases: Sequence[PhaseBuilder]) -> None:
        """Train, and leave the weights of the last phase's best epoch, or the mean of its best ones, in the learner."""
        with open_curves(self.folder.path, self.progress, writes=self.ranks.is_first) as self._curves:
            while self.progress.phase < len(phases):
                phase = phases[self.progress.phase]()
                self._run_phase(phase, is_last=self.progress.phase == len(phases) - 1)
                self.progress.phase += 1
                self.progress.epoch = 0
                self._save(moments={})  # each phase has a new optimiser
        self.learner.restore(self._best_weights[0])
        report_narrowband(sorted(self._narrowband))

    def _run_phase(self, phase: Phase, is_last: bool) -> None:
        optimiser = Optimiser(self.learner, phase, self.config.training)
        optimiser.restore(self._resumed_moments)
        self._resumed_moments = {}
        self._trained_parts = optimiser.parts
        model = self.ranks.averaging_gradients(self.learner)
        while self.progress.epoch < phase.epochs:
            began, first_step = time.monotonic(), self.progress.step
            self._run_epoch(model, optimiser, phase)
            note_loop(phase.name, self.progress.step - first_step, time.monotonic() - began)
            self._end_epoch(phase, may_be_best=is_last)
            self._save(optimiser.moments())
        if len(self._best_weights) > 1:
            self._average_best_epochs(phase)

    def _average_best_epochs(self, phase: Phase) -> None:
        state = self.progress
        assert state.best is not None
        self._best_weights = [mean_weights(self._best_weights)]
        self.learner.restore(self._best_weights[0])
        self.learner.eval()
        dev = phase.validate()
        epochs = sorted(result.epoch for result in [state.best, *state.runners_up])
        state.average = AverageResult(epochs=epochs, dev_eer=dev.eer, dev_loss=dev.loss)

    def _run_epoch(self, model: nn.Module, optimiser: Optimiser, phase: Phase) -> None:
        """What is left of the current epoch."""
        state, settings = self.progress, self.config.runtime
        seed = [self.config.training.seed, state.phase, state.epoch]
        epoch = Epoch(phase.examples, phase.epoch_size, phase.batch_size * phase.accumulation, self.ranks.shard, seed)
        steps_a_point = math.ceil(epoch.size / epoch.examples_per_step / POINTS_AN_EPOCH)
        workers = loader_workers(self.runtime.on_gpu) if settings.workers is None else settings.workers
        title = f"{self.folder.name} {phase.name} epoch {state.epoch + 1}/{phase.epochs}"
        model.train()
        began = time.perf_counter()
        with progress(title, epoch.size, state.position) as advance, keeping_interrupts() as raise_if_interrupted:
            for batch in epoch.batches(state.position, workers, pinned=self.runtime.on_gpu):
                raise_if_interrupted()
                torch.manual_seed(epoch.rng(state.position).integers(2**62))  # for dropout and DSU
                result = self._compute_gradients(model, phase, batch)
                rates = optimiser.step(done=(state.epoch + state.position / epoch.size) / phase.epochs)
                seconds = time.perf_counter() - began

                examples_used = min(epoch.examples_per_step, epoch.size - state.position)
                state.position += examples_used
                state.step += 1
                state.epoch_steps += 1
                state.epoch_loss += result.loss
                add_step(state.epoch_sums, result, rates, epoch.examples_per_step, seconds)
                if state.epoch_steps % steps_a_point == 0:
                    self._curves.add_step(state.step, result, rates, epoch.examples_per_step / seconds)
                advance(examples_used, f"loss {state.epoch_loss / state.epoch_steps:.4f}")
                if time.monotonic() - self._saved_at >= settings.checkpoint_seconds:
                    self._save(optimiser.moments())
                began = time.perf_counter()

    def _backpropagate(self, model: nn.Module, phase: Phase, batch: Batch) -> Tensor:
        """Leave the batch's gradients in the learner, and return its loss."""
        speakers = batch.speakers.to(self.runtime.device, non_blocking=True)
        classes = batch.classes.to(self.runtime.device, non_blocking=True)
        *earlier, last = [partial(phase.layers, part) for part in batch.inputs.chunk(phase.accumulation)]
        loss = model(last, speakers, classes, earlier)
        self.learner.zero_grad()
        with self.learner.keeping_statistics() if earlier else nullcontext():
            loss.backward()
        return loss.detach()

    def _compute_gradients(self, model: nn.Module, phase: Phase, batch: Batch) -> StepResult:
        """Leave the batch's clipped gradients in the learner."""
        if batch.failure:
            self.skipped.add(batch.unusable)
            raise SasvkitError(batch.failure)
        loss = self._backpropagate(model, phase, batch)
        norms = {part: _gradient_norm(weights).to(loss) for part, weights in self._trained_parts.items()}
        norms["all"] = nn.utils.clip_grad_norm_(self.learner.parameters(), self.config.training.clip_norm)

        # One exchange tells every rank the same things, so that all of them stop or all go on.
        own = torch.stack([loss, torch.full_like(loss, len(batch.unusable)), *norms.values()])
        total_loss, total_unusable, *total_norms = self.ranks.total(own).tolist()
        if not math.isfinite(total_loss + sum(total_norms)):
            names = self.ranks.union(dict.fromkeys(batch.names, ""))
            raise SasvkitError(
                f"the loss or its gradient is not finite at step {self.progress.step + 1}, on {' '.join(names)}. "
                "Check that audio, or train again with a lower learning rate; the last checkpoint is whole."
            )
        if total_unusable:
            self.skipped.add(self.ranks.union(batch.unusable))
        self._narrowband.update(batch.narrowband)
        count = self.ranks.shard.count
        return StepResult(total_loss / count, {part: total / count for part, total in zip(norms, total_norms)})

    def _end_epoch(self, phase: Phase, may_be_best: bool) -> None:
        """Validate, keep the weights if they are among the best so far, and move on to the next epoch."""
        state = self.progress
        self.ranks.share_buffers(self.learner)
        self.learner.eval()
        dev = phase.validate()
        if not math.isfinite(dev.loss):
            raise SasvkitError(f"the dev loss is not finite after step {state.step}; train with a lower learning rate.")
        loss = state.epoch_loss / state.epoch_steps
        result = EpochResult(
            phase=phase.name, epoch=state.epoch + 1, loss=loss, dev_eer=dev.eer, dev_loss=dev.loss, dev_eers=dev.eers
        )
        result.step = state.step
        set_means(result, state.epoch_sums, trains_prompts="prompts" in self._trained_parts)
        state.history.append(result)
        self._curves.add_epoch(state.step, result)
        log(f"{self.folder.name} {describe_epoch(result)}")
        if may_be_best:
            keep_if_among_best(state, self._best_weights, self.config.training.average, result, self.learner.snapshot)
        state.epoch += 1
        state.position = 0
        state.epoch_steps = 0
        state.epoch_loss = 0.0
        state.epoch_sums = EpochSums()
