from sasvkit.base.console import log
from sasvkit.cli.options import EXP, AllowCode, BackboneSource, Branches, Exp


def export(
    branches: Branches = None, exp: Exp = EXP, backbone: BackboneSource = None, allow_code: AllowCode = False
) -> None:
    """Export the system to ONNX, so that --precision int8 runs it on a CPU without torch."""
    from sasvkit.branches.options import ModelOptions
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages import export as stage

    experiment = Experiment(exp)
    options = ModelOptions("cpu", backbones=tuple(backbone or ()), allow_code=allow_code)
    log(f"Wrote {stage.export(experiment, experiment.branches(branches), options)}; use it with --precision int8.")
