"""Whether what has the form of a date is one, and is read rightly."""

from collections.abc import Iterable

from secfedner.redact.dates.expressions import Expression
from secfedner.redact.dates.forms import WrittenDate
from secfedner.redact.dates.in_numbers import of_day_and_month, of_numbers
from secfedner.redact.dates.in_words import of_named, of_part
from secfedner.redact.dates.names import DateNames
from secfedner.redact.dates.sentence import BIRTH_CUE, Sentence, Verdict, sure_if, unsure_if


def verdict_on(text: str, expression: Expression, names: DateNames, takes_parts: bool) -> Verdict:
    """With `takes_parts`, 3/14 may be a date, and so may a month, a day or a year alone."""
    sentence = Sentence(text, expression.start, expression.end)
    # The fullest date says whether there is one at all. `_is_a_part` in forms.py passes over
    # what is no date here without `takes_parts`, so the two must change together.
    main = max(expression.dates, key=lambda date: (len(date.fields), "month" in date.fields))
    if main.form != "run" and (len(main.fields) == 1 or "month" not in main.fields):
        verdict = of_part(main, sentence, names) if takes_parts else Verdict.NO_DATE
    elif main.form == "named":
        verdict = of_named(main, sentence, names)
    elif main.form == "run" or "year" in main.fields:
        verdict = of_numbers(main, sentence, has_locale=bool(names.order))
    else:
        verdict = _of_days(text, expression, main, names) if takes_parts else Verdict.NO_DATE
    return sure_if(_is_read_rightly(expression, sentence)) if verdict is Verdict.SURE else verdict


def _of_days(text: str, expression: Expression, main: WrittenDate, names: DateNames) -> Verdict:
    """In "3/4 and 16/4", the second shows that both may be dates."""
    sentence = Sentence(text, expression.start, expression.end)
    verdict = of_day_and_month(main, sentence, names)
    if verdict is not Verdict.NO_DATE:
        return verdict
    others = (date for date in expression.dates if date is not main and len(date.fields) == 2)
    numeric = (date for date in others if date.form == "numeric" and "year" not in date.fields)
    return unsure_if(
        any(
            date.readings and of_day_and_month(date, sentence, names) is not Verdict.NO_DATE
            for date in numeric
        )
    )


def _is_read_rightly(expression: Expression, sentence: Sentence) -> bool:
    dates, joints = expression.dates, expression.joints
    if not expression.is_in_the_calendar or any(date.is_in_other_order for date in dates):
        return False
    if any(date.is_far_ahead and date.form == "named" for date in dates):
        return False
    if expression.may_be_a_century_old and sentence.follows(BIRTH_CUE):
        return False
    if len({"day" in date.fields for date in dates}) > 1:
        return False
    # A number beside a date may be a value: "Hb 12, 14 March", "March 3, 12 tablets".
    first, last = dates[0], dates[-1]
    if joints and list(first.written) == ["day"]:
        is_list = len(dates) > 2 and "j" in joints[-1]
        is_range = joints[0] in ("-", ".-") or sentence.has_a_cue
        return (is_list or is_range) and not sentence.is_a_value(first.start, first.end)
    if joints and list(last.written) == ["day"]:
        return joints[-1] in ("-", "/") or sentence.ends_a_clause
    return True


def is_in_other_order(found: Iterable[Expression]) -> bool:
    """A note with 03/14/2021 may not mean by 03/04/2021 what its locale does."""
    dates = (date for expression in found for date in expression.dates)
    return any(date.is_in_other_order and len(date.fields) == 3 for date in dates)


def depends_on_the_order(expression: Expression) -> bool:
    return any(each != date.readings[0] for date in expression.dates for each in date.readings)
