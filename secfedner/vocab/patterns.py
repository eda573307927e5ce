"""The patterns: each checked by a calendar, a numbering plan or a check digit, if it has one.

The linear model reads their matches, and a stored model must tag as it did, so they may not change.
Redaction uses all but the dates, and has wider nets of its own in `redact/nets`.
"""

import datetime
import ipaddress
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from importlib import import_module
from itertools import islice
from typing import NamedTuple

import babel
import phonenumbers
import regex
from stdnum import iban, luhn

from secfedner.data.digits import at_numbers
from secfedner.data.tokenise import Offsets

# With no locale, a number without a country code is tried in each of these.
REGIONS = ("ES", "US", "GB", "DE", "FR", "IT", "NL", "PT", "PL", "SE", "BR", "MX", "IN", "AU")
# With no locale, a month's name may be in any of these.
LANGUAGES = ("en", "es", "de", "fr", "it", "nl", "pt")
# python-stdnum's modules, and the shapes in which people write those numbers.
_NATIONAL_IDS = {
    "es.dni": r"\d\d?\.?\d{3}\.?\d{3}[ -]?[A-Za-z]",
    "es.nie": r"[XYZxyz][ -]?\d\.?\d{3}\.?\d{3}[ -]?[A-Za-z]",
    "us.ssn": r"\d{3}[ -]\d\d[ -]\d{4}",
    "gb.nhs": r"\d{3}[ -]?\d{3}[ -]?\d{4}",
    "ca.sin": r"\d{3}-\d{3}-\d{3}",
    "fr.nir": r"[12] ?\d\d ?\d\d ?\d[\dAB] ?\d{3} ?\d{3} ?\d\d",
    "de.idnr": r"\d\d ?\d{3} ?\d{3} ?\d{3}",
    "it.codicefiscale": r"[A-Za-z]{6}\d\d[A-Za-z]\d\d[A-Za-z]\d{3}[A-Za-z]",
    "nl.bsn": r"\d{4}\.\d\d\.\d{3}",
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "ch.ssn": r"756\.?\d{4}\.?\d{4}\.?\d\d",
    "se.personnummer": r"(?:\d\d)?\d{6}[-+]\d{4}",
    "dk.cpr": r"\d{6}-\d{4}",
    "fi.hetu": r"\d{6}[-+A-FU-Y]\d{3}[\dA-Y]",
    "pl.pesel": r"\d{11}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "in_.aadhaar": r"\d{4} \d{4} \d{4}",
}
_IDS = [
    (re.compile(rf"(?<![^\W_])(?:{shape})(?![^\W_])"), import_module(f"stdnum.{name}").is_valid)
    for name, shape in _NATIONAL_IDS.items()
]
# Those that begin with a digit are passed over together.
_FROM_A_DIGIT = "|".join(shape for shape in _NATIONAL_IDS.values() if shape.startswith(r"\d"))
_OTHER_IDS = "|".join(shape for shape in _NATIONAL_IDS.values() if not shape.startswith(r"\d"))
_ANY_ID = re.compile(rf"(?<![^\W_])(?=\S)(?:(?=\d)(?:{_FROM_A_DIGIT})|{_OTHER_IDS})(?![^\W_])")
# Typeset text has other spaces and dashes. Each stands for one character, so offsets hold.
_PLAIN = str.maketrans(
    dict.fromkeys("\xa0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
)
_TYPESET = re.compile(f"[{''.join(map(chr, _PLAIN))}]")
_DOMAIN = re.compile(r"@ ?[^\W_][\w-]*+(?:\.[\w-]++)+")
_MAILBOX = regex.compile(r"[\w.%+'-]{1,100}+ ?\Z", regex.REVERSE)
_SCHEME = re.compile(r"(?:://|[wW]{3}\.)[^\s<>\"]+")
_BARE_HOST = re.compile(r"\.(?i:com|org|net|edu|gov|info|(?:nhs|co|org)\.uk)\b(?:/[^\s<>\"]*)?")
_HOST_OR_SCHEME = regex.compile(r"[A-Za-z0-9][A-Za-z0-9.+-]{0,100}\Z", regex.REVERSE)
_IP_V4 = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)")
_IP_V6 = re.compile(r"(?<![\w:])(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}(?![\w:])")
_TWO_COLONS = re.compile(r":[0-9a-fA-F]{0,4}:")
_IBAN = re.compile(r"(?<![^\W_])[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){11,30}")
_DATE = re.compile(
    r"(?<!\d)(?<!\d[./])(?:(\d{1,4})( ?[-/] ?|\.)(\d\d?)(?: ?[-/] ?|\.)(\d{1,4})"
    r"|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d)(?!\d|[./]\d(?![\d./-]{5}))"
)
_YEAR = re.compile(r"(?<!\d)(?:1\.?9|2\.?0)\d\d(?!\d|[.,]\d| ?(?:m?[gl]|[IU]{1,2})\b)")
_BEFORE_A_YEAR = regex.compile(
    r"(?i)\b(?:[0-3]?\d(?:st|nd|rd|th|er|\.)?(?: de | of |[ -]))?(\p{L}{3,10})\b\.?"
    r"(?: [0-3]?\d(?:st|nd|rd|th)?\b)?(?: del? | of |,? |-)\Z",
    regex.REVERSE,
)
# Digits with little between them. Only such places are tried, which keeps the nets quick.
_DIGITS = re.compile(r"\d(?:[^\d\n]{0,3}+\d){3,}+")
_GROUPED = re.compile(r"(?=[(+\d])(?:\(?\+ ?|\()?\d++(?:(?:\)? ?[-/] ?|\)? {1,2}\(?|[.()])\d++)*+")
_GROUP = re.compile(r"(?:\(?\+ ?|\()?(\d+)")
_THOUSANDS = re.compile(r"\d{1,3}(?:\.\d{3})*\.\d00")
PHONE_CUE = re.compile(
    r"(?i)\b(?:t[eé]l\w*|tfno|tlf\w*|\w*phone|fax|m[oó][bv]il\w*|cell)"
    r"(?:\W{1,2}(?:n[or\u00ba]|number))?\W{0,4}\Z"
)
_LONG_NUMBER = re.compile(r"(?<![^\W_])(?<!\d[.,])[A-Za-z]{0,3}\d{7,}+[A-Za-z]?(?![^\W_])|\d{8,}+")
# Base64 with its short last line, and uuencoding. No model can read a name in them.
_BASE64 = re.compile(
    r"[A-Za-z0-9+/]{60,}+(?:(?:\s++[A-Za-z0-9+/]{60,}+)++(?:\s++[A-Za-z0-9+/]++)?"
    r"|\s++[A-Za-z0-9+/]++(?==))?=*"
)
_BASE64_LINE = b"x" * 60
_BASE64_AS_X = re.sub(rb"[A-Za-z0-9+/]", b"x", bytes(range(256)))
_UUENCODED = re.compile(r"begin [0-7]{3} \S{1,100}+\s[\s!-`]{8,}+end\b")
_MARGIN = 40
# Every match of a net holds its sign, which begins with one rare character and so is quick to seek.
_SCHEME_SIGNS = re.compile("://"), re.compile(r"\.(?<=[wW]{3}\.)")
_IP_V4_SIGN = re.compile(r"\.\d{1,3}\.\d{1,3}\.\d")
_IBAN_SIGN = re.compile(r"\d(?<=[A-Za-z]{2}\d)\d")
_LONG_NUMBER_SIGN = re.compile(r"\d\d{6}")


