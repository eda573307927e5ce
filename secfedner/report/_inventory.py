"""The table of `data check`."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from secfedner.report._text import plain_console, printable

_COUNTS = ("documents", "subjects", "sentences", "tokens", "entities")


def print_inventory(found: Mapping[str, Any]) -> None:
    sources = found["sources"]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column(no_wrap=True)
    for source in sources:
        heading = printable(source["path"]) + " (test)" * source["test"]
        table.add_column(heading, justify="right", overflow="fold")
    for name in _COUNTS:
        if name != "subjects" or any(source[name] for source in sources):
            table.add_row(name.capitalize(), *(f"{source[name]:,}" for source in sources))
    for label in sorted({label for source in sources for label in source["labels"]}):
        table.add_row(f"  {label}", *(f"{source['labels'].get(label, 0):,}" for source in sources))
    output = plain_console()
    output.print(table)
    notes = [f"Warning: {printable(warning)}" for warning in found["warnings"]]
    output.print("", *notes or ["No warnings."], sep="\n", soft_wrap=True)
