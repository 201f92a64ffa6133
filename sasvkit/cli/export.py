from sasvkit.base.console import log
from sasvkit.cli.options import EXP, AllowCode, BackboneSource, Branches, Exp


def export(
    branches: Branches = None, exp: Exp = EXP, backbone: BackboneSource = None, allow_code: AllowCode = False
) -> None:
    """Export the backbone to ONNX in int8, for --precision int8 on a CPU."""
    from sasvkit.experiment.folder import Experiment

    chosen = Experiment(exp).branches(branches)
    from sasvkit.branches import exporting

    log(f"Wrote {exporting.export(chosen, backbone or [], allow_code)}; use it with --precision int8.")
