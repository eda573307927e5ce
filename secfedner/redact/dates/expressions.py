"""Join the dates of a range or a list, as in "14-17 March 2021", into one expression."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from secfedner.redact.dates.forms import FIELDS, WrittenDate, day_of
from secfedner.redact.dates.tokens import Token

_LONGEST_LIFE = 115
_JOINT = re.compile(r"\.? ?(?:[-,/]|,? ?j(?: j)?)(?: ?f)? ?")
_LONGEST_JOINT = 10


@dataclass
class Expression:
    """One date, or several that share their month or their year."""

    dates: list[WrittenDate]
    joints: list[str]  # the kinds of the tokens between each two dates
    # If not, it may be no date at all, or another one than it is read as.
    is_sure: bool = True

    @property
    def start(self) -> int:
        return self.dates[0].start

    @property
    def end(self) -> int:
        return self.dates[-1].end

    def values(self, date: WrittenDate) -> dict[str, int]:
        """With those that it takes from its neighbours."""
        return date.values | {
            name: each.values.get(name, 0) for name, each in date.borrowed.items()
        }

    @property
    def is_in_the_calendar(self) -> bool:
        """Whether each of its days exists, and follows the one before."""
        days = [date.readings and day_of(self.values(date)) for date in self.dates]
        real = [day for day in days if day]
        return len(real) == len(days) and real == sorted(real)

    @property
    def may_be_a_century_old(self) -> bool:
        """Whether a year of two digits, as that of a birth, may stand for an age over 89."""
        years = (date.values.get("year", 0) for date in self.dates if date.has_short_year)
        return any(datetime.date.today().year - year + 100 <= _LONGEST_LIFE for year in years)


def expressions(dates: Sequence[WrittenDate], tokens: Sequence[Token]) -> Iterator[Expression]:
    current: Expression | None = None
    for date in dates:
        if current:
            last = current.dates[-1]
            between = tokens[last.first + len(last.tokens) : date.first][: _LONGEST_JOINT + 1]
            joint = "".join(token.kind for token in between)
            if _JOINT.fullmatch(joint) and _goes_on(current, joint, date):
                current.dates.append(date)
                current.joints.append(joint)
                continue
            yield from _settled(current)
        current = Expression([date], [])
    if current:
        yield from _settled(current)


def _goes_on(expression: Expression, joint: str, date: WrittenDate) -> bool:
    last = expression.dates[-1]
    if not (_may_be_part(last) and _may_be_part(date)):
        return False
    if last.fields == ["day"]:
        # 14-17 March; March 14, 15 and 17, 2021; but not 5, 2021-03-14.
        return date.fields[0] == "day" and (joint != "/" or date.form == "named")
    if "month" not in date.fields:
        # March 14-17; 2021-03-14/17; but not March 2021, 17.
        return "day" in date.fields and last.fields[-1] == "day"
    if "year" in last.fields:
        # 2021年3月14日至4月2日
        return last.fields[0] == "year" and "year" not in date.fields
    # March to April 2021; 3 March - 5 April 2021; 3/14-17/2021
    return ("day" in last.fields) == ("day" in date.fields) or last.form == "numeric"


def _may_be_part(date: WrittenDate) -> bool:
    is_day = "day" not in date.written or date.written["day"].kind == "w" or bool(date.readings)
    return date.form in ("named", "numeric") and date.fields != ["year"] and is_day


def _settled(expression: Expression) -> Iterator[Expression]:
    """Each date takes what it lacks from the next one that has it, or else from the one before."""
    dates = expression.dates
    if len(dates) == 1:
        yield expression
        return
    if not any("month" in date.fields and len(date.fields) > 1 for date in dates):
        yield from (Expression([date], []) for date in dates)
        return
    for name in FIELDS[:2]:
        behind, ahead = _latest_with(name, dates), _latest_with(name, dates[::-1])[::-1]
        for at, date in enumerate(dates):
            if name in date.written:
                continue
            is_month_first = name == "month" and at > 0 and dates[at - 1].fields[-1] == "day"
            lender = (behind[at] or ahead[at]) if is_month_first else (ahead[at] or behind[at])
            if lender:
                date.borrowed[name] = lender
    yield expression


def _latest_with(name: str, dates: Sequence[WrittenDate]) -> list[WrittenDate | None]:
    """For each date, the last one up to it that has this field."""
    found: list[WrittenDate | None] = []
    latest = None
    for date in dates:
        latest = date if name in date.written else latest
        found.append(latest)
    return found
