"""The demo's corpus: generated English notes, of which each site writes its own kinds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

from secfedner.data.document import Document
from secfedner.data.generated.kinds import usual_labels

EXAMPLE = (
    "Dr. Amara Velkinson saw the patient at Norbury General Hospital in Kelmouth on 4 May 2021."
)
DEMO_LOCALE, DEMO_SITES = "en_US", 4
DEMO_LABELS = ("DATE", "EMAIL", "ID", "LOC", "ORG", "PER", "PHONE")
# A plan that lists its labels may leave these out, and they are then plain text.
_OPTIONAL_LABELS = ("EMAIL", "ID", "PHONE")
# The generator's styles at each site. A fifth site writes as the first does.
_STYLES = (("letter",), ("progress", "question"), ("nursing", "shorthand"), ("report", "table"))
_TRAINING_NOTES, _DEV_NOTES, _TEST_NOTES = 800, 56, 224
_NOTES_A_PATIENT = 2


@dataclass(frozen=True)
class DemoCorpus:
    """Each site's notes, and the held-out ones, which are in all the styles."""

    sites: list[list[Document]]
    dev: list[Document]
    test: list[Document]

    @property
    def site_tests(self) -> list[list[Document]]:
        """The test set's patients, dealt out, so that every site is tested on all the styles."""
        sites = len(self.sites)
        patients = dict.fromkeys(note.subject for note in self.test)
        homes = {patient: number % sites for number, patient in enumerate(patients)}
        return [[n for n in self.test if homes[n.subject] == site] for site in range(sites)]


def generate_demo(sites: int, labels: Collection[str] | None = None) -> DemoCorpus:
    """`labels` are those that the plan lists, if it does."""
    kept = [n for n in DEMO_LABELS if not labels or n in labels or n not in _OPTIONAL_LABELS]
    writer = _Writer(usual_labels(kept) | {"postcode": "LOC", "ward": "ORG"})
    every_style = list(chain(*_STYLES))
    dev, test = writer.notes(every_style, _DEV_NOTES), writer.notes(every_style, _TEST_NOTES)
    each = _TRAINING_NOTES // sites
    shares = [writer.notes(styles, each) for styles in islice(cycle(_STYLES), sites)]
    return DemoCorpus(shares, dev, test)


class _Writer:
    """Gives each batch of notes a seed and patients of its own, and no text twice."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels, self._seed = labels, 0  # 0 is the starter's own
        self._texts: set[str] = set()

    def notes(self, styles: Sequence[str], count: int) -> list[Document]:
        # Faker is slow to import.
        from secfedner.starter.notes import generate_notes

        notes = []
        for style in styles:
            self._seed += 1
            share = max(count // len(styles), 1)
            written = generate_notes(
                DEMO_LOCALE, self._labels, share, self._seed, style, _NOTES_A_PATIENT
            )
            for number, note in enumerate(written):
                patient = f"{style}-{self._seed}-{number // _NOTES_A_PATIENT}"
                if note.text not in self._texts:
                    self._texts.add(note.text)
                    notes.append(replace(note, subject=patient))
        return notes
