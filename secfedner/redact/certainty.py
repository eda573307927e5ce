"""Which spans may get a shifted date or a surrogate.

A false value that looks true is worse than `[LABEL]`: "Foley changed" must not become "Hunt
changed", nor a dose another dose. So a span that may be something else is marked as unsure.
"""

import re
from collections.abc import Sequence
from functools import cache

import regex

from secfedner.redact.dates.calendar import DatesOnDemand, calendar_for
from secfedner.redact.dates.expressions import Expression
from secfedner.redact.draws import Draws
from secfedner.redact.lexicon import PARTICLES, TITLES, Words, is_common, word_before
from secfedner.redact.measurements import is_in_clinical_clause
from secfedner.redact.profile import Profile
from secfedner.redact.spans import UNSURE, Detection, merged, outside, ranges_of
from secfedner.redact.word_lists import word_list

_REACH = 30
_SENTENCE_START = regex.compile(r"(?:\A|[\n.!?;])[\s*-]*\Z", regex.REVERSE)
_FIELD = regex.compile(r"\p{L} ?:[ \t]*\Z", regex.REVERSE)
# A year that is no round number, or no digit at all.
_NO_VALUE = re.compile(r"\D*(?:(?:19|20)(?!00)\d\d\D*)?")
_NUMBER_FOLLOWS = re.compile(r"[ :=]{1,3}\d")
_FEWEST_DIGITS = 5
_NAMELESS = TITLES | PARTICLES


class Certainty:
    """Weighs the spans of a text, for one profile."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._is_keyed, self._changes_dates = profile.is_keyed, profile.changes_dates

    def merged(self, text: str, spans: Sequence[Detection]) -> list[Detection]:
        """In order and apart. A part of a date is widened to all of it, since all must move."""
        if not self._is_keyed and not self._changes_dates:
            return merged(text, spans)
        dates = DatesOnDemand(calendar_for(self._profile.locale), text)
        wider = [
            span._replace(start=date.start, end=date.end)
            for span in spans
            if self._is_date(span)
            for date in dates.overlapping(span.start, span.end)
        ]
        sure = ranges_of(span for span in spans if self.stands_alone(text, span))
        weighed = []
        for span in merged(text, [*spans, *wider]):
            if self._is_date(span):
                span = _marked(
                    span, _is_a_date(text, span, dates.overlapping(span.start, span.end))
                )
            elif self._is_invented(span):
                rest = " ".join(text[part.start : part.end] for part in outside(text, span, sure))
                span = _marked(span, not _names_in(rest) and not self._may_be_clinical(text, span))
            weighed.append(span)
        return weighed

    def stands_alone(self, text: str, span: Detection) -> bool:
        """Whether the span is sure with no other to back it. A lone word may be a drug's name."""
        if span.is_unsure or span.source != "model" or not self._is_invented(span):
            return not span.is_unsure
        if self._may_be_clinical(text, span):
            return False
        names = _names_in(text[span.start : span.end])
        if self._profile.operator(span.label) != "surrogate:name" or len(names) != 1:
            return True
        return _has_a_cue(text, span) or self._is_listed(names[0])

    def _is_date(self, span: Detection) -> bool:
        return self._profile.operator(span.label) in ("shift", "year")

    def _is_invented(self, span: Detection) -> bool:
        return self._is_keyed and self._profile.operator(span.label).startswith("surrogate:")

    def _is_listed(self, name: str) -> bool:
        return bool(self._profile.locale and _draws(self._profile.locale).has_name(name))

    def _may_be_clinical(self, text: str, span: Detection) -> bool:
        """Whoever bears the name, here it may be a catheter, a colour or a count."""
        value = text[span.start : span.end]
        if span.source in ("review", "pattern") or _has_a_cue(text, span):
            return False
        if not any(map(str.isalpha, value)):
            is_short = sum(map(str.isdigit, value)) < _FEWEST_DIGITS
            return is_short or is_in_clinical_clause(text, span.start, span.end)
        names = _names_in(value)
        if _is_an_eponym(text, span, names):
            return True
        if len(names) != 1:
            return not names and span.source == "model"
        if names[0] in word_list("scores") and _NUMBER_FOLLOWS.match(text, span.end):
            return True
        if self._profile.operator(span.label) == "surrogate:name":
            is_word = is_common(names[0]) and not self._is_listed(names[0])
            # Na, Ca and NG are names too.
            is_symbol = len(names[0]) == 2 and value.isascii()
            return is_word or is_symbol or names[0] in word_list("ordinary_names")
        stands_first = _SENTENCE_START.search(text, max(span.start - _REACH, 0), span.start)
        return is_common(names[0]) and bool(stands_first or value.islower())


def _is_a_date(text: str, span: Detection, dates: list[Expression]) -> bool:
    if dates:
        return all(date.is_sure for date in dates)
    if span.source == "known":
        return True
    # Only the words before it make 2010 a year, and no volume.
    if span.source in ("repeat", "model") and text[span.start : span.end].isdigit():
        return False
    return not span.is_unsure and bool(_NO_VALUE.fullmatch(text, span.start, span.end))


def _marked(span: Detection, is_sure: bool) -> Detection:
    return span._replace(confidence=1.0 if is_sure else min(span.confidence, UNSURE))


def _names_in(text: str) -> list[str]:
    """Its words, but for titles, particles and initials."""
    words = Words.of(text).folded
    return [word for word in words if word not in _NAMELESS and not _is_initial(word)]


def _is_initial(word: str) -> bool:
    return len(word) == 1 and word.isascii() and word.isalpha()


def _has_a_cue(text: str, span: Detection) -> bool:
    """A title, or a field such as "Surname:"."""
    first = Words.of(text[span.start : span.end]).folded[:1]
    return not word_list("name_cues").isdisjoint([word_before(text, span.start), *first])


def _is_an_eponym(text: str, span: Detection, names: list[str]) -> bool:
    if names and word_list("eponyms").issuperset(names):
        return True
    after = [word for word in Words.of(text[span.end : span.end + _REACH]).folded if word != "s"]
    before = Words.of(text[max(span.start - _REACH, 0) : span.start]).folded
    before = [word for word in before if word not in ("de", "of", "d")]
    is_beside = not word_list("eponym_heads").isdisjoint(after[:1] + before[-1:])
    return is_beside and not _FIELD.search(text, max(span.start - _REACH, 0), span.start)


@cache
def _draws(locale: str) -> Draws:
    return Draws(locale)
