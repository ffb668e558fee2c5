"""The `grader` command: arguments, progress and the one error handler.

Commands import what they need as they run, which keeps `--help` instant.
"""

import errno
import gc
import os
import sys
from typing import Annotated

import typer

import grader
from grader.base.errors import GraderError, UsageError
from grader.cli import authoring, grading, marks, models, serve
from grader.cli.terminal import warn

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for commands in (authoring, grading, marks, serve, models):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"keras-grader {grader.__version__}")
        raise typer.Exit


@app.callback()
def _grader(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Auto-graded Keras assignments: handouts out, model files in, a report for each student."""
    if context.invoked_subcommand in ("override", "extend", "export", "marks", "undo", "remove"):
        gc.set_threshold(2_000_000)  # These load a whole class, and keep it until they end.


def _restart_in_utf8() -> None:
    """Under an ASCII or Latin-1 locale, Python cannot name a file after most students."""
    if sys.getfilesystemencoding() == "utf-8" or os.environ.get("PYTHONUTF8") == "1":
        return
    terminal = f"{sys.stdout.encoding}:backslashreplace"
    # A path keeps its bytes. Any other argument, such as a student's name, keeps its letters.
    arguments = [
        text if os.path.lexists(text) else text.encode("utf-8", "surrogateescape")
        for text in sys.orig_argv[1:]
    ]
    environment = os.environ | {"PYTHONUTF8": "1", "PYTHONIOENCODING": terminal}
    os.execve(sys.executable, [sys.executable, "-X", "utf8", *arguments], environment)


def main() -> None:
    _restart_in_utf8()
    # The cores are for the workers. An idle BLAS pool here would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Most objects come from imports, and live to the end.
    try:
        app(prog_name="grader")
    except (GraderError, OSError) as error:
        warn(f"Error: {error}")
        if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            warn("That file or its folder is read-only, or belongs to another user.")
        sys.exit(2 if isinstance(error, UsageError | FileNotFoundError) else 1)
    finally:
        gc.freeze()  # Python would otherwise search every object for cycles as it exits.
