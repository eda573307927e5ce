"""The words around an expression, which say whether it is a date."""

import re
from enum import Enum, auto

import regex

from secfedner.redact.measurements import has_a_unit, is_in_clinical_clause, is_measurement
from secfedner.redact.word_lists import any_of

_REACH = 40


def cue(words: str) -> regex.Pattern[str]:
    """An expression for a text that ends in one of these words."""
    return regex.compile(rf"(?i)\b(?:{words})\b[\s.:(-]{{1,6}}(?:the |el |le )?\Z", regex.REVERSE)


DATE_CUE = cue(any_of("date_cues"))
BIRTH_CUE = cue(rf"{any_of('birth_cues')}(?: (?:on|in|date|el|en|am|le|il))?")
_NOTHING_BEFORE = regex.compile(r"(?:\A|[\n\t|]|[.!?] )[\s*\-(\[]*\Z", regex.REVERSE)
_TIME_FOLLOWS = re.compile(r"[ T,@]{1,3}(?:at )?(?:\d\d?:[0-5]\d|[0-2]\d[0-5]\d\b(?! ?[muI]))")
_CLAUSE_ENDS = re.compile(
    r"(?i)\s*(?:[.,;:)\n]|\Z|(?:at|and|for|with|to|in|s?he|they|we|i|when|but|was|is)\b)"
)


class Verdict(Enum):
    """It is a date, it may as well be something else, or it is none."""

    SURE = auto()
    UNSURE = auto()
    NO_DATE = auto()


def sure_if(condition: object) -> Verdict:
    return Verdict.SURE if condition else Verdict.UNSURE


def unsure_if(condition: object) -> Verdict:
    return Verdict.UNSURE if condition else Verdict.NO_DATE


class Sentence:
    """The text around one stretch."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._text, self._start, self._end = text, start, end

    def follows(self, pattern: regex.Pattern[str]) -> bool:
        return bool(pattern.search(self._text, max(self._start - _REACH, 0), self._start))

    def precedes(self, pattern: re.Pattern[str] | str) -> bool:
        return bool(re.compile(pattern).match(self._text, self._end))

    @property
    def has_a_cue(self) -> bool:
        return self.follows(DATE_CUE)

    @property
    def has_a_time(self) -> bool:
        return self.precedes(_TIME_FOLLOWS)

    @property
    def stands_first(self) -> bool:
        return self.follows(_NOTHING_BEFORE)

    @property
    def ends_a_clause(self) -> bool:
        return self.precedes(_CLAUSE_ENDS)

    @property
    def has_a_unit(self) -> bool:
        return has_a_unit(self._text, self._end)

    @property
    def is_clinical(self) -> bool:
        return is_in_clinical_clause(self._text, self._start, self._end)

    @property
    def is_a_measurement(self) -> bool:
        return is_measurement(self._text, self._start, self._end)

    def is_a_value(self, start: int, end: int) -> bool:
        """Whether this part of the stretch is a measurement's."""
        return is_measurement(self._text, start, end)
