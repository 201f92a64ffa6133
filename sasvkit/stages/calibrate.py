"""`calibrate`: a pack with new thresholds, from a folder of recordings. It runs the usual stages on a copy."""

import tempfile
from pathlib import Path

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import OperatingPoint
from sasvkit.branches.options import ModelOptions
from sasvkit.corpora.sets import Request
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.fusion import current_fusion
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.submissions import KALDI
from sasvkit.fusion.thresholds import STRICT, accepts, error_rates, wanted_rates
from sasvkit.kaldi.datadir import DataDir
from sasvkit.stages.fuse import fuse
from sasvkit.stages.fuse_experiment import ExperimentJob
from sasvkit.stages.pack import pack, require_room_for_pack
from sasvkit.stages.prepare_data import prepare
from sasvkit.stages.score import ScoreOptions, score


def _strict_on(fusion: Fusion, trials: Inputs) -> OperatingPoint:
    """The fusion's point, with the error rates that it has on other trials."""
    point = fusion.operating_points[STRICT]
    asv, cm = fusion.joined(trials)
    rates = error_rates(accepts(point, fusion.apply(asv, cm), asv, cm), trials.labels)
    thresholds = point.model_dump(include={"threshold", "asv_threshold", "cm_gate"})
    return OperatingPoint.model_validate(thresholds | rates)


def calibrate(
    system: Experiment,
    folder: Path,
    output: Path,
    overwrite: bool,
    models: ModelOptions,
    rates: dict[str, float],
    channel: int | None,
) -> tuple[OperatingPoint, OperatingPoint]:
    """The point `strict` before and after, each with its error rates on the folder's trials."""
    earlier = current_fusion(system)
    wanted_rates(rates)  # refuses a wrong one before any audio is heard
    require_room_for_pack(output, overwrite)
    with tempfile.TemporaryDirectory(prefix="sasvkit-") as scratch:
        prepare("folder", Request(folder, Path(scratch, "data"), dev_share=1))
        dev = Path(scratch, "data", "dev")
        if earlier.checks_spoofs and not DataDir.read(dev).spoofed.any():
            raise SasvkitError(f"{folder} has no spoofs to fit on; put some under SPEAKER/spoof/.")
        copy = Experiment(Path(scratch, "exp"))
        pack(system, copy.root)
        list(score(copy, None, [dev], models, ScoreOptions(channel=channel)))
        job = ExperimentJob(copy, None, None, "dev", None, rates)
        before = _strict_on(earlier, job.sets()["dev"])
        fitted, _ = fuse(job, KALDI)
        pack(copy, output, overwrite)
    return before, fitted.operating_points[STRICT]
