"""All the nets that a profile has on, and its own patterns, over some texts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import regex

from secfedner.data.digits import digits_located
from secfedner.data.tokenise import Offsets
from secfedner.data.view import non_ascii
from secfedner.errors import InputError
from secfedner.redact.ages import old_ages
from secfedner.redact.dates.calendar import calendar_for
from secfedner.redact.dates.expressions import Expression
from secfedner.redact.dates.shifting import tells_an_old_age, years_of
from secfedner.redact.dates.unread import unread_dates
from secfedner.redact.measurements import is_in_clinical_clause, is_measurement
from secfedner.redact.nets.addresses import disguised_emails, handles, postcodes
from secfedner.redact.nets.codes import boxed_numbers, codes, without_dose
from secfedner.redact.nets.telephones import is_no_telephone, telephones
from secfedner.redact.profile import Profile
from secfedner.redact.spans import UNSURE, Detection
from secfedner.vocab.patterns import PHONE_CUE, REGIONS, PatternRecognisers, addresses

_PATTERN_SECONDS = 20
_TEXTS_AT_ONCE = 32
# Each stands for one character, so offsets hold.
_TYPESET = re.compile("[\u2010-\u2015\u2212\u2019\u02bc\xa0\u2007\u2009\u202f]")
_PLAIN = dict.fromkeys("\u2019\u02bc", "'") | dict.fromkeys("\xa0\u2007\u2009\u202f", " ")
# In these scripts a number has no space around it.
_SPACELESS = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_LIST_OF_WORDS = re.compile(r"(?:(?:[A-Za-z][a-z]{0,24}|[A-Z]{2,6})(?:/|\Z))+")
_ROW_OF_VALUES = re.compile(r"[1-9]\d{1,2}(?:[ /-][1-9]\d{1,2})+|[1-9]\d*000|\d(?: \d)+")

# A net's name, where it has matched, and whether that can be nothing else.
_Match = tuple[str, Offsets, bool]


class Patterns:
    """The profile's own patterns, and the built-in nets that it has on."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._calendar = profile, calendar_for(profile.locale)
        self._checked = PatternRecognisers(
            (profile.locale[-2:],) if profile.locale else REGIONS, ()
        )
        self._takes_parts, self._shifts = profile.changes_dates, profile.shifts
        self._own = [(regex.compile(each.regex), each.label) for each in profile.patterns]

    def find(self, text: str, place: str) -> list[Detection]:
        return next(self.find_in_each([(text, place)]))

    def find_in_each(self, batch: Sequence[tuple[str, str]]) -> Iterator[list[Detection]]:
        """For each text, given with its place, what it would get by itself."""
        for first in range(0, len(batch), _TEXTS_AT_ONCE):
            part = batch[first : first + _TEXTS_AT_ONCE]
            plain = [_untypeset(text) for text, _ in part]
            with digits_located(plain):
                matches = self._matches(plain)
            for (text, place), own in zip(part, matches, strict=True):
                yield [*self._own_matches(text, place), *self._labelled(own)]

    def _labelled(self, matches: Iterable[_Match]) -> Iterator[Detection]:
        for net, (start, end), is_sure in matches:
            label = self._profile.nets.label(net)
            if label:
                yield Detection(start, end, label, "pattern", 1.0 if is_sure else UNSURE)

    def _matches(self, texts: list[str]) -> Iterator[Iterable[_Match]]:
        """Each net takes all the texts in turn, while its code is in the CPU's cache."""
        by_form = [list(_addresses(text)) for text in texts]
        emails = [[("email", at, True) for at in disguised_emails(text)] for text in texts]
        accounts = [[("email", at, True) for at in handles(text)] for text in texts]
        ages = [[("age", (a.start, a.end), a.is_sure) for a in old_ages(text)] for text in texts]
        dates = list(map(self._dates, texts))
        numbers = self._numbers(list(map(_spaced, texts)), dates)
        unread = list(map(self._unread_dates, texts))
        read = map(_as_dates, dates, numbers)
        return map(chain, by_form, emails, accounts, ages, numbers, read, unread)

    def _dates(self, text: str) -> list[Expression]:
        found = self._calendar.find(text, takes_parts=self._takes_parts)
        return list(filter(self._is_removed, found))

    def _unread_dates(self, text: str) -> list[_Match]:
        unread = unread_dates(text, self._calendar.names, takes_parts=self._takes_parts)
        return [("date", at, False) for at in unread]

    def _numbers(self, texts: list[str], dates: list[list[Expression]]) -> list[list[_Match]]:
        taken = [[(e.start, e.end) for e in own if e.dates[0].form != "run"] for own in dates]
        checked = [list(self._checked.numbers(*each)) for each in zip(texts, taken, strict=True)]
        cued = [list(codes(text)) for text in texts]
        places = [set(postcodes(text)) for text in texts]
        each_text = zip(texts, taken, checked, cued, places, strict=True)
        return [list(_weighed_numbers(*each)) for each in each_text]

    def _is_removed(self, date: Expression) -> bool:
        """A year alone tells little, unless it is that of an old birth or belies a shift."""
        if date.dates[0].fields != ["year"] or self._shifts:
            return True
        return any(tells_an_old_age(year, None) for year in years_of([date]))

    def _own_matches(self, text: str, place: str) -> Iterator[Detection]:
        for number, (pattern, label) in enumerate(self._own, start=1):
            try:
                for match in pattern.finditer(text, timeout=_PATTERN_SECONDS):
                    if match[0].strip():
                        yield Detection(*match.span(), label, "pattern")
            except TimeoutError:
                raise InputError(
                    f"{place}: the profile's pattern {number} took over {_PATTERN_SECONDS} s. "
                    "Rewrite it without a repeat inside a repeat."
                ) from None


