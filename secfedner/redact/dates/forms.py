"""The forms of one date, or of a part of one, as expressions over the kinds of its tokens."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from secfedner.redact.dates.names import DateNames
from secfedner.redact.dates.tokens import ROMAN, YEARS, Token

FIELDS = ("year", "month", "day")
_WRITTEN = (*FIELDS, "ending", "weekday")
# A year in which 29 February exists, for a date that has none.
ANY_YEAR = 2000
_YEARS_AHEAD = 15
_LONGEST_REMEMBERED = 40
_ORDERS = (("day", "month", "year"), ("month", "day", "year"), FIELDS)

_DAY = r"(?<day>[dDw])(?<ending>o)?"
_MONTH = r"(?<month>[MA])"
_YEAR = r"(?<year>y)(?! ?u|[.,][dDn])"
_TO_MONTH = r"(?:[-/_]|\.? ?(?:f[.']? ?){0,2})"
_TO_YEAR = r"\.?(?:[-/_]|,? ?(?:f\.? ?){0,2})"
_FROM_YEAR = r"(?:[-/_]|\.? ?(?:[Yf]\.?,? ?)?)"
# The number is neither a measurement, nor the start of another date.
_ENDS = r"(?! ?u|[.,/][dDn])"
_IS_NO_DAY = r"(?!o|\.? ?f? ?[MA]|,? j [dD]|, [dDy])"
_SHORT_YEAR = rf"'?(?<year>D){_ENDS}"
_PART = r"(?<part>[dD])"
_MARK = r"(?: ?[-/\\] ?|\. ?|_)"
_FORMS = (
    # Wed Feb 3 10:15:00 2021
    rf"{_MONTH} {_DAY} t {_YEAR}",
    # 3rd of February, 2021; 03FEB2021; 3 - Feb - 2021; 3-Feb-21; 3 Feb 21
    rf"{_DAY}{_TO_MONTH}{_MONTH}{_TO_YEAR}{_YEAR}",
    rf"{_DAY}, {_MONTH}, {_YEAR}",
    rf"{_DAY} - {_MONTH} - (?:{_YEAR}|{_SHORT_YEAR})",
    rf"{_DAY}(?<mark>[-/_.]?){_MONTH}\.?\g<mark>{_SHORT_YEAR}",
    rf"{_DAY}{_TO_MONTH}{_MONTH}\.?(?:, (?=')| (?:f )?|-)?{_SHORT_YEAR}{_IS_NO_DAY}",
    # February 3, 2021; Feb-03-21; Feb 3 '21
    rf"{_MONTH}{_TO_MONTH}{_DAY}{_TO_YEAR}{_YEAR}",
    rf"{_MONTH}(?<mark>[-/_]){_DAY}\g<mark>{_SHORT_YEAR}",
    rf"{_MONTH}\.? {_DAY}(?:, ?| (?=')){_SHORT_YEAR}{_IS_NO_DAY}",
    # 2021-Feb-03; 2021年2月3日; 2021. gada 3. febr.
    rf"(?:(?<year>y){_FROM_YEAR}|(?<year>[dDn])Y ?){_MONTH}\.?[-/_ ]?{_DAY}{_ENDS}(?!,? y)",
    rf"(?<year>y)\.? f\.? {_DAY}\.? {_MONTH}(?!\.? (?:f )?y)",
    # 3-II-2021; 2021-02-03; 03/02/2021; 03 02 2021; 20210203
    rf"(?<day>[dD]){_MARK}(?<month>R)(?:{_MARK}| )(?<year>[yD])",
    rf"(?<year>y){_MARK}(?<month>[dD]){_MARK}(?<day>[dD])",
    rf"(?<![dDn][./]){_PART}(?:{_MARK}|\|){_PART}(?:{_MARK}|\|)(?<year>y)"
    r"(?<!- ?[dD][/.]y|\. [dD][/-]y)",
    r"(?<![dDn] )(?<part>[dD]) (?<part>[dD]) (?<year>y)(?! [dDn]| ?u)",
    r"(?<compact>c)",
    # 06-12-03-19-78, which may hold a date; 3/2/21
    r"(?<![dDny][-/])(?<run>[dD](?<mark>[-/])[dD](?:\g<mark>[dDn]){2,})(?![-/]y)",
    rf"(?<![dDn]\.){_PART}(?<mark>{_MARK}){_PART}\g<mark>{_PART}(?![.,][dDn])",
    # February 2021; Feb '21; 2021年2月; 02/2021; 2021-02
    rf"{_MONTH}(?:{_TO_YEAR}{_YEAR}|\.? ?(?='){_SHORT_YEAR})",
    rf"(?<year>y)(?:[-/]|\.? ?(?:[Yf]\.?,? ?)|\. ){_MONTH}(?!\.? [dDy])",
    r"(?<year>[dDn])Y ?(?<month>M)",
    r"(?<![dDn][./])(?<month>[dD])[-/.](?<year>y)(?![-/.][dDn])",
    r"(?<year>y)[-/](?<month>D)(?![-/.][dDn])",
    # 3 February; February 3rd; 3/2
    rf"{_DAY}{_TO_MONTH}{_MONTH}",
    rf"{_MONTH}{_TO_MONTH}{_DAY}{_ENDS}",
    rf"(?<![dDn][./]){_PART}(?<mark>[/.]){_PART}(?![/.][dDny])",
    # What is a date only beside another, or after a word that says so.
    rf"(?<![dDn][.,/]){_DAY}{_ENDS}(?:,? {_YEAR})?",
    rf"{_DAY}(?=(?:,[dD]o?){{0,9}}(?:,| j )[dD]o? ?(?:f )?[MA])",  # 12,13,14 March
    _MONTH,
    _YEAR,
)
_DATE = regex.compile(
    rf"(?:(?<weekday>[WVA])\.?,? ?(?:f )?(?=[dDwy]\.? ?f? ?[MA]|[MA]|[dDy][-/.o]|[dD] [-j])"
    rf"|(?<weekday>[WV])\.?,? ?(?:f )?)?(?:{'|'.join(_FORMS)})"
    r"(?:(?: f)?\.?,? ?(?:(?<weekday>W)(?!,? (?:f )?[dDMA])|\((?<weekday>[WV])\)))?"
)


@dataclass(kw_only=True)
class WrittenDate:
    """A date, or a part of one, as it is written."""

    tokens: Sequence[Token]
    first: int  # the place of its first token among the text's
    written: dict[str, Token]  # the tokens of its year, month, day, ending and weekday
    # Each way to read it. The first is in the locale's order, if that gives a day of the calendar.
    readings: list[dict[str, int]]
    form: str  # named, numeric, compact or run
    # The fields that it leaves to a neighbour, as 14 does in "14-17 March".
    borrowed: dict[str, "WrittenDate"] = field(default_factory=dict)
    is_in_other_order: bool = False
    # Those that it writes itself, in the order of the text.
    fields: list[str] = field(default_factory=list)

    @property
    def values(self) -> dict[str, int]:
        return self.readings[0] if self.readings else {}

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    @property
    def kinds(self) -> str:
        return "".join(token.kind for token in self.tokens)

    @property
    def has_short_year(self) -> bool:
        return "year" in self.written and self.written["year"].kind in "dDn"

    @property
    def is_far_ahead(self) -> bool:
        """Its year is then more likely a time or a titre: "3 March 2130", "1/2048"."""
        return self.values.get("year", 0) > datetime.date.today().year + _YEARS_AHEAD

    def falls_on(self, weekday: int) -> bool:
        days = (day_of(values) for values in self.readings if len(values) == 3)
        return any(day and day.weekday() == weekday for day in days)


def written_dates(
    tokens: Sequence[Token], names: DateNames, takes_parts: bool
) -> Iterator[WrittenDate]:
    """Without `takes_parts`, it may leave out a part that no fuller date stands beside."""
    for offset, match in _forms_in("".join([token.kind for token in tokens]), takes_parts):
        starts = zip(_WRITTEN, match.start(*_WRITTEN), strict=True)
        written = {name: tokens[offset + start] for name, start in starts if start >= 0}
        date = WrittenDate(
            tokens=tokens[offset + match.start() : offset + match.end()],
            first=offset + match.start(),
            written=written,
            readings=[],
            form="named" if "month" in written and written["month"].kind in "MAR" else "numeric",
        )
        if match["compact"]:
            _read_compact(date, tokens[offset + match.start("compact")])
        elif match["run"]:
            _read_run(date)
        elif match["part"]:
            _read_parts(date, [tokens[offset + at] for at in match.starts("part")], names.order)
        else:
            values = {name: _value(name, written[name], names) for name in _fields(written)}
            date.readings = [values] if day_of(values) else []
        date.fields = _fields(date.written)
        yield date


def _forms_in(kinds: str, takes_parts: bool) -> Iterator[tuple[int, regex.Match[str]]]:
    """Each match, after the place from which it counts. No form takes an x, or looks past one."""
    offset = 0
    for piece in kinds.split("x"):
        find = _remembered_forms if len(piece) <= _LONGEST_REMEMBERED else _forms_of
        for match in find(piece, takes_parts):
            yield offset, match
        offset += len(piece) + 1


def _forms_of(kinds: str, takes_parts: bool) -> tuple[regex.Match[str], ...]:
    matches = tuple(_DATE.finditer(kinds))
    return matches if takes_parts or not all(map(_is_a_part, matches)) else ()


# Dates differ in their digits, and seldom in their kinds.
_remembered_forms = lru_cache(maxsize=2**12)(_forms_of)


def _is_a_part(match: regex.Match[str]) -> bool:
    """A day, a month or a year alone, or 3/14: what `verdict_on` takes only with `takes_parts`."""
    if match["part"]:
        return len(match.starts("part")) == 2 and not match["year"]
    has_more_than_a_month = match["month"] and (match["day"] or match["year"])
    return not (has_more_than_a_month or match["compact"] or match["run"])


def _fields(written: dict[str, Token]) -> list[str]:
    own = [name for name in FIELDS if name in written]
    return sorted(own, key=lambda name: written[name].start) if len(own) > 1 else own


def day_of(values: dict[str, int], usual_year: int = ANY_YEAR) -> datetime.date | None:
    """A month or a year stands for its middle."""
    usual_day = 15 if "month" in values else 1
    try:
        day = datetime.date(
            values.get("year", usual_year), values.get("month", 7), values.get("day", usual_day)
        )
    except ValueError:
        return None
    return day if day.year in YEARS else None


def _read_compact(date: WrittenDate, token: Token) -> None:
    date.form = "compact"
    for name, kind, start, end in ("year", "y", 0, 4), ("month", "D", 4, 6), ("day", "D", 6, 8):
        date.written[name] = Token(kind, token.text[start:end], token.start + start)
    values = {name: int(date.written[name].text) for name in FIELDS}
    date.readings = [values] if day_of(values) else []


def _read_run(date: WrittenDate) -> None:
    date.form = "run"
    numbers = [token for token in date.tokens if token.kind in "dDn"]
    date.readings = [values for _, values in _in_each_order(numbers[:3], _ORDERS[:2])]


def _read_parts(date: WrittenDate, parts: list[Token], own: tuple[str, ...] | None) -> None:
    """The locale alone says whether the day or the month comes first."""
    if "year" in date.written:
        parts.append(date.written["year"])
    orders = [own, *_ORDERS] if own else list(_ORDERS)
    if len(parts) == 2:
        orders = [tuple(name for name in order if name != "year") for order in orders]
    orders = list(dict.fromkeys(orders))
    found = list(_in_each_order(parts, orders))
    order = found[0][0] if found else orders[-2]
    date.written |= dict(zip(order, parts, strict=True))
    date.readings = [values for _, values in found]
    date.is_in_other_order = own is not None and order != orders[0]


def _in_each_order(
    parts: Sequence[Token], orders: Sequence[tuple[str, ...]]
) -> Iterator[tuple[tuple[str, ...], dict[str, int]]]:
    for order in orders:
        written = dict(zip(order, parts, strict=True))
        if written["day"].kind in "dD" and written["month"].kind in "dD":
            values = {name: int(token.text.replace(".", "")) for name, token in written.items()}
            if "year" in written and written["year"].kind != "y":
                values["year"] = _full_year(values["year"]) if written["year"].kind == "D" else 0
            if day_of(values):
                yield order, values


def _value(name: str, token: Token, names: DateNames) -> int:
    """0 for what has no known value, such as a day in words."""
    if token.kind == "R":
        return ROMAN.index(token.text) + 1
    digits = "".join(re.findall(r"\d", token.text))
    if not digits:
        month = names.month(token.text) if name == "month" else None
        return month.number if month else 0
    return _full_year(int(digits)) if name == "year" and token.kind == "D" else int(digits)


def _full_year(short: int) -> int:
    """Notes look far back, and only a little ahead."""
    return 2000 + short if 2000 + short <= datetime.date.today().year + 1 else 1900 + short
