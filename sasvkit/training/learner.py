"""A network with its loss: all that is trained."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from sasvkit.models.losses import Objective
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.training.ranks import Ranks


class Learner(nn.Module):
    """Checkpoints name its weights after the attributes `branch` and `objective`."""

    def __init__(self, network: BranchNetwork, objective: Objective, runtime: Runtime, ranks: Ranks) -> None:
        super().__init__()
        self.branch = network
        self.objective = objective
        self.runtime = runtime
        self.ranks = ranks

    def forward(self, layers: Callable[[], Iterable[Tensor]], speakers: Tensor, classes: Tensor) -> Tensor:
        """The loss of one step. `layers` is called here, so that DDP sees the prompts being used.

        Each rank pools its own windows, which is nearly all of the work. Everything after that runs on the windows of
        all ranks, because batch normalisation and a weighted mean of losses depend on the whole batch.
        """
        with self.runtime.autocast():
            pooled = self.branch.pool(layers())
        embeddings, logits = self.branch.embed(self.ranks.gather(pooled))
        return self.objective(embeddings, logits, self.ranks.gather(speakers), self.ranks.gather(classes))
