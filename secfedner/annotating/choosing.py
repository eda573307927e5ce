"""Which patients to annotate next. The model has a say in the training part alone."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from secfedner.annotating.done import Done
from secfedner.annotating.subjects import lot, subject_key, text_digest
from secfedner.redact.spans import Record

# Those whose lot is below this are only ever tested on, and the others only ever trained on. It is
# no setting, since another value in a later call would move patients from one part to the other.
_SET_ASIDE = 0.3
# The model reads this many notes for each one that is wanted, so a large archive is no slower.
_READ_FOR_EACH = 40


@dataclass(repr=False)
class Patient:
    """What the choice needs to know of one subject. `texts` are digests."""

    key: str
    subject: str | None
    texts: set[str] = field(default_factory=set)

    @property
    def lot(self) -> float:
        return lot(self.key)


def patient_key(record: Record) -> str:
    """The parts of a long file stay together too."""
    return record.scope or subject_key(None, "\n".join(record.texts))


def patients_in(records: Iterable[Record]) -> list[Patient]:
    """Those who have some text, in the order of their lots."""
    patients: dict[str, Patient] = {}
    for record in records:
        key = patient_key(record)
        patient = patients.setdefault(key, Patient(key, record.subject))
        patient.texts.update(text_digest(text) for text in record.texts if text.strip())
    return sorted((each for each in patients.values() if each.texts), key=lambda each: each.lot)


class Pools:
    """The patients who are not done: those for testing, and those for training."""

    def __init__(self, patients: Sequence[Patient], done: Done) -> None:
        holders = Counter(text for patient in patients for text in patient.texts)
        done_texts = done.test_texts | done.training_texts

        def is_done(patient: Patient) -> bool:
            # A stock phrase in somebody else's done notes says nothing about this patient.
            has_own_text = any(holders[text] == 1 for text in patient.texts & done_texts)
            return patient.subject in done.subjects or has_own_text or patient.texts <= done_texts

        waiting = [patient for patient in patients if not is_done(patient)]
        self.done = len(patients) - len(waiting)
        self.waiting = len(waiting)
        for_test = [patient for patient in waiting if patient.lot < _SET_ASIDE]
        for_training = [patient for patient in waiting if patient.lot >= _SET_ASIDE]
        # No text may be in both parts, now or after a later call.
        self.test = _without(done.training_texts, for_test)
        test_texts = done.test_texts.union(*(patient.texts for patient in self.test))
        self.training = _without(test_texts, for_training)

    def for_test(self, notes: float) -> list[Patient]:
        """To stop at a number of notes would favour those who have many, so it counts patients."""
        if not (notes and self.test):
            return []
        usual = count_notes(self.test) / len(self.test)
        return self.test[: max(round(notes / usual), 1)]

    def candidates(self, notes: int) -> list[Patient]:
        """Those whose notes the model should read."""
        chosen, count = [], 0
        for patient in self.training:
            if count >= _READ_FOR_EACH * notes:
                break
            chosen.append(patient)
            count += len(patient.texts)
        return chosen


def _without(texts: set[str], patients: Sequence[Patient]) -> list[Patient]:
    rest = (Patient(each.key, each.subject, each.texts - texts) for each in patients)
    return [patient for patient in rest if patient.texts]


def count_notes(patients: Iterable[Patient]) -> int:
    return sum(len(patient.texts) for patient in patients)


def most_instructive(
    candidates: Sequence[Patient], doubts: Mapping[str, float], notes: int
) -> list[Patient]:
    """Those with the most expected mistakes in each note, as far as they fit into `notes`.

    `doubts` has each text's. Ties, as with no model, keep the candidates' random order.
    """

    def doubt(patient: Patient) -> float:
        return sum(doubts[text] for text in sorted(patient.texts)) / len(patient.texts)

    chosen, seen, room = [], set[str](), notes
    for patient in sorted(candidates, key=doubt, reverse=True):
        if len(patient.texts) <= room and not patient.texts <= seen:
            chosen.append(patient)
            seen |= patient.texts
            room -= len(patient.texts)
    if candidates and not chosen:
        return [min(candidates, key=lambda patient: len(patient.texts))]
    return chosen
