"""From what was found in each text to the spans that are replaced.

This adds the nets that need more than the text: the record's known values, repeats within a note
and a subject, and the profile's lists. docs/redacting.md gives the order of precedence.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from secfedner.redact.certainty import Certainty
from secfedner.redact.dates.calendar import calendar_for
from secfedner.redact.decoding import Decoded
from secfedner.redact.finder import PlacedTexts, is_full
from secfedner.redact.lexicon import Entry, Lexicon, Words, whole
from secfedner.redact.measurements import is_a_unit, is_measurement
from secfedner.redact.memory import PhraseMemory
from secfedner.redact.phrases import id_entries, known_entries, repeats_of
from secfedner.redact.profile import UNREADABLE_LABEL, Profile
from secfedner.redact.slips import SlipLexicon, with_misread
from secfedner.redact.spans import (
    Detection,
    Record,
    Scan,
    in_stored,
    merged,
    outside,
    ranges_of,
)

ScanAll = Callable[[Iterable[PlacedTexts]], Iterator[list[Scan]]]
# A doubt about these alone would only clutter the text.
_MARKS = " .,;:()"
_DAY_AND_MONTH = re.compile(r"\d\d?[./]\d\d?|\d\d? ?[^\W\d]+")
_SMALL_NUMBERS = re.compile(r"\d\d?(?:[-./]\d\d?)+")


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
        self._profile, self._certainty = profile, Certainty(profile)
        listed = ((v, each.label) for each in profile.words for v in each.values)
        self._lists = Lexicon(entry for pair in listed for entry in whole(*pair, "list"))
        self._allowed = Lexicon(e for value in profile.allow.values for e in whole(value, "", ""))
        self._keeps_any = "keep" in (profile.default, *profile.operators.values())
        self._is_person = lru_cache(maxsize=256)(profile.is_person)
        self.memory = PhraseMemory()

    def learn(self, record: Record, scans: Sequence[Scan]) -> None:
        if record.scope:
            self.memory.add(record.scope, self._entries(record, scans))

    def spans(self, record: Record, scans: Sequence[Scan]) -> list[list[Detection]]:
        """For each text, in order and apart."""
        if record.scope:
            lexicon = self.memory.lexicon(record.scope)
        else:
            lexicon = Lexicon(sorted(set(self._entries(record, scans))))
        if record.is_ocr:
            scans = [self._with_slips(record.texts[0], scans[0], lexicon)]
        spans = [self._of_text(*each, lexicon) for each in zip(record.texts, scans, strict=True)]
        if record.misread:
            return [with_misread(record.texts[0], spans[0], record.misread)]
        return spans

    def _with_slips(self, text: str, scan: Scan, lexicon: Lexicon) -> Scan:
        if scan.is_reviewed:
            return scan
        found = [*SlipLexicon(lexicon.entries()).find(text), *self._slipped_lists.find(text)]
        slips = [span for span in found if not is_measurement(text, *span[:2])]
        return scan._replace(spans=[*scan.spans, *slips])

    @cached_property
    def _slipped_lists(self) -> SlipLexicon:
        return SlipLexicon(self._lists.entries())

    def _of_text(self, stored: str, scan: Scan, lexicon: Lexicon) -> list[Detection]:
        shown = scan.shown(stored)
        spans = _as_shown(scan.spans, shown)
        if scan.is_reviewed:
            found = self._certainty.merged(shown.text, list(filter(self._is_replaced, spans)))
        else:
            if other := shown.second_reading:
                phrases = self._phrases(Words.of(other.text), lexicon)
                spans += _as_shown(in_stored(phrases, other), shown)
            found = self._with_phrases(shown.text, spans, lexicon)
        if shown.is_plain and not shown.unreadable:
            return found
        hidden = [Detection(*each, UNREADABLE_LABEL, "pattern") for each in shown.unreadable]
        return merged(stored, in_stored(found, shown) + hidden)

    def _with_phrases(self, text: str, spans: list[Detection], lexicon: Lexicon) -> list[Detection]:
        found, allowed = list(spans), []
        if lexicon or self._lists or self._allowed:
            words = Words.of(text)
            found += self._phrases(words, lexicon)
            allowed = list(self._allowed.find(words))
        firm = self._certainty.merged(text, list(self._firm(text, found, allowed)))
        # Doubts only ever add, so that a higher `recall` never leaves more.
        taken, doubts = ranges_of([*firm, *allowed]), (s for s in found if s.source == "doubt")
        rest = merged(text, (part for span in doubts for part in outside(text, span, taken)))
        return sorted(firm + [s for s in rest if text[s.start : s.end].strip(_MARKS)])

    def _phrases(self, words: Words, lexicon: Lexicon) -> list[Detection]:
        text = words.text
        found = list(lexicon.find(words))
        places = {span[:2] for span in found}
        values = {at for at in places if is_measurement(text, *at) or is_a_unit(text, *at)}
        found = [span for span in found if span[:2] not in values]
        return [*found, *self._known_dates(text, lexicon), *self._lists.find(words)]

    def _known_dates(self, text: str, lexicon: Lexicon) -> Iterator[Detection]:
        for expression in calendar_for(self._profile.locale).find(text) if lexicon.dates else ():
            for date in expression.dates:
                for reading in date.readings:
                    values = expression.values(date) | reading
                    for entry in lexicon.dates.get((values.get("month"), values.get("day")), ()):
                        year = int(entry.phrase.split()[0])
                        # Two digits do not give the century.
                        if values.get("year", year) % 100 == year % 100:
                            yield entry.at(expression.start, expression.end)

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
        return not self._keeps_any or self._profile.operator(span.label) != "keep"

    def _entries(self, record: Record, scans: Sequence[Scan]) -> Iterator[Entry]:
        if self._profile.nets.known:
            for value, label in record.known:
                yield from known_entries(value, label, self._profile)
            yield from id_entries(record.subject or "")
        if self._profile.nets.repeats:
            for stored, scan in zip(record.texts, scans, strict=True):
                shown = scan.shown(stored)
                yield from self._repeats(shown.text, _as_shown(scan.spans, shown))

    def _repeats(self, text: str, spans: list[Detection]) -> Iterator[Entry]:
        allowed = list(self._allowed.find(Words.of(text))) if self._allowed else []
        seeds = {
            (text[span.start : span.end], span.label, self._certainty.stands_alone(text, span))
            for span in self._firm(text, spans, allowed)
            if self._is_worth_seeking(text, span)
        }
        for value, label, is_sure in sorted(seeds):
            for entry in repeats_of(value, label, is_person=self._is_person(label)):
                yield entry if is_sure else entry._replace(is_sure=False)

    def _is_worth_seeking(self, text: str, span: Detection) -> bool:
        """Only the words around them made 3/14 a date and "ninety" an age."""
        if span.source != "pattern":
            return True
        value = text[span.start : span.end]
        if span.label == self._profile.nets.label("age") or _DAY_AND_MONTH.fullmatch(value):
            return False
        return not (span.is_unsure and _SMALL_NUMBERS.fullmatch(value))


def _as_shown(spans: Iterable[Detection], shown: Decoded) -> list[Detection]:
    if shown.is_plain:
        return list(spans)
    readable = (span for span in spans if span.label != UNREADABLE_LABEL)
    placed = (span.moved(*shown.place(span.start, span.end)) for span in readable)
    return [span for span in placed if span.start < span.end]
