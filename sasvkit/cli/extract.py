from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import (
    EXP,
    AllowCode,
    AllowPipes,
    BackboneSource,
    Branches,
    Channel,
    Compile,
    Device,
    Exp,
    Job,
    Jobs,
    KeepPauses,
    Precision,
)


def extract(
    data: Annotated[list[Path], Argument(help="Data directories.")],
    branches: Branches = None,
    exp: Exp = EXP,
    trials_only: Annotated[
        bool, Option("--trials-only", help="Only the utterances that the set's trials need.")
    ] = False,
    bonafide_only: Annotated[
        bool, Option("--bonafide-only", help="Only bona fide utterances, as for a cohort.")
    ] = False,
    skip_unusable: Annotated[
        bool, Option("--skip-unusable", help="Filterbanks only: list bad audio and go on.")
    ] = False,
    channel: Channel = None,
    keep_pauses: KeepPauses = False,
    job: Job = None,
    jobs: Jobs = None,
    device: Device = "auto",
    precision: Precision = "auto",
    compile: Compile = None,
    backbone: BackboneSource = None,
    allow_pipes: AllowPipes = False,
    allow_code: AllowCode = False,
) -> None:
    """Stage 2: cache filterbanks in feats.ark; or, with --branch, extract embeddings."""
    from sasvkit.base.parallel import Shard, thread_count
    from sasvkit.branches.options import ModelOptions
    from sasvkit.experiment.extraction import Extractor
    from sasvkit.experiment.folder import Experiment
    from sasvkit.kaldi.datadir import DataDir
    from sasvkit.stages.extract_embeddings import extract_embeddings

    if (branches and skip_unusable) or (not branches and (trials_only or bonafide_only)):
        raise SasvkitError("--skip-unusable is for filterbanks; --trials-only and --bonafide-only need --branch.")
    shard, experiment = Shard.of(job, jobs), Experiment(exp)
    chosen = experiment.with_inputs(experiment.branches(branches)) if branches else []
    extractor = Extractor(
        experiment, chosen, ModelOptions(device, precision, compile, tuple(backbone or ()), allow_code, keep_pauses)
    )
    for directory in [DataDir.read(folder, allow_pipes, channel) for folder in data]:
        if branches:
            outputs, finished = extract_embeddings(extractor, directory, shard, trials_only, bonafide_only)
        else:
            from sasvkit.stages.extract_features import extract_features

            finished = extract_features(directory, shard, thread_count(shard, jobs), skip_unusable)
            outputs = [directory.path / "feats.scp"]
        for output in outputs:
            log(f"Wrote {output}" if finished else f"Finished {shard.name}; the last job to finish writes {output}")