class _NumberingPlan(NamedTuple):
    """What libphonenumber says of the numbers that are dialled in one region."""

    country_code: int
    prefix: re.Pattern[str]  # what parsing may take off the digits
    general_form: re.Pattern[str]  # of every valid number with this country code


class PatternRecognisers:
    """Finds addresses, dates, telephone numbers and ids by their form."""

    def __init__(self, regions: tuple[str, ...], locales: tuple[str, ...]) -> None:
        """`regions` are those of the telephone numbers, and `locales` those of the months.

        With no locale, no date is sought.
        """
        self._regions, self._months = regions, _month_names(locales)

    def find(self, text: str) -> list[tuple[str, Offsets]]:
        """Each match, after the name of its net. They may overlap."""
        text = text.translate(_PLAIN) if _TYPESET.search(text) else text
        return addresses(text) + list(self.numbers(text))

    def numbers(self, text: str, dates: Sequence[Offsets] = ()) -> Iterator[tuple[str, Offsets]]:
        """No number is sought in `dates`, which the caller has found. They are in order."""
        if _TWO_COLONS.search(text):
            yield from (("ip", at) for at in _valid(_IP_V6, _is_address, text, 0, len(text)))
        for start, end in _numeric_stretches(text):
            first, after = (bisect_left(dates, (edge, 0)) for edge in (start, end))
            yield from self._numbers(text, start, end, dates[max(first - 1, 0) : after])

    def _numbers(
        self, text: str, start: int, end: int, dates: Sequence[Offsets]
    ) -> Iterator[tuple[str, Offsets]]:
        """What a stricter net has taken, or would take if it were on, is no telephone number."""
        taken = []
        if _IP_V4_SIGN.search(text, start, end):
            taken += [("ip", at) for at in _valid(_IP_V4, _is_address, text, start, end)]
        if _IBAN_SIGN.search(text, start, end):
            taken += [("iban", at) for at in _ibans(text, start, end)]
        if self._months:
            taken += [("date", m.span()) for m in _DATE.finditer(text, start, end) if _is_date(m)]
            taken += [("date", at) for at in self._spelt_dates(text, start, end)]
        yield from taken
        inside = [(max(a, start), min(b, end)) for a, b in dates if b > start]
        left = _blanked(text, start, end, [*(at for _, at in taken), *inside])
        if len(list(islice(filter(str.isdigit, left), 6))) < 6:
            return
        for pattern, is_valid in _IDS if _ANY_ID.search(text, start, end) else ():
            yield from (("id", at) for at in _valid(pattern, is_valid, text, start, end))
        for run in _GROUPED.finditer(left):
            if len(run[0]) <= 5:
                continue
            has_cue = PHONE_CUE.search(left, max(run.start() - 20, 0), run.start())
            for net, first, after in self._in_groups(run[0], bool(has_cue)):
                yield net, (start + run.start() + first, start + run.start() + after)
        for match in _LONG_NUMBER.finditer(left) if _LONG_NUMBER_SIGN.search(left) else ():
            yield "number", (start + match.start(), start + match.end())

    def _spelt_dates(self, text: str, start: int, end: int) -> Iterator[Offsets]:
        for year in _YEAR.finditer(text, start, end):
            lead = _BEFORE_A_YEAR.search(text, max(year.start() - _MARGIN, start), year.start())
            if lead and lead[1].casefold() in self._months:
                yield lead.start(), year.end()

    def _in_groups(self, run: str, has_cue: bool) -> Iterator[tuple[str, int, int]]:
        """Other numbers may stand beside a card's or a telephone's, so each stretch is tried."""
        groups = list(_GROUP.finditer(run))
        first = 0
        while first < len(groups):
            for last in reversed(range(first, min(first + 7, len(groups)))):
                start, end = groups[first].start(), groups[last].end()
                if net := _net_of(run[start:end], self._regions, has_cue and not first):
                    # A bracket around the whole number is not part of it.
                    yield net, start + (run[start] == "(" and ")" not in run[start:end]), end
                    first = last
                    break
            first += 1


