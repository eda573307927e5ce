"""Scores and the closing summary, on stdout."""

import shlex
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from secfedner.data._documents import Entity
from secfedner.federation._result import Result
from secfedner.model._scoring import Scores
from secfedner.plan import Plan
from secfedner.report._exposure import exposure


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def print_scores(scores: Scores | Result) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column("Type", overflow="fold")
    for heading in ("Precision", "Recall", "F1", "Entities"):
        table.add_column(heading, justify="right")
    rows = [(label, row, row.support) for label, row in scores.by_type.items()]
    for label, row, count in (*rows, ("All", scores, sum(count for _, _, count in rows))):
        percents = (f"{100 * (value or 0):.2f}" for value in (row.precision, row.recall, row.f1))
        table.add_row(Text(label), *percents, f"{count:,}", style="bold" if row is scores else None)
    _console().print(table)


def print_summary(result: Result, plan: Plan) -> None:
    console = _console()
    if result.scored_on:
        caveat = " (synthetic data: this says nothing about real text)" * result.synthetic
        console.print(f"\nScores on the {result.scored_on} set{caveat}", style="bold")
        print_scores(result)
    skipped = f" ({result.skipped_rounds} skipped)" if result.skipped_rounds else ""
    console.print(
        f"\n{result.rounds} rounds{skipped}, {result.epochs:.1f} epochs, {result.seconds:.0f} s."
    )
    if result.rounds < plan.rounds:
        console.print(f"The privacy budget was spent before the planned {plan.rounds} rounds.")
    console.print("\nWho could see what, were the sites apart", style="bold")
    observers = Table.grid(padding=(0, 2))
    for observer, sight in exposure(plan, result.privacy).items():
        observers.add_row(observer, sight)
    observers.add_row("This machine", "ran every party: the run folder holds all of their keys.")
    console.print(observers)
    model = shlex.quote(str(result.folder / "model"))
    console.print(f"\nTag text with: secfedner tag {model} FILE", soft_wrap=True)


def print_tagged(text: str, entities: Sequence[Entity]) -> None:
    line, done = Text(), 0
    for entity in entities:
        line.append(text[done : entity.start])
        line.append(f"[{entity.text} {entity.label}]", style="bold cyan")
        done = entity.end
    _console().print("\nThe new model on an invented sentence", style="bold")
    _console().print(line.append(text[done:]), soft_wrap=True)
