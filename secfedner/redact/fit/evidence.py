"""What redaction did to a sample of the text, counted for each language."""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from random import Random

import regex

from secfedner.data.tokenise import Offsets
from secfedner.redact.fit.languages import candidates, commonest_words, locale_of
from secfedner.redact.fit.names import listed_names, titled_names
from secfedner.redact.spans import Detection, Record, Scan

PASSAGE_CHARACTERS = 2000
# So much text is examined whole. Of the rest, a share of the passages is, to save time.
WHOLE_CHARACTERS, _SAMPLED_SHARE = 100_000, 0.1
# A passage with a smaller share of different words is figures or filler, which any model doubts.
_LEAST_VARIETY = 0.1
# The lists of names are slow to load, and less text than this is never judged.
_FEW_CHARACTERS = 500
_WORD = re.compile(r"[^\W_]+")
_NOT_LATIN = regex.compile(r"(?!\p{Latin})\p{L}")
# What the user's own values and rules remove says nothing of the model.
_NOT_THE_MODEL = ("known", "list", "pattern")


@dataclass(kw_only=True)
class Tally:
    """The counts of some passages. It holds no text but a language's commonest words."""

    place: str = ""  # of the first passage
    words: int = 0
    doubt: float = 0.0  # the mistakes that the model expects of itself
    spans: int = 0
    commonest: int = 0
    commonest_removed: int = 0
    commonest_seen: set[str] = field(default_factory=set)
    other_script: int = 0  # the words that begin with a letter that is not Latin
    # A name counts once, however often it comes. It is kept as 16 bits, which identify nobody.
    names: set[int] = field(default_factory=set)
    names_left: set[int] = field(default_factory=set)

    def add(self, other: "Tally") -> None:
        self.place = self.place or other.place
        self.words += other.words
        self.doubt += other.doubt
        self.spans += other.spans
        self.commonest += other.commonest
        self.commonest_removed += other.commonest_removed
        self.commonest_seen |= other.commonest_seen
        self.other_script += other.other_script
        self.names |= other.names
        self.names_left |= other.names_left


# By the locale of the passages' language. None is for those whose language cannot be told.
Evidence = dict[str | None, Tally]


def add_to(evidence: Evidence, more: Evidence) -> None:
    for locale, tally in more.items():
        evidence.setdefault(locale, Tally()).add(tally)


class Examiner:
    """Chooses passages, and counts what became of them."""

    def __init__(self, expected_locale: str | None) -> None:
        self._locales = candidates(expected_locale)
        # A fixed step could pass over every second row. The seed makes a verdict repeatable.
        self._random, self._allowance = Random(0), WHOLE_CHARACTERS
        self._characters = 0

    def read_whole(self, characters: int) -> None:
        """Pass over no passage of the next so many characters."""
        self._allowance = max(self._allowance, characters)

    def examine(self, record: Record, scans: Sequence[Scan], evidence: Evidence) -> None:
        """Add to the evidence. The scans' spans must be settled, and so in order and apart."""
        for text, scan in zip(record.texts, scans, strict=True):
            if scan.is_reviewed:
                continue
            first, last = record.own or (0, len(text))
            for start in range(first, last, PASSAGE_CHARACTERS):
                end = min(start + PASSAGE_CHARACTERS, last)
                if self._allowance > 0 or self._random.random() < _SAMPLED_SHARE:
                    self._allowance -= end - start
                    spans, share = _within(scan.spans, start, end), (end - start) / len(text)
                    locale, tally = self._passage(text[start:end], spans, share * scan.doubt)
                    tally.place = record.place
                    add_to(evidence, {locale: tally})

    def _passage(self, text: str, spans: list[Detection], doubt: float) -> tuple[str | None, Tally]:
        words = Counter(_WORD.findall(text.lower()))
        locale = locale_of(words, self._locales)
        guessed = [span for span in spans if span.source == "model"]
        tally = Tally(words=words.total(), spans=len(guessed))
        if sum(map(str.isalpha, words)) >= _LEAST_VARIETY * words.total():
            tally.doubt = doubt
        if not text.isascii():
            others = filter(_NOT_LATIN.match, filterfalse(str.isascii, words))
            tally.other_script = sum(words[word] for word in others)
        if locale:
            commonest = commonest_words(locale)
            removed = " ".join(text[span.start : span.end] for span in guessed).lower()
            tally.commonest_seen = words.keys() & commonest
            tally.commonest = sum(words[word] for word in tally.commonest_seen)
            tally.commonest_removed = sum(word in commonest for word in _WORD.findall(removed))
        for start, end in self._names_in(text, locale or self._locales[0]):
            over = _within(spans, start, end)
            if not any(span.source in _NOT_THE_MODEL for span in over):
                name = zlib.crc32(text[start:end].lower().encode()) % 2**16
                tally.names.add(name)
                if not over:
                    tally.names_left.add(name)
        return locale, tally

    def _names_in(self, text: str, locale: str) -> Iterator[Offsets]:
        yield from titled_names(text, locale)
        self._characters += len(text)
        if self._characters > _FEW_CHARACTERS:
            yield from listed_names(text, locale)


def _within(spans: Sequence[Detection], start: int, end: int) -> list[Detection]:
    """The parts of the spans that lie in a range, in offsets from its start."""
    first = bisect_right(spans, start, key=lambda span: span.end)
    last = bisect_left(spans, end, key=lambda span: span.start)
    return [
        span.moved(max(span.start, start) - start, min(span.end, end) - start)
        for span in spans[first:last]
    ]
