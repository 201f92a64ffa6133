"""The AASIST weights that its authors publish."""

from sasvkit.base.records import ImportRequest, Task
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.base import CM_WINDOW, Inspection, PretrainedBranch
from sasvkit.branches.pretrained.sources import ModelSource
from sasvkit.branches.pretrained.windowed import WindowModel


class AasistBranch(PretrainedBranch):
    KIND = "aasist"
    RUNS_IN_TORCH = True

    @classmethod
    def takes(cls, source: ModelSource) -> bool:
        return source.path is not None and source.path.suffix.lower() in (".pth", ".pt")

    @classmethod
    def inspect(cls, source: ModelSource, request: ImportRequest, task: Task | None) -> Inspection:
        from sasvkit.models.baselines.published_aasist import load_published_aasist

        assert source.path is not None
        load_published_aasist(source.path)  # any other checkpoint is refused as such, and not for its task
        return Inspection("cm", CM_WINDOW, source.path.parent, [source.path.name])

    def load_model(self, options: ModelOptions) -> WindowModel:
        from sasvkit.branches.pretrained.torch_model import TorchModel
        from sasvkit.models.baselines.published_aasist import load_published_aasist

        return TorchModel(load_published_aasist(self.model_path), options.device, shortest=CM_WINDOW)
