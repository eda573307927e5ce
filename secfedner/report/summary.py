"""Scores, counts and the closing summary, on stdout."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from secfedner.data.checks import own_names
from secfedner.data.document import Entity
from secfedner.models.scoring import Scores
from secfedner.plan.resolved import ResolvedPlan
from secfedner.report.gains import print_gains
from secfedner.report.masking import evidence, print_evidence
from secfedner.report.rows import (
    Row,
    by_reason,
    percent,
    score_table,
    verdicts,
    with_gains,
    with_sites,
)
from secfedner.report.statements.observers import exposure, heading, this_machine
from secfedner.report.statements.verdict import Verdict, verdict_on_plan
from secfedner.report.terminal import plain_console, print_table, printable
from secfedner.runs.folder import RunFolder
from secfedner.runs.gains import load_gains
from secfedner.runs.result import Result

_UNBOUNDED_WIDTH = 1000
_VERDICT_STYLES = {"limited": "bold yellow", "protected": "bold"}
_REDACTION_ROWS = {
    "documents_clean": "Documents with nothing left",
    "documents_clean_of_direct": "Documents with no direct identifier left",
    "word_recall": "Entities' words that were removed",
    "word_recall_of_direct": "Direct identifiers' words that were removed",
    "word_precision": "Removed words that were in an entity",
}
_COUNTS = ("documents", "subjects", "sentences", "tokens", "entities")


def print_verdict(verdict: Verdict, console: Console, heading: str = "Verdict") -> None:
    console.print(heading, style="bold")
    console.print(verdict.sentence, style=_VERDICT_STYLES.get(verdict.level, "bold red"))


def print_scores(scores: Scores | Result) -> None:
    rows = [(label, row, row.support) for label, row in scores.by_type.items()]
    cells = [
        [label, *(percent(each or 0) for each in (row.precision, row.recall, row.f1)), f"{count:,}"]
        for label, row, count in (*rows, ("All", scores, sum(count for _, _, count in rows)))
    ]
    headings = "Type", "Precision", "Recall", "F1", "Entities"
    print_table(plain_console(), headings, cells, has_total=True)


def print_evaluation(scores: Scores) -> None:
    print_scores(scores)
    plain_console().print(
        f"\nDocuments: {scores.documents:,}",
        f"With an entity that was not found exactly: {scores.share_with_a_miss:.1%}",
        "Where redacting with the model alone would leave all or part of an entity: "
        f"{scores.share_with_a_leak:.1%}",
        sep="\n",
    )


def print_redaction(figures: Mapping[str, Any]) -> None:
    console, rows = plain_console(), []
    for name, title in _REDACTION_ROWS.items():
        if figures[name] is not None:
            low, high = figures["intervals"][name]
            rows.append(
                [title, f"{100 * figures[name]:.1f}", f"{100 * low:.1f} to {100 * high:.1f}"]
            )
    console.print()
    print_table(console, ("Redaction, with the safety nets", "%", "95% interval"), rows)
    leaks = sorted(
        ((row["documents_leaking"], name) for name, row in figures["by_type"].items()), reverse=True
    )
    if worst := [f"{name} {count:,}" for count, name in leaks if count]:
        console.print(f"Documents that leak, by type: {', '.join(worst)}.")


def print_summary(result: Result) -> None:
    console, folder = plain_console(), RunFolder(result.folder)
    plan, facts = ResolvedPlan.read(folder.plan_path), folder.facts()
    console.print()
    verdict = verdict_on_plan(plan, facts, result.privacy)
    title = "Verdict, if these were real notes" if result.synthetic else "Verdict"
    print_verdict(verdict, console, title)
    if result.scored_on:
        _print_heading(result)
        print_scores(result)
    if start := result.start:
        before, after = percent(start["f1"]), percent(start["trained_f1"])
        scores = f"{start['on']} F1 {before}, and the trained one {after}"
        kept = " That is no gain, so the starting model was kept." if start["kept"] else ""
        console.print(f"\nThe starting model had {scores}.{kept}")
    if result.gains:
        print_gains(load_gains(folder.gains_path)[0], bool(plan.epsilon), is_demo=result.synthetic)
    if result.pooled:
        pooled = (percent(result.pooled[name]) for name in ("precision", "recall", "f1"))
        sites = result.pooled["sites"]
        whose = "all sites'" if sites == plan.clients else f"{sites} of the {plan.clients} sites'"
        console.print(
            "\nOn {} held-out data: precision {}, recall {}, F1 {}.".format(whose, *pooled)
        )
    skipped = f" ({result.skipped_rounds} skipped)" if result.skipped_rounds else ""
    console.print(
        f"\n{result.rounds} rounds{skipped}, {result.epochs:.1f} epochs, {result.seconds:.0f} s."
    )
    if result.rounds < plan.rounds:
        console.print(f"The privacy budget was spent before the planned {plan.rounds} rounds.")
    console.print(f"\n{heading(plan)}", style="bold")
    observers = Table.grid(padding=(0, 2))
    for observer, sight in exposure(plan, result.privacy, facts.ancestors).items():
        observers.add_row(observer, sight)
    observers.add_row("This machine", this_machine(plan))
    console.print(observers)
    shown = evidence(plan, result.masking)
    if shown:
        print_evidence(shown)
    model = shlex.quote(str(result.folder / "model"))
    console.print(f"\nReport: {result.folder / 'report.html'}", soft_wrap=True)
    console.print(f"Tag text with: secfedner tag {model} FILE", soft_wrap=True)


def print_comparison(
    rows: Sequence[Row],
    not_run: Mapping[str, str],
    caveats: Sequence[str],
    folder: Path,
    again: str | None,
) -> None:
    """`again` is the command that tries the missing rows again, if that could help."""
    console = plain_console()
    for verdict, names in verdicts(rows).items():
        console.print()
        print_verdict(verdict, console, f"Verdict on {'; '.join(names)}")
    _print_heading(rows[0].runs[0].result)
    headings, table = score_table(rows)
    for row, cells in zip(with_sites(rows), table, strict=True):
        if row.site:
            cells[0] = f"  {row.name}"
    if not console.is_terminal:
        # In a file or a pipe, a row is one line.
        console.width = _UNBOUNDED_WIDTH
    print_table(console, headings, table, texts=(0, len(headings) - 1))
    for name, run in with_gains(rows):
        print_gains(run.gains, bool(run.plan.epsilon), name, is_demo=run.result.synthetic)
    notes = [row.gain_from_joining() for row in rows if row.alone]
    notes += caveats
    notes += [f"Not run: {name}. {reason}" for name, reason in by_reason(not_run).items()]
    notes += [f"To try those again: {again}"] if again else []
    notes += [f"Report: {folder / 'report.html'}, beside comparison.csv and comparison.json"]
    console.print("", *notes, sep="\n", soft_wrap=True)


def _print_heading(result: Result) -> None:
    caveat = " (synthetic data: this says nothing about real text)" if result.synthetic else ""
    plain_console().print(f"\nScores on the {result.scored_on} set{caveat}", style="bold")


def print_tagged(text: str, entities: Sequence[Entity]) -> None:
    line, done = Text(), 0
    for entity in entities:
        line.append(text[done : entity.start])
        line.append(f"[{entity.text} {entity.label}]", style="bold cyan")
        done = entity.end
    plain_console().print("\nThe new model on an invented sentence", style="bold")
    plain_console().print(line.append(text[done:]), soft_wrap=True)


def print_inventory(found: Mapping[str, Any]) -> None:
    sources = found["sources"]
    paths = [source["path"] for source in sources]
    names = zip(own_names(paths, paths), sources, strict=True)
    headings = [
        "",
        *(printable(f"{name} (test)" if source["test"] else name) for name, source in names),
    ]
    rows = [
        [name.capitalize(), *(f"{source[name]:,}" for source in sources)]
        for name in _COUNTS
        if name != "subjects" or any(source[name] for source in sources)
    ]
    for label in sorted({label for source in sources for label in source["labels"]}):
        rows.append([f"  {label}", *(f"{source['labels'].get(label, 0):,}" for source in sources)])
    output = plain_console()
    print_table(output, headings, rows, texts=())
    notes = [f"Warning: {printable(warning)}" for warning in found["warnings"]]
    output.print("", *notes or ["No warnings."], sep="\n", soft_wrap=True)
