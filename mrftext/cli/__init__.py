"""The command line, a thin layer over the library (guide: *The command line*).

The commands raise as the library does, and `main` converts an error in the input into a one-line message.

Read this module first, then ``options``, ``console`` and ``outputs``, which the commands share, and then
one module for each command: ``sample``, ``fit`` with ``predictions``, ``restore``, ``study`` and
``exercise``.
"""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Option

import mrftext as mrf
from mrftext.cli import exercise, fit, restore, sample, study
from mrftext.cli.console import print_logged_warnings, print_text
from mrftext.cli.options import UsageError

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("fit")(fit.fit_model)
app.command("sample")(sample.sample_fields)
app.command("restore")(restore.restore_image)
app.command("study")(study.run_study_command)
app.add_typer(exercise.app, name="exercise")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status.

    Parameters
    ----------
    arguments : list of str, optional
        By default, ``sys.argv[1:]``.

    Returns
    -------
    int
        0 for success, 1 if the command fails, 2 for a usage error and 130 after Ctrl-C.
    """
    if arguments is None:
        # Garbage collection while pandas and SciPy load, and at exit, takes a third of a short command.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        for library in ("bs4", "PIL"):  # otherwise they also log errors in a corrupt file
            logging.getLogger(library).addHandler(logging.NullHandler())
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file name may contain any character
    try:
        with print_logged_warnings():
            return app(arguments, prog_name="mrftext", standalone_mode=False) or 0
    except KeyboardInterrupt, typer.Abort:
        return 130
    except UsageError as error:
        command = error.ctx.command_path if error.ctx else "mrftext"
        return _report_error(f"{error.format_message()} (see '{command} --help')", exit_status=2)
    except OSError as error:
        return _report_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _report_error("there is not enough memory; use fewer or smaller fields")
    except (mrf.MRFError, ValueError, TypeError, ImportError) as error:
        return _report_error(str(error))


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context,
    show_version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Fit, simulate and study binary Markov random fields."""
    if show_version or context.invoked_subcommand is None:
        print_text(f"mrftext {mrf.__version__}" if show_version else context.get_help())
        raise typer.Exit


def _report_error(message: str, exit_status: int = 1) -> int:
    """Print `message` on one line of standard error, and return `exit_status`."""
    print_text(f"mrftext: {' '.join(message.split())}", use_stderr=True)
    return exit_status
