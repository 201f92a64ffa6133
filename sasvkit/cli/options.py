"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

EXP = Path("exp")
Exp = Annotated[Path, Option(envvar="SASVKIT_EXP", help="The experiment folder.")]
SystemSource = Annotated[
    str, Option("--exp", envvar="SASVKIT_EXP", help="An experiment, a packed system or a Hugging Face id.")
]
Branches = Annotated[list[str] | None, Option("--branch", help="A branch; repeat it for several.")]
BranchName = Annotated[str, Option("--branch", help="asv, cm, or any other name with --task.")]
Task = Annotated[str | None, Option(help="asv, cm or sasv. Branches with those names need none.")]
ConfigFile = Annotated[Path | None, Option("--config", help="A YAML file, or the name of a bundled recipe.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override one setting.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, Option(help="auto (bf16 on a GPU, else fp32), fp32, bf16, or int8 after `export`.")]
Compile = Annotated[bool | None, Option(help="Use torch.compile. Unset, it is used for large jobs on a GPU.")]
BackboneSource = Annotated[
    list[str] | None, Option("--backbone", help="Where a backbone is now, if it has moved; repeat it for several.")
]
SpeakersFolder = Annotated[
    Path | None, Option("--speakers", help="Where speakers are stored, if not in the system's folder.")
]
AllowPipes = Annotated[bool, Option("--allow-pipes", help="Run the commands in wav.scp.")]
Channel = Annotated[
    int | None, Option(help="The channel to use, counted from 1, where channels carry different speech.")
]
AllowCode = Annotated[
    bool, Option("--allow-code", help="Run the Python code that a config, or a branch from elsewhere, names.")
]
KeepPauses = Annotated[bool, Option("--keep-pauses", help="Hear all of the audio, with no speech detection.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
Job = Annotated[int | None, Option(help="Do only job J of --nj N, counted from 1.")]
Jobs = Annotated[
    int | None, Option("--nj", min=1, help="With --job, the number of jobs; alone, the number of threads.")
]
Costs = Annotated[
    str | None, Option("--cost-model", help="asvspoof5, adcf2024, or priors and costs: 0.9,0.05,0.05,1,10,20.")
]
Columns = Annotated[
    str | None, Option(metavar="NAMES", help='The columns of a list in no known layout, such as "enrol test _ score".')
]
KeyColumns = Annotated[
    str | None, Option(metavar="NAMES", help='The columns of a key in no known layout, such as "_ test label".')
]
_STRICT = "The rates of the operating point strict, as fractions"
NontargetRate = Annotated[
    float | None, Option(help="Other speakers accepted. Unset, the stored rate or 0.01.", rich_help_panel=_STRICT)
]
SpoofRate = Annotated[
    float | None, Option(help="Spoofs like dev's accepted. Unset, the stored rate or 0.01.", rich_help_panel=_STRICT)
]
GenuineRejected = Annotated[
    float | None,
    Option(help="Genuine speech that the CM gate rejects. Unset, the stored rate or 0.03.", rich_help_panel=_STRICT),
]


def asked_rates(nontarget: float | None, spoof: float | None, genuine: float | None) -> dict[str, float]:
    rates = {"nontarget": nontarget, "spoof": spoof, "genuine": genuine}
    return {name: rate for name, rate in rates.items() if rate is not None}


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))
