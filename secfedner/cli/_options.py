"""Option helpers that the commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(panel: str | None, metavar: str | None, help: str, *flags: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=help, rich_help_panel=panel, show_default=False
    )


Json = Annotated[bool, option(None, None, "Print one JSON object and nothing else.", "--json")]
Model = Annotated[Path, typer.Argument(help="A run folder, or the model folder in it.")]
MovedVectors = Annotated[
    Path | None, option(None, "FILE", "The model's public vectors, if their file has moved.")
]
