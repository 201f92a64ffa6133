"""A network with its loss: all that is trained."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sasvkit.models.losses import Objective
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.training.checkpoint import Tensors
from sasvkit.training.ranks import Ranks

Layers = Callable[[], Iterable[Tensor]]  # computes the layer outputs (B, T, D) of some windows
OBJECTIVE = "objective."


class Learner(nn.Module):
    """Checkpoints name its weights after the attributes `branch` and `objective`."""

    def __init__(self, network: BranchNetwork, objective: Objective, runtime: Runtime, ranks: Ranks) -> None:
        super().__init__()
        self.branch = network.place(runtime)
        self.objective = objective
        self.runtime = runtime
        self.ranks = ranks

    def _pool(self, layers: Layers) -> Tensor:
        with self.runtime.autocast():
            return self.branch.pool(layers())

    def _pool_without_activations(self, layers: Layers) -> Tensor:
        """The backward pass computes them again, with the same random choices."""
        on_device = torch.empty(0, device=self.runtime.device)  # tells `checkpoint` whose random state to keep
        # Stopping early works by an exception, which would be taken for a failure of a user's own head.
        return checkpoint(lambda _: self._pool(layers), on_device, use_reentrant=False, early_stop=False)

    def forward(self, layers: Layers, speakers: Tensor, classes: Tensor, earlier: Sequence[Layers] = ()) -> Tensor:
        """The loss of one step. `layers` is called here, so that DDP sees the prompts being used.

        Each rank pools its own windows, which is nearly all of the work. Everything after that runs on the windows of
        all ranks, because batch normalisation and a weighted mean of losses depend on the whole batch.

        Gradient accumulation joins its parts at the same place. `layers` is then the last part of the batch and
        `earlier` has the others. Only one part's activations are in memory at a time.
        """
        parts = [*map(self._pool_without_activations, earlier), self._pool(layers)]
        embeddings, logits = self.branch.embed(self.ranks.gather(torch.cat(parts)))
        return self.objective(embeddings, logits, self.ranks.gather(speakers), self.ranks.gather(classes))

    @contextmanager
    def keeping_statistics(self) -> Iterator[None]:
        """For a backward pass that pools windows again, so that running statistics do not count them twice."""
        before = [buffer.clone() for buffer in self.branch.buffers()]
        yield
        for buffer, value in zip(self.branch.buffers(), before):
            buffer.copy_(value)

    def snapshot(self) -> Tensors:
        """A copy of the network's weights under their own names, and of the loss's after `objective.`."""
        weights = self.branch.state_dict() | self.objective.state_dict(prefix=OBJECTIVE)
        return {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def restore(self, snapshot: Tensors) -> None:
        """The loss stays as it is if the snapshot, as in an older checkpoint, has only the network."""
        of_loss = {name: weight for name, weight in snapshot.items() if name.startswith(OBJECTIVE)}
        self.branch.load_state_dict({name: weight for name, weight in snapshot.items() if name not in of_loss})
        self.load_state_dict(of_loss, strict=False)