def addresses(text: str) -> list[tuple[str, Offsets]]:
    """E-mail and web addresses, and encoded files."""
    matches = [("email", at) for at in _emails(text)] + [("url", at) for at in _urls(text)]
    matches += [("encoded", match.span()) for match in _UUENCODED.finditer(text)]
    if _BASE64_LINE in text.encode("ascii", "replace").translate(_BASE64_AS_X):
        matches += [("encoded", match.span()) for match in _BASE64.finditer(text)]
    return matches


@cache
def _month_names(locales: tuple[str, ...]) -> frozenset[str]:
    spellings = (babel.Locale.parse(each).months["format"] for each in locales)
    names = (
        n for each in spellings for width in ("wide", "abbreviated") for n in each[width].values()
    )
    return frozenset(name.casefold().rstrip(".") for name in names)


@lru_cache(maxsize=4096)
def _net_of(number: str, regions: tuple[str, ...], has_cue: bool) -> str | None:
    groups = re.findall(r"\d+", number)
    digits, is_international = "".join(groups), "+" in number
    is_card_like = 13 <= len(digits) <= 19 and min(map(len, groups[:-1]), default=4) >= 4
    if is_card_like and not is_international and digits[0] in "23456" and luhn.is_valid(digits):
        return "card"
    if not 6 <= len(digits) <= 15:
        return None
    if has_cue or (is_international and _is_phone(number, None, phonenumbers.is_possible_number)):
        return "phone"
    # Lists of measurements have decimals and single digits, and counts have round thousands.
    is_listed = ("." in number and " " in number) or sum(len(group) == 1 for group in groups) > 1
    if is_listed or _THOUSANDS.fullmatch(number) or len(digits) < (9 if regions[1:] else 8):
        return None
    # Germany's plan has the most numbers by far, so trying it first saves trying the others.
    ordered = sorted(regions, key=lambda region: region != "DE")
    return "phone" if any(_is_valid_in(region, number, digits) for region in ordered) else None


