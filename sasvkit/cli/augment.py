from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.cli.options import AllowPipes, Channel, Job, Jobs


def augment(
    data: Annotated[Path, Argument(help="The data directory to copy.")],
    kind: Annotated[
        str, Option(help="codec, mp3, aac, C01 and so on, noise, reverb, rawboost, acoustic, transmission or vocoded.")
    ] = "codec",
    output: Annotated[Path | None, Option(help="Unset, DATA_KIND, where training.augment looks.")] = None,
    copies: Annotated[int, Option(min=1, help="Copies of each utterance.")] = 1,
    noises: Annotated[Path | None, Option(help="A folder of noise recordings. Unset, noise is generated.")] = None,
    rirs: Annotated[Path | None, Option(help="A folder of room impulse responses. Unset, they are generated.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    job: Job = None,
    jobs: Jobs = None,
    allow_pipes: AllowPipes = False,
    channel: Channel = None,
) -> None:
    """Make coded, noisy, reverberant or vocoded copies of a set for training. Join kinds with +."""
    from sasvkit.base.parallel import Shard, thread_count
    from sasvkit.kaldi.datadir import DataDir, augmented_folder
    from sasvkit.stages import augment as copying

    shard = Shard.of(job, jobs)
    recipe = copying.Recipe(kind, copies, seed)
    recipe.use_recordings("noise", noises)
    recipe.use_recordings("reverb", rirs)
    output = output or augmented_folder(data, kind)
    originals = DataDir.read(data, allow_pipes, channel)
    done = copying.augment(originals, recipe, output, shard, thread_count(shard, jobs))
    log(f"Wrote {output}" if done else f"Finished {shard.name}; the last job to finish writes the lists.")
