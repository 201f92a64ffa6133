from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.cli.options import (
    AllowCode,
    BackboneSource,
    Channel,
    Device,
    GenuineRejected,
    Json,
    NontargetRate,
    Overwrite,
    Precision,
    SpoofRate,
    SystemSource,
    asked_rates,
    print_json,
)


def calibrate(
    folder: Annotated[Path, Argument(help="Your recordings: a folder for each speaker, with spoofs under spoof/.")],
    output: Annotated[Path, Option(help="The pack to write.")],
    exp: SystemSource = "exp",
    nontarget_rate: NontargetRate = None,
    spoof_rate: SpoofRate = None,
    genuine_rejected: GenuineRejected = None,
    channel: Channel = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    precision: Precision = "auto",
    backbone: BackboneSource = None,
    allow_code: AllowCode = False,
    as_json: Json = False,
) -> None:
    """Fit a system's thresholds on your own recordings, and show its error rates on them before and after."""
    from sasvkit.branches.options import ModelOptions
    from sasvkit.experiment.folder import Experiment
    from sasvkit.report.fusion_tables import recalibration_table
    from sasvkit.stages import calibrate as stage

    models = ModelOptions(device, precision, backbones=tuple(backbone or ()), allow_code=allow_code)
    rates = asked_rates(nontarget_rate, spoof_rate, genuine_rejected)
    before, after = stage.calibrate(Experiment.open(exp), folder, output, overwrite, models, rates, channel)
    log(f"Wrote {output}; use it with --exp.")
    if as_json:
        print_json({"before": before.model_dump(), "after": after.model_dump()})
    else:
        recalibration_table(before, after, str(folder)).show()