def _untypeset(text: str) -> str:
    if _TYPESET.search(non_ascii(text)):
        return _TYPESET.sub(lambda mark: _PLAIN.get(mark[0], "-"), text)
    return text


def _spaced(text: str) -> str:
    return _SPACELESS.sub(" ", text) if _SPACELESS.search(non_ascii(text)) else text


def _addresses(text: str) -> Iterator[_Match]:
    for net, (start, end) in addresses(text):
        if not (net == "encoded" and _LIST_OF_WORDS.fullmatch(text, start, end)):
            yield net, (start, end), True


def _as_dates(dates: list[Expression], numbers: list[_Match]) -> Iterator[_Match]:
    """A run such as 06-12-03-19-78 is a date only if it is nothing else."""
    others = {at for _, at, _ in numbers}
    for date in dates:
        if date.dates[0].form != "run" or (date.start, date.end) not in others:
            yield "date", (date.start, date.end), date.is_sure


def _weighed_numbers(
    text: str,
    dates: list[Offsets],
    checked: list[tuple[str, Offsets]],
    cued: list[Offsets],
    places: set[Offsets],
) -> Iterator[_Match]:
    """Of what a check digit or a plan, a cue and the postcodes have found, all that is no value."""
    starts = {start for start, _ in dates}
    found = checked + [("phone", at) for at in telephones(text) if at[0] not in starts]
    for at in cued:
        if at[0] not in starts:
            yield "id", at, not is_in_clinical_clause(text, *at)
    found += [("number", at) for at in boxed_numbers(text)]
    # 02115-1234 is no telephone number.
    found = [each for each in found if each[1] not in places]
    found += [("postcode", at) for at in sorted(places)]
    code_starts = {start for start, _ in cued}
    for net, (start, end) in found:
        # The digits of "MRN 7741903 250 mg" make a valid telephone number.
        if net == "phone" and start in code_starts:
            start, end = without_dose(text, start, end)
        has_cue = net == "phone" and PHONE_CUE.search(text, max(start - 20, 0), start)
        if has_cue or net not in ("phone", "number", "id"):
            yield net, (start, end), True
        elif not (is_measurement(text, start, end) or is_no_telephone(text, start, end)):
            is_either = net != "id" and _ROW_OF_VALUES.fullmatch(text, start, end)
            yield net, (start, end), not (is_either or is_in_clinical_clause(text, start, end))
