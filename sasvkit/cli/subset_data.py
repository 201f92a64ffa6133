from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sasvkit.base.console import printable
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import Overwrite

if TYPE_CHECKING:
    from sasvkit.stages.subset_data import Rule

RULES = "Which COUNT utterances (unset, random ones)"


def subset_data(
    source: Annotated[Path, Argument(help="The data directory to choose from.")],
    rest: Annotated[
        list[str], Argument(metavar="[COUNT] DESTINATION", help="The number of utterances, and the new data directory.")
    ],
    utt_list: Annotated[Path | None, Option(help="Only the utterances in this file's first column.")] = None,
    spk_list: Annotated[Path | None, Option(help="Only the speakers in this file's first column.")] = None,
    first: Annotated[bool, Option("--first", help="The first, by id.", rich_help_panel=RULES)] = False,
    last: Annotated[bool, Option("--last", help="The last, by id.", rich_help_panel=RULES)] = False,
    shortest: Annotated[bool, Option("--shortest", help="The shortest.", rich_help_panel=RULES)] = False,
    per_spk: Annotated[bool, Option("--per-spk", help="Up to COUNT of each speaker.", rich_help_panel=RULES)] = False,
    speakers: Annotated[
        bool, Option("--speakers", help="Whole speakers, until COUNT is reached.", rich_help_panel=RULES)
    ] = False,
    seed: Annotated[int, Option(min=0)] = 0,
    exclude: Annotated[bool, Option("--exclude", help="Take all utterances but the chosen ones.")] = False,
    keep_enrolments: Annotated[
        bool, Option("--keep-enrolments", help="Add the utterances that enrol the chosen ones' trials.")
    ] = False,
    skip_unknown: Annotated[
        bool, Option("--skip-unknown", help="Allow a list to name ids that the set lacks.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Make a data directory of some of another's utterances. No audio is copied."""
    from sasvkit.stages import subset_data as stage

    count, destination = _count_and_destination(rest)
    flags: dict[Rule, bool] = {
        "first": first,
        "last": last,
        "shortest": shortest,
        "per-spk": per_spk,
        "speakers": speakers,
    }
    rules = [rule for rule, is_given in flags.items() if is_given]
    if len(rules) > 1:
        raise SasvkitError(f"--{rules[0]} and --{rules[1]} choose in different ways; give one of them.")
    if count is None and rules:
        raise SasvkitError(f"--{rules[0]} needs a number of utterances; write SOURCE COUNT DESTINATION.")
    if count is None and not (utt_list or spk_list):
        raise SasvkitError("nothing is chosen; write SOURCE COUNT DESTINATION, or give --utt-list or --spk-list.")
    selection = stage.Selection(
        count=count,
        rule=rules[0] if rules else "random",
        utterance_list=utt_list,
        speaker_list=spk_list,
        seed=seed,
        exclude=exclude,
        skip_unknown=skip_unknown,
        keep_enrolments=keep_enrolments,
    )
    part = stage.subset_data(source, destination, selection, overwrite)
    print(printable(f"{destination}: {part.describe()}."))


def _count_and_destination(words: list[str]) -> tuple[int | None, Path]:
    *counts, destination = words
    if not counts and destination.isdecimal():
        raise SasvkitError(f"the new data directory is missing after the count {destination}; add it.")
    if len(counts) > 1 or not all(count.isdecimal() and int(count) for count in counts):
        raise SasvkitError(f"'{' '.join(counts)}' is no count above 0; write SOURCE COUNT DESTINATION.")
    return (int(counts[0]) if counts else None), Path(destination)
