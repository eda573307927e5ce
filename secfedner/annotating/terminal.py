"""What the annotating commands print: counts and scores, and never a note's text."""

from pathlib import Path

from secfedner.annotating.agree import Agreement
from secfedner.annotating.curve import LearningCurve
from secfedner.annotating.sample import Sample
from secfedner.annotating.split import Split
from secfedner.report.rows import percent
from secfedner.report.terminal import plain_console, print_table, printable

_HOLDS_NAMES = "It holds the real names. Do not share it with anyone who may not see them."


def _say(*lines: str) -> None:
    plain_console().print("", *map(printable, lines), sep="\n", soft_wrap=True)


def print_sample(sample: Sample, out: Path) -> None:
    rows = [[part, f"{n['subjects']:,}", f"{n['notes']:,}"] for part, n in sample.parts.items()]
    print_table(plain_console(), ("Part", "Subjects", "Notes"), rows)
    _say(
        f"Subjects who were done: {sample.subjects_done:,}. Left: {sample.subjects_left:,}.",
        f"Wrote {out}. {_HOLDS_NAMES}",
        f"In Label Studio, paste {out}.xml as the labelling setup, import the tasks, correct them, "
        "and export JSON. `secfedner data split` then parts training from test.",
    )


def print_split(split: Split) -> None:
    rows = [
        [printable(part["path"]), *(f"{part[key]:,}" for key in ("subjects", "notes", "entities"))]
        for part in split.parts.values()
    ]
    print_table(plain_console(), ("File", "Subjects", "Notes", "Entities"), rows)
    if split.was_set_aside:
        _say("The test part is the one that `secfedner data sample` set aside.")


def print_agreement(agreement: Agreement, out: Path | None) -> None:
    keys, types = ("first", "second", "both"), agreement.by_type
    total = {key: sum(own[key] for own in types.values()) for key in keys} | {"f1": agreement.f1}
    rows = [
        [label, percent(own["f1"]), *(f"{own[key]:,}" for key in keys)]
        for label, own in (*types.items(), ("All", total))
    ]
    print_table(plain_console(), ("Type", "F1", "First", "Second", "Both"), rows, has_total=True)
    count = agreement.differences
    _say(
        f"Notes that both annotated: {agreement.notes:,}.",
        f"Places that only the first marked: {count['only_first']:,}. Only the second: "
        f"{count['only_second']:,}. With other edges: {count['edges']:,}. With another label: "
        f"{count['label']:,}.",
        f"Wrote {out}. {_HOLDS_NAMES}" if out else "To list them in a file, add --out.",
    )


def print_curve(curve: LearningCurve) -> None:
    rows = [
        [
            *(f"{point[key]:,}" for key in ("subjects", "notes")),
            *(percent(point[key]) for key in ("precision", "recall", "f1")),
            " to ".join(map(percent, point["f1_interval"])),
        ]
        for point in curve.points
    ]
    headings = "Subjects trained on", "Notes", "Precision", "Recall", "F1", "95% interval"
    print_table(plain_console(), headings, rows)
    _say(curve.verdict)
