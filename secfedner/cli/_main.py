"""The `secfedner` command. Heavy imports wait inside each command, so that --help is quick."""

import os
import sys
from typing import Annotated

import typer

import secfedner
from secfedner.cli import _run, _tag
from secfedner.errors import InputError, SecfednerError, _describe_bug

# Typer's own tracebacks would show local variables, and those hold the user's text.
app = typer.Typer(pretty_exceptions_enable=False, add_completion=False, no_args_is_help=True)
app.command()(_run.run)
app.command()(_tag.tag)
app.command()(_tag.evaluate)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"secfedner {secfedner.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train one named-entity tagger across organisations that may not share text."""


def main() -> None:
    # NumPy's products are tiny here, and idle BLAS threads would take time from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="secfedner")
    except Exception as error:
        message = error if isinstance(error, SecfednerError) else _describe_bug(error)
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
