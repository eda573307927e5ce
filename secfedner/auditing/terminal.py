"""An audit at a terminal, alone or beside others."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from secfedner.auditing import measured, outcome
from secfedner.auditing.outcome import Audit, AuditedPlan
from secfedner.plan.forecast import noise_in_words
from secfedner.report.statements.verdict import Verdict
from secfedner.report.summary import print_verdict
from secfedner.report.terminal import plain_console, print_table, printable

_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}
_HEADINGS = ("Plan", "Verdict", "Noise", "Findings above low")


def print_audit(audit: Audit, fail_on: str, console: Console | None = None) -> None:
    console = console or plain_console()

    def section(title: str, rows: Sequence[tuple[str | Text, str]]) -> None:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for label, text in rows:
            grid.add_row(label, "\n".join(map(printable, text.split("\n"))))
        if rows:
            console.print(title, style="bold")
            console.print(grid, "")

    print_verdict(audit.verdict, console)
    console.print()
    section("What is not protected", [("-", line) for line in audit.not_protected])
    section("What leaves a site", [("-", line) for line in audit.leaves_a_site])
    observers = [(who, sight) for who, sight in audit.observers.items() if who != "Not protected"]
    section("Who can learn what", observers)
    if not audit.refused:
        section("Differential privacy", [("-", outcome.guarantee(audit))])
    section("What the noise will cost", [("-", line) for line in audit.forecast])
    section("Limits", [("-", line) for line in audit.limits])
    if audit.measured:
        console.print("Measured", style="bold")
        print_table(console, measured.HEADINGS, measured.rows(audit.measured), (0, 4))
        console.print(measured.SCALE, *measured.remarks(audit.measured), "", sep="\n")
    findings = [
        (Text(f.severity, _STYLES[f.severity]), f"{f.id}\n{f.message}\nFix: {f.fix}")
        for f in audit.findings
    ]
    section("Findings", findings)
    # At a terminal, the top has scrolled away by now.
    console.print(audit.verdict.sentence, style="bold")
    if failure := outcome.failure(audit, fail_on):
        console.print(failure)


def print_side_by_side(audits: Sequence[AuditedPlan]) -> None:
    console, rows = plain_console(), []
    names_by_verdict: dict[Verdict, list[str]] = {}
    for one in audits:
        name, audit = one.name, one.audit
        ids = dict.fromkeys(each.id for each in audit.findings if each.severity != "low")
        noise = "" if audit.refused else noise_in_words(one.plan)
        rows.append([name, audit.verdict.level, noise, ", ".join(ids)])
        names_by_verdict.setdefault(audit.verdict, []).append(name)
    print_table(console, _HEADINGS, rows, texts=(0, 1, 3))
    console.print(
        "Noise is a share of what all units can add to a weight, so lower is more accurate. It "
        "needs --dp-units, or the data. Audit one plan by itself for its findings and their fixes."
    )
    for verdict, names in names_by_verdict.items():
        console.print()
        print_verdict(verdict, console, "; ".join(names))
