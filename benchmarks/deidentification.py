"""What redaction leaves of annotated notes: by threshold, in damaged text, and under a budget."""

import argparse
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from common import report

from secfedner import Document, Entity, InputError, RunError, read
from secfedner._progress import Progress
from secfedner.data.options import ReadWarnings
from secfedner.models.tagging import Pipeline
from secfedner.redact.budget import (
    THRESHOLDS,
    choose_threshold,
    outcomes_of,
    subjects_of,
    summary,
)
from secfedner.redact.profile import as_profile

IsName = Callable[[str], bool]
FIGURES = ("documents_clean", "documents_clean_of_direct", "word_recall", "word_precision")
SPLITS = 200
INVISIBLE = "\u00ad\u200b\u200d\u2060\ufeff"


def with_characters(document: Document, new: dict[int, str]) -> Document:
    """Each character at these offsets is replaced, and the entities move with the text."""
    characters = [new.get(at, char) for at, char in enumerate(document.text)]
    starts, text = np.cumsum([0, *map(len, characters)]).tolist(), "".join(characters)
    places = ((starts[e.start], starts[e.end], e.label) for e in document.entities)
    entities = [Entity(start, end, label, text[start:end]) for start, end, label in places]
    return Document(text=text, entities=entities, subject=document.subject)


def recased(change: Callable[[str], str]) -> Callable[[Document, IsName], Document]:
    return lambda d, _: with_characters(d, dict(enumerate(map(change, d.text))))


def wrapped(document: Document, _: IsName) -> Document:
    breaks = {}
    for line in re.finditer(r".+", document.text):
        start = line.start()
        for word in re.finditer(r" \S+", line[0]):
            if line.start() + word.end() - start > 40:
                start = line.start() + word.start() + 1
                breaks[start - 1] = "\n"
    return with_characters(document, breaks)


def broken(document: Document, is_name: IsName) -> Document:
    """At a name's last space, or with a hyphen in the middle of a name of one word."""
    new = {}
    for name in (e for e in document.entities if is_name(e.label)):
        if " " in name.text:
            new[name.start + name.text.rindex(" ")] = "\n"
        elif len(name.text) > 1:
            middle = name.start + len(name.text) // 2
            new[middle] = "-\n" + document.text[middle]
    return with_characters(document, new)


def with_invisibles(document: Document, is_name: IsName) -> Document:
    names = (e for e in document.entities if is_name(e.label))
    middles = [e.start + sum(w.span()) // 2 for e in names for w in re.finditer(r"\w\w+", e.text)]
    marks = {at: INVISIBLE[at % len(INVISIBLE)] + document.text[at] for at in middles}
    return with_characters(document, marks)


DAMAGE = {
    "as_written": lambda document, _: document,
    "lower_case": recased(str.lower),
    "upper_case": recased(str.upper),
    "wrapped_at_40": wrapped,
    "break_in_each_name": broken,
    "invisible_in_each_name": with_invisibles,
}


def over_splits(leaks: dict[float, np.ndarray], subjects: np.ndarray, budget: float) -> dict:
    """Half of the subjects choose the threshold, and the other half is scored with it."""
    rng, count = np.random.default_rng(0), subjects.max() + 1
    in_other_half, in_all = [], []
    for _ in range(SPLITS):
        chooses = np.isin(subjects, rng.permutation(count)[: count // 2])
        own = {threshold: each[chooses] for threshold, each in leaks.items()}
        try:
            threshold = choose_threshold(own.__getitem__, subjects[chooses], budget)
        except (InputError, RunError):
            continue
        in_other_half.append(leaks[threshold][~chooses].mean())
        in_all.append(leaks[threshold].mean())
    accepted = len(in_all)
    figures = {"refused": SPLITS - accepted}
    if accepted:
        figures["mean_of_accepted"] = float(np.mean(in_other_half))
        figures["other_half_within"] = int(np.sum(np.less_equal(in_other_half, budget)))
        figures["mean_in_all_notes"] = float(np.mean(in_all))
        figures["all_notes_within"] = int(np.sum(np.less_equal(in_all, budget)))
    if accepted > 1:
        figures["standard_error"] = float(np.std(in_other_half, ddof=1) / accepted**0.5)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="annotated notes that the model has not seen")
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--recall", type=float, help="the threshold for the damaged text")
    parser.add_argument("--names", default="NOMBRE_*", help="the labels of people's names")
    direct = "NOMBRE_*,ID_*,CALLE,CORREO_ELECTRONICO,NUMERO_*"
    parser.add_argument("--direct", default=direct, help="the labels of direct identifiers")
    parser.add_argument("--budgets", type=float, nargs="*", default=[0.05, 0.1, 0.15, 0.2])
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    pipeline, notes = Pipeline.load(arguments.model, None, None, Progress()), read(arguments.notes)
    labels, subjects = {e.label for note in notes for e in note.entities}, subjects_of(notes)

    profile = as_profile(arguments.profile)

    def matching(patterns: str) -> set[str]:
        return {name for name in labels for each in patterns.split(",") if fnmatchcase(name, each)}

    def scored(documents: list[Document], recall: float | None) -> tuple[list, dict]:
        outcomes = outcomes_of(documents, pipeline, profile, recall, ReadWarnings())
        every = summary(outcomes, subjects, matching(arguments.direct))
        return outcomes, {name: round(every[name], 4) for name in FIGURES}

    figures, names, leaks = {}, matching(arguments.names), {}
    for kind, damage in DAMAGE.items():
        damaged = [damage(note, names.__contains__) for note in notes]
        for recall in dict.fromkeys((None, arguments.recall)):
            outcomes, own = scored(damaged, recall)
            left = sum(outcome.leaking[name] for outcome in outcomes for name in names)
            total = sum(outcome.entities[name] for outcome in outcomes for name in names)
            figures[f"{kind}_at_{recall}"] = {"names": total, "names_leaking": left} | own
    for threshold in THRESHOLDS if arguments.budgets else ():
        outcomes, figures[f"threshold_{threshold}"] = scored(notes, threshold)
        leaks[threshold] = np.array([outcome.leaks for outcome in outcomes])
    for budget in arguments.budgets:
        figures[f"budget_{budget}"] = over_splits(leaks, subjects, budget)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
