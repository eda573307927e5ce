"""From what was found in each text to the spans that are replaced.

This adds the nets that need more than the text: the record's known values, repeats within a note
and a subject, and the profile's lists. docs/redacting.md gives the order of precedence.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from secfedner.data.view import reading_view
from secfedner.redact.finder import PlacedTexts, is_full
from secfedner.redact.lexicon import Entry, Lexicon, Words, whole, with_parts
from secfedner.redact.memory import PhraseMemory
from secfedner.redact.profile import SUBJECT_LABEL, Profile
from secfedner.redact.spans import Detection, Record, Scan, merged, outside, ranges_of

ScanAll = Callable[[Iterable[PlacedTexts]], Iterator[list[Scan]]]
# A shorter id or phrase would match measurements and ordinary words.
_LEAST_LETTERS = 4
# A doubt about these alone would only clutter the text.
_MARKS = " .,;:()"


def with_scans(records: Iterable[Record], find_all: ScanAll) -> Iterator[tuple[Record, list[Scan]]]:
    """Records are read a few batches ahead, and no further."""
    ahead, behind = itertools.tee(in_batches(records))
    texts = ([(text, r.place) for r in batch for text in r.texts] for batch in ahead)
    for found in map(iter, find_all(texts)):
        for record in next(behind):
            yield record, list(itertools.islice(found, len(record.texts)))


def in_batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, characters = list[Record](), 0
    for record in records:
        batch.append(record)
        characters += sum(map(len, record.texts))
        if is_full(characters, len(batch)):
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


class Recognisers:
    """`learn` from all of a subject's records first, and then ask for the `spans` of each."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        listed = ((v, each.label) for each in profile.words for v in each.values)
        self._lists = Lexicon(entry for pair in listed for entry in whole(*pair, "list"))
        self._allowed = Lexicon(e for value in profile.allow.values for e in whole(value, "", ""))
        self.memory = PhraseMemory()

    def learn(self, record: Record, scans: Sequence[Scan]) -> None:
        if scope := _scope(record):
            self.memory.add(scope, self._entries(record, scans))

    def learnt_for(self, records: Iterable[Record]) -> dict[str, bytes]:
        """All that another process must give to `memory.use` to find the spans of these records."""
        return self.memory.packed(filter(None, set(map(_scope, records))))

    def spans(self, record: Record, scans: Sequence[Scan]) -> list[list[Detection]]:
        """For each text, in order and apart."""
        if scope := _scope(record):
            lexicon = self.memory.lexicon(scope)
        else:
            lexicon = Lexicon(sorted(set(self._entries(record, scans))))
        return [self._of_text(*each, lexicon) for each in zip(record.texts, scans, strict=True)]

    def _of_text(self, text: str, scan: Scan, lexicon: Lexicon) -> list[Detection]:
        if scan.is_reviewed:
            return merged(text, filter(self._is_replaced, scan.spans))
        found, allowed = list(scan.spans), []
        if lexicon or self._lists or self._allowed:
            words = Words.of(text)
            found += [*lexicon.find(words), *self._lists.find(words)]
            allowed = list(self._allowed.find(words))
        firm = merged(text, self._firm(text, found, allowed))
        # Doubts only ever add, so that a higher `recall` never leaves more.
        taken, doubts = ranges_of([*firm, *allowed]), (s for s in found if s.source == "doubt")
        rest = merged(text, (part for span in doubts for part in outside(text, span, taken)))
        return sorted(firm + [s for s in rest if text[s.start : s.end].strip(_MARKS)])

    def _firm(
        self, text: str, spans: Iterable[Detection], allowed: list[Detection]
    ) -> Iterator[Detection]:
        ranges = ranges_of(allowed)
        for span in spans:
            if span.source == "doubt" or not self._is_replaced(span):
                continue
            if not ranges or span.source in ("known", "review") or any(outside(text, span, ranges)):
                yield span

    def _is_replaced(self, span: Detection) -> bool:
        return self._profile.operator(span.label) != "keep"

    def _entries(self, record: Record, scans: Sequence[Scan]) -> Iterator[Entry]:
        if self._profile.nets.known:
            for value, label in record.known:
                yield from with_parts(value, label, "known")
            yield from id_entries(record.subject or "")
        if self._profile.nets.repeats:
            for text, own in zip(record.texts, scans, strict=True):
                allowed = list(self._allowed.find(Words.of(text))) if self._allowed else []
                seeds = {
                    (text[s.start : s.end], s.label) for s in self._firm(text, own.spans, allowed)
                }
                for value, label in sorted(seeds):
                    yield from repeats_of(value, label, is_person=self._profile.is_person(label))


def id_entries(subject: str) -> Iterator[Entry]:
    if sum(map(str.isalnum, subject)) >= _LEAST_LETTERS:
        yield from whole(subject, SUBJECT_LABEL, "known")


def repeats_of(value: str, label: str, *, is_person: bool) -> Iterator[Entry]:
    """What is sought elsewhere, once this value has been found."""
    if not value.isprintable():
        value = reading_view(value).text
    if is_person:
        yield from with_parts(value, label, "repeat")
    elif sum(map(str.isalnum, value)) >= _LEAST_LETTERS:
        # "Reading" is a town, but "reading" is not.
        needs_capital = value.isalpha() and value[0].isupper()
        for entry in whole(value, label, "repeat"):
            yield entry._replace(needs_capital=needs_capital)


def _scope(record: Record) -> str | None:
    """The records that share their names: a subject's, or the parts of one long file."""
    if record.subject:
        return f"subject {record.subject}"
    return f"file {record.place}" if record.own else None
