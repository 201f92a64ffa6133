"""The `sasvkit` command. Commands import the library inside their bodies, so that --help answers at once."""

import os
import sys
from collections.abc import Callable

import typer

from sasvkit.base.console import print_error
from sasvkit.base.errors import SasvkitError, explaining_missing_packages
from sasvkit.base.meter import metering
from sasvkit.cli import (
    attach,
    augment,
    calibrate,
    combine_data,
    config,
    detect,
    enroll,
    evaluate,
    evaluate_cm,
    export,
    extract,
    fuse,
    identify,
    import_branch,
    info,
    pack,
    plan,
    prepare_data,
    score,
    speakers,
    subset_data,
    train_branch,
    validate_data,
    verify,
)
from sasvkit.cli.recordings import ERROR
from sasvkit.cli.single_options import SingleOptionsCommand
from sasvkit.cli.streams import prepare_streams

PANELS: dict[str, list[Callable[..., None]]] = {
    "Recipe stages": [
        prepare_data.prepare_data,
        extract.extract,
        train_branch.train_branch,
        score.score,
        fuse.fuse,
        evaluate.evaluate,
    ],
    "Data": [validate_data.validate_data, subset_data.subset_data, combine_data.combine_data, augment.augment],
    "Using a system": [
        verify.verify,
        detect.detect,
        identify.identify,
        enroll.enroll,
        calibrate.calibrate,
        export.export,
        pack.pack,
    ],
    "Experiments": [evaluate_cm.evaluate_cm, info.info, config.config, attach.attach, import_branch.import_branch],
}

app = typer.Typer(
    help="Spoofing-aware speaker verification: is this the claimed speaker, and is the speech genuine?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(cls=SingleOptionsCommand, rich_help_panel=panel)(command)
app.command(cls=SingleOptionsCommand, hidden=True)(plan.plan)  # for run.sh

speakers_app = typer.Typer(help="List or remove enrolled speakers.", no_args_is_help=True)
speakers_app.command("list", cls=SingleOptionsCommand)(speakers.list_speakers)
speakers_app.command("remove", cls=SingleOptionsCommand)(speakers.remove_speaker)
app.add_typer(speakers_app, name="speakers", rich_help_panel="Using a system")


def main(arguments: list[str] | None = None) -> None:
    prepare_streams()
    try:
        with metering(arguments or sys.argv[1:]), explaining_missing_packages():
            app(arguments, prog_name="sasvkit")
    except SasvkitError as error:
        message = str(error)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        message = f"{error.filename or 'a file'}: {reason}. Mend that and run the command again; finished work is kept."
    except MemoryError:
        message = "out of memory. Use a smaller batch or shorter audio, or a machine with more."
    except Exception as error:
        if "out of memory" not in str(error) and "can't allocate memory" not in str(error):
            sys.excepthook(type(error), error, error.__traceback__)
            sys.exit(ERROR)  # a crash must not read as a rejection
        message = "out of memory. Lower training.batch_size, or set runtime.gradient_checkpointing=true."
    else:
        return
    print_error(message)
    sys.exit(ERROR)
