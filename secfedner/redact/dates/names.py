"""What a locale calls its months and weekdays, and the words between a date's parts, from Babel."""

from itertools import product
from typing import Any, NamedTuple

import babel
import regex
from babel.dates import tokenize_pattern

from secfedner.redact.lexicon import fold
from secfedner.vocab.patterns import LANGUAGES

# Databases write English, and notes quote letters from abroad. These are known in every locale.
_FOREIGN = ("en_GB", "de_AT", "es_PE", *reversed(LANGUAGES))
# People write these, and Babel does not.
_OTHER_WEEKDAYS = {"tues": "tue", "weds": "wed", "thur": "thu", "thurs": "thu"}
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_SKELETONS = ("yMMM", "yMMMM", "yMMMd", "yMMMEd", "MMMd", "MMMMd")


class Name(NamedTuple):
    """What the name of a month or a weekday stands for."""

    number: int
    names: dict[int, str]  # all the names of its length
    short_names: dict[int, str]
    is_short: bool
    is_foreign: bool  # neither the locale's nor English


class DateNames:
    """One locale's words for dates, or those of several large languages."""

    def __init__(self, locale: str | None) -> None:
        self.months: dict[str, Name] = {}
        self.weekdays: dict[str, Name] = {}
        own = babel.Locale.parse(locale or "en")
        english = _names(babel.Locale("en").days, is_foreign=False, is_english=True)
        # Later ones win.
        for each in [*map(babel.Locale.parse, _FOREIGN), own]:
            is_foreign = each.language not in ("en", own.language)
            self.months |= _names(each.months, is_foreign, each.language == "en")
            self.weekdays |= _names(each.days, is_foreign, each.language == "en")
        for spelling, usual in _OTHER_WEEKDAYS.items():
            self.weekdays.setdefault(spelling, english[usual])
        self.language = own.language
        self.fillers = _literals(own)
        self.order = _order(own) if locale else None

    def month(self, word: str) -> Name | None:
        return self.months.get(word.lower()) or self.months.get(fold(word))

    def weekday(self, word: str) -> Name | None:
        return self.weekdays.get(word.lower()) or self.weekdays.get(fold(word))


def _names(tables: Any, is_foreign: bool, is_english: bool) -> dict[str, Name]:
    """By their spelling in lower case, and without accents. "2月" is read as a number instead."""
    found: dict[str, Name] = {}
    for width, context in product(("abbreviated", "wide"), ("stand-alone", "format")):
        names, short = (_without_stops(tables[context][each]) for each in (width, "abbreviated"))
        if is_english:
            short = {number: name[:3] for number, name in short.items()}
        cut = {number: name[:3] for number, name in names.items()}
        is_short = width == "abbreviated"
        is_cut = is_short and len(set(cut.values())) == len(cut) and "".join(cut.values()).isalpha()
        # People cut "sept" to three letters. In English that is the usual form.
        for table in [names, cut] if is_cut else [names]:
            usual = table if is_english else names
            for number, name in table.items():
                if not any(map(str.isdigit, name)):
                    found[name.lower()] = Name(number, usual, short, is_short, is_foreign)
    return {fold(spelling): name for spelling, name in found.items()} | found


def _without_stops(names: Any) -> dict[int, str]:
    return {number: name.rstrip(".") for number, name in names.items()}


def _literals(locale: babel.Locale) -> set[str]:
    """Such as the "de" of Spanish, or the Thai for "AD"."""
    patterns = [*locale.date_formats.values()]
    patterns += filter(None, map(locale.datetime_skeletons.get, _SKELETONS))
    tokens = [token for each in patterns for token in tokenize_pattern(each.pattern)]
    words = {
        word for kind, text in tokens if kind == "chars" for word in _LETTERS.findall(str(text))
    }
    if any(kind == "field" and field[0] == "G" for kind, field in tokens):
        words.add(locale.eras["abbreviated"][1].rstrip("."))
    return {word.lower() for word in words}


def _order(locale: babel.Locale) -> tuple[str, ...]:
    pattern = locale.date_formats["short"].pattern
    places = {"day": pattern.index("d"), "month": pattern.index("M"), "year": pattern.index("y")}
    return tuple(sorted(places, key=places.__getitem__))
