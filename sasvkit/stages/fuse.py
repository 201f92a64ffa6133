"""`fuse` on any system's score files."""

from dataclasses import astuple, dataclass
from pathlib import Path

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import file_digest, read_record
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.fusion import current_fusion
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs, read_inputs
from sasvkit.fusion.submissions import write_fused
from sasvkit.metrics.costs import CostModel


def sidecar(scores: Path) -> Path:
    return scores.with_name(f"{scores.name}.fusion.json")


@dataclass
class FileJob:
    asv: list[Path]
    cm: list[Path]
    key: Path | None
    dev_asv: list[Path]
    dev_cm: list[Path]
    dev_key: Path | None
    cm_scale: str | None
    output: Path | None
    columns: str | None = None
    key_columns: str | None = None

    @property
    def given(self) -> bool:
        return any(astuple(self))

    def _dev(self) -> Inputs | None:
        if not (self.dev_asv or self.dev_cm or self.dev_key):
            return None
        if not (self.dev_asv and self.dev_cm):
            raise SasvkitError("fitting on dev needs --dev-asv, --dev-cm and --dev-key.")
        inputs = read_inputs(self.dev_asv, self.dev_cm, self.dev_key, self.cm_scale, self.columns, self.key_columns)
        if inputs.trials.labels is None:
            raise SasvkitError(f"{self.dev_asv[0]} has no labels; give them with --dev-key.")
        return inputs

    def _inputs(self) -> Inputs:
        if not (self.asv and self.cm):
            raise SasvkitError("fusing files needs both --asv and --cm; without file options, the experiment is fused.")
        return read_inputs(self.asv, self.cm, self.key, self.cm_scale, self.columns, self.key_columns)

    def labelled_sets(self) -> dict[str, Inputs]:
        sets = {"dev": self._dev(), "eval": self._inputs() if self.asv or self.cm else None}
        if sets["eval"] and sets["eval"].trials.labels is None:
            raise SasvkitError(f"{self.asv[0]} has no labels; give them with --key.")
        return {name: inputs for name, inputs in sets.items() if inputs}

    def fuse(
        self, method: str | None, costs: CostModel, experiment: Experiment | None, format_name: str
    ) -> tuple[Fusion, list[Path]]:
        """What was fitted is stored beside the scores, where `evaluate` finds the threshold."""
        inputs, dev, output = self._inputs(), self._dev(), self.output
        if output is None:
            raise SasvkitError("fusing files needs --output FILE.")
        sources = [*self.asv, *self.cm, *self.dev_asv, *self.dev_cm, self.key, self.dev_key]
        if output.resolve() in [path.resolve() for path in sources if path]:
            raise SasvkitError(f"--output would replace the input {output}; give another name.")
        if experiment and not method and not dev:
            fusion = current_fusion(experiment)
        else:
            fusion = Fusion.fit(method or "product", dev.as_dev() if dev else None, costs)
        write_fused(output, format_name, inputs, fusion.apply(inputs.asv, inputs.cm))
        if fusion.operating_points and output.is_file() and not output.is_symlink():
            fusion.write(sidecar(output), scores=file_digest(output))
        return fusion, [output]


def fusion_beside(scores: Path) -> Fusion | None:
    """The fusion that made exactly this file, if it is known."""
    record = read_record(sidecar(scores))
    return Fusion.read(sidecar(scores)) if record and record.get("scores") == file_digest(scores) else None
