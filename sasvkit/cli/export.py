from sasvkit.base.console import log
from sasvkit.cli.options import EXP, BackboneSource, Branches, Exp


def export(branches: Branches = None, exp: Exp = EXP, backbone: BackboneSource = None) -> None:
    """Export the backbone to ONNX in int8, for --precision int8 on a CPU."""
    from sasvkit.experiment.folder import Experiment

    chosen = Experiment(exp).branches(branches)
    from sasvkit.branches import exporting

    log(f"Wrote {exporting.export(chosen, backbone or [])}; use it with --precision int8.")
