"""Does a federation improve on the starter? By cross-validation, on GraSCCo at three sites.

Each letter is scored by the models that did not train on it. The shares are those of starter.py.
F1 is for exact spans, in the starter's labels.
"""

import argparse
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from starter import removed_by, shares

from secfedner import Document, Plan, Tagger, read, run

LOCALE, SITES, RECALL = "de_DE", 3, 0.9
LABELS = {
    **dict.fromkeys(("NAME_PATIENT", "NAME_RELATIVE", "NAME_EXT"), "PATIENT"),
    **dict.fromkeys(("CONTACT_PHONE", "CONTACT_FAX"), "PHONE"),
    "NAME_DOCTOR": "DOCTOR",
    "NAME_TITLE": "TITLE",
    "LOCATION_CITY": "CITY",
    "LOCATION_STREET": "STREET",
    "LOCATION_ZIP": "POSTCODE",
    "LOCATION_HOSPITAL": "HOSPITAL",
    "LOCATION_COUNTRY": "COUNTRY",
    "CONTACT_EMAIL": "EMAIL",
}
# A site has only a few letters, which the usual floor would refuse.
PLAN = Plan(locale=LOCALE, min_subjects=1)
FEDERATIONS = {
    "starter, then federation": (PLAN, f"starter:{LOCALE}"),
    "linear federation from scratch": (PLAN.replace(model="linear", warm_start=0), None),
    "Bi-LSTM federation from scratch": (PLAN.replace(model="bilstm"), None),
}


@dataclass
class Scores:
    """What one kind of model did on the held-out letters of all folds."""

    letters: list[Document] = field(default_factory=list)
    removed: list[Sequence[tuple[int, int, str]]] = field(default_factory=list)
    removed_at_recall: list[Sequence[tuple[int, int, str]]] = field(default_factory=list)
    right: int = 0
    spans: int = 0  # those found, and those annotated

    def add(self, tagger: Tagger, letters: Sequence[Document]) -> None:
        self.letters += letters
        self.removed += removed_by(tagger, letters)
        self.removed_at_recall += removed_by(tagger, letters, RECALL)
        for letter in letters:
            found = {(each.start, each.end, each.label) for each in tagger.tag(letter.text)}
            gold = {(each.start, each.end, each.label) for each in letter.entities}
            self.right += len(found & gold)
            self.spans += len(found) + len(gold)

    def __str__(self) -> str:
        return (
            f"{shares(self.letters, self.removed)}, F1 {200 * self.right / self.spans:.1f}; "
            f"with --recall {RECALL}, {shares(self.letters, self.removed_at_recall)}"
        )


def cross_validated(letters: list[Document], folds: int, plan: Plan, start: str | None) -> Scores:
    scores = Scores()
    for fold in range(folds):
        train = [letter for number, letter in enumerate(letters) if number % folds != fold]
        sites = [train[site::SITES] for site in range(SITES)]
        with tempfile.TemporaryDirectory() as out:
            run(plan, sites=sites, initial_model=start, out=out, workers=1)
            scores.add(Tagger.load(out), letters[fold::folds])
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpus", type=Path, help="GraSCCo's letters, with their own labels")
    parser.add_argument("--folds", type=int, default=3)
    arguments = parser.parse_args()

    warnings.simplefilter("ignore")
    letters = list(read(arguments.corpus, subject="none", label_map=LABELS))
    alone = Scores()
    alone.add(Tagger.load(f"starter:{LOCALE}"), letters)
    print(f"starter alone: {alone}", flush=True)
    for name, (plan, start) in FEDERATIONS.items():
        print(f"{name}: {cross_validated(letters, arguments.folds, plan, start)}", flush=True)


if __name__ == "__main__":
    main()