def _is_valid_in(region: str, number: str, digits: str) -> bool:
    """Parsing is slow, and leaves plain digits as they are unless they begin with a prefix."""
    plan = _plan_of(region)
    if not plan or "+" in number or not digits.isascii() or plan.prefix.match(digits):
        return _is_phone(number, region, phonenumbers.is_valid_number)
    if not plan.general_form.fullmatch(digits):
        return False
    return phonenumbers.is_valid_number(phonenumbers.PhoneNumber(plan.country_code, int(digits)))


@cache
def _plan_of(region: str) -> _NumberingPlan | None:
    own = phonenumbers.PhoneMetadata.metadata_for_region(region)
    if own is None or own.country_code is None:
        return None
    prefixes = ["0", own.international_prefix, own.national_prefix_for_parsing, own.country_code]
    sharing = phonenumbers.region_codes_for_country_code(own.country_code)
    plans = filter(None, map(phonenumbers.PhoneMetadata.metadata_for_region, sharing))
    forms = [plan.general_desc.national_number_pattern for plan in plans if plan.general_desc]
    return _NumberingPlan(
        country_code=own.country_code,
        prefix=re.compile("|".join(str(prefix) for prefix in prefixes if prefix)),
        general_form=re.compile("|".join(filter(None, forms))),
    )


def _is_phone(number: str, region: str | None, check: Callable[..., bool]) -> bool:
    try:
        return check(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


def _numeric_stretches(text: str) -> list[Offsets]:
    stretches: list[Offsets] = []
    # A match takes every digit of a run, so none begins inside one.
    for match in at_numbers(_DIGITS, text):
        start, end = max(match.start() - _MARGIN, 0), min(match.end() + _MARGIN, len(text))
        if stretches and start <= stretches[-1][1]:
            start = stretches.pop()[0]
        stretches.append((start, end))
    return stretches


def _blanked(text: str, start: int, end: int, places: list[Offsets]) -> str:
    """The stretch with a NUL for each character of these places, which lie in it."""
    parts, done = [], start
    for first, after in sorted(places):
        if after > done:
            parts += [text[done:first], "\0" * (after - max(first, done))]
            done = after
    return "".join([*parts, text[done:end]])


def _valid(
    pattern: re.Pattern[str], is_valid: Callable[[str], bool], text: str, start: int, end: int
) -> Iterator[Offsets]:
    for match in pattern.finditer(text, start, end):
        # Not every module takes its number with the separators that people type.
        if is_valid(match[0]) or is_valid(re.sub("[ .-]", "", match[0])):
            yield match.span()


def _is_address(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def _ibans(text: str, start: int, end: int) -> Iterator[Offsets]:
    """The pattern may run on into the next words, so shorter readings are tried too."""
    while match := _IBAN.search(text, start, end):
        ends = [match.start() + word.end() for word in re.finditer(r"\w+", match[0])]
        readings = (at for at in reversed(ends) if at - match.start() >= 15)
        is_valid = (
            at for at in readings if iban.is_valid(text[match.start() : at], check_country=False)
        )
        if after := next(is_valid, None):
            yield match.start(), after
        start = after or match.start() + 4


def _is_date(match: re.Match[str]) -> bool:
    if not match[1]:
        return True
    first, middle, last = match[1], match[3], match[4]
    orders = [(last, middle, first), (last, first, middle)] if len(last) in (2, 4) else []
    for year, month, day in [(first, middle, last)] if len(first) == 4 else orders:
        full = int(year) if len(year) == 4 else 2000 + int(year)
        try:
            if len(day) < 3 and 1800 < datetime.date(full, int(month), int(day)).year < 2200:
                return True
        except ValueError:
            continue
    return False


def _emails(text: str) -> Iterator[Offsets]:
    for domain in _DOMAIN.finditer(text):
        mailbox = _MAILBOX.search(text, max(domain.start() - 101, 0), domain.start())
        if mailbox and domain[0].rpartition(".")[2][:2].isalpha():
            yield mailbox.end() - len(mailbox[0].lstrip("'.-")), domain.end()


def _urls(text: str) -> Iterator[Offsets]:
    has_a_scheme = any(sign.search(text) for sign in _SCHEME_SIGNS)
    for pattern in (_SCHEME, _BARE_HOST) if has_a_scheme else (_BARE_HOST,):
        for match in pattern.finditer(text):
            lead = _HOST_OR_SCHEME.search(text, max(match.start() - 100, 0), match.start())
            start = lead.start() if lead else match.start()
            if lead or pattern is _SCHEME:
                yield start, match.start() + len(match[0].rstrip(".,;:!?)]}'"))
