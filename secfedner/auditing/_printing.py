"""An audit at a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from secfedner._report.terminal import plain_console, printable
from secfedner.auditing import _words
from secfedner.auditing._outcome import Audit

_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}


def print_audit(audit: Audit, fail_on: str, console: Console | None = None) -> None:
    console = console or plain_console()

    def section(title: str, rows: list[tuple[str | Text, str]]) -> None:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for label, text in rows:
            grid.add_row(label, "\n".join(map(printable, text.split("\n"))))
        if rows:
            console.print(title, style="bold")
            console.print(grid, "")

    section("What leaves a site", [("-", line) for line in audit.leaves_a_site])
    section("Who can learn what", list(audit.observers.items()))
    if not audit.refused:
        section("Differential privacy", [("-", _words.guarantee(audit))])
    section("Limits", [("-", line) for line in audit.limits])
    if audit.measured:
        console.print("Measured", style="bold")
        table = Table(*_words.HEADINGS, box=box.SIMPLE_HEAD, show_edge=False)
        for row in _words.rows(audit.measured):
            table.add_row(*row)
        console.print(table, _words.SCALE, *_words.remarks(audit.measured), "", sep="\n")
    section(
        "Findings",
        [
            (Text(f.severity, _STYLES[f.severity]), f"{f.id}\n{f.message}\nFix: {f.fix}")
            for f in audit.findings
        ],
    )
    console.print(_words.verdict(audit, fail_on), style="bold")
