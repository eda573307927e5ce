"""Whether numbers that have a date's form are a date, and no dose, score or fraction."""

import re

from secfedner.redact.dates.forms import WrittenDate
from secfedner.redact.dates.names import DateNames
from secfedner.redact.dates.sentence import Sentence, Verdict, cue, sure_if, unsure_if
from secfedner.redact.measurements import could_be_regimen
from secfedner.redact.word_lists import any_of

# Other cues, such as "from" and "since", also stand before 2/7 for two days.
_DAY_CUE = cue("on|dated|date|dob|el|día|fecha|am|vom|zum|le")
_GERMAN_CUE = cue("am|vom|zum|bis|seit|ab|den")
_EVENT_CUE = cue(any_of("event_cues"))
_SINCE = cue("since")
_DOSING_CUE = cue(any_of("dosing"))
# The hours of a day's doses, and the days of a cycle.
_SCHEDULE_CUE = cue("at|um|a las|days?|tage?n?|jours")
_WEEK_CUE = cue("kw|cw|wk|week|woche|semana|semaine")
# Each is a unit, and also myasthenia gravis, a copy, or the start of "E coli" or "U waves".
_MAY_BE_NO_UNIT = re.compile(r" (?:MG|cc|E|U)\b")
# "On 1/2 strength feeds", "on 2/3 occasions".
_COUNTED = re.compile(
    r"(?i) ?(?:(?:of|ns|sides?|limbs?|hx|de|mm|cm|l)\b|strength|dose|normal|saline|occasion|nodes"
    r"|cores|samples|bottles|pack|ppd|day|night|week|month|h/o|history|course|scale|pain|murmur"
    r"|tab|mg|ml|lymph|lns?\b|gangli|pos(?:itive)?\b|neg(?:ative)?\b|biopsies"
    r"|(?:ago|old|sem|esm)\b)"
)
# What scores, fractions and lengths of time are out of.
_DENOMINATORS = {2, 3, 4, 5, 6, 7, 10, 12, 15, 16, 18, 20, 24, 25, 30}
_LENGTHS_OF_TIME = {7, 12}


def of_numbers(date: WrittenDate, sentence: Sentence, has_locale: bool) -> Verdict:
    """For a date with a year."""
    if sentence.is_a_measurement:
        is_usual = date.readings and date.kinds.count("/") == 2 and sentence.has_a_cue
        return unsure_if(is_usual and sentence.precedes(_MAY_BE_NO_UNIT))
    if _is_a_schedule(date, sentence):
        return unsure_if(date.readings and date.form != "run")
    if date.form == "run":
        return unsure_if(date.readings)
    if date.form == "compact":
        has_time = len(date.tokens[-1].text) > 8 or sentence.precedes("T")
        is_date = date.readings and (has_time or sentence.has_a_cue)
        return Verdict.SURE if is_date else Verdict.NO_DATE
    if "day" not in date.fields:
        return _of_month_and_year(date, sentence)
    if re.search("[dD] [dD] y", date.kinds) and not sentence.has_a_cue:
        return unsure_if(date.readings and date.kinds == "D D y")
    if not date.readings:
        # A slip such as 31/02/2021 still tells nearly all.
        small, large = sorted(int(date.written[name].text) for name in ("day", "month"))
        return unsure_if(not date.has_short_year and 1 <= small <= 12 and large <= 31)
    if not date.has_short_year:
        return Verdict.SURE
    is_far_fetched = date.fields[0] == "year" and (date.is_in_other_order or not has_locale)
    if is_far_fetched and not _is_padded(date):
        return Verdict.NO_DATE
    return _of_three_small_numbers(date, sentence)


def _is_a_schedule(date: WrittenDate, sentence: Sentence) -> bool:
    """As in "at 08-14-20" and "on days 1/8/15"."""
    numbers = [int(token.text) for token in date.tokens if token.kind in "dD"]
    is_rising = len(numbers) > 2 and numbers == sorted(set(numbers))
    return is_rising and sentence.follows(_SCHEDULE_CUE)


def _of_three_small_numbers(date: WrittenDate, sentence: Sentence) -> Verdict:
    # Some charts pad a dose too: "insulin 12-10-08".
    if sentence.has_a_unit or sentence.follows(_DOSING_CUE):
        return Verdict.UNSURE
    if _is_padded(date) or "weekday" in date.written or sentence.has_a_time:
        return Verdict.SURE
    if sentence.is_clinical:
        return Verdict.UNSURE
    is_regimen = could_be_regimen([int(date.written[name].text) for name in date.fields])
    if "-" in date.kinds:
        # A patient is also "on 10-5-10".
        return sure_if(not is_regimen and (sentence.has_a_cue or sentence.stands_first))
    return sure_if(not is_regimen or sentence.has_a_cue or sentence.stands_first)


def _of_month_and_year(date: WrittenDate, sentence: Sentence) -> Verdict:
    is_usual = "/" in date.kinds or date.kinds == "y-D" or _is_padded(date)
    if not (date.readings and is_usual):
        return Verdict.NO_DATE
    year, month = date.values["year"], date.values["month"]
    is_a_winter = date.fields[0] == "year" and (year + 1) % 100 == month
    if date.kinds == "d/y" and month == 1:
        # A titre, a dilution or a risk.
        if date.is_far_ahead:
            return Verdict.NO_DATE
        return sure_if(year % 50 and not sentence.is_clinical)
    is_a_dilution = year % 100 == 0 and not _is_padded(date)
    return sure_if(not (is_a_winter or is_a_dilution or sentence.follows(_WEEK_CUE)))


def of_day_and_month(date: WrittenDate, sentence: Sentence, names: DateNames) -> Verdict:
    """For 3/14, which is far more often a score or a fraction."""
    if sentence.is_a_measurement or sentence.precedes(_COUNTED):
        return Verdict.NO_DATE
    first, second = (date.written[name].text for name in date.fields)
    if not date.readings:
        # 03/98 is a month and a year.
        return unsure_if(date.kinds == "D/D" and re.fullmatch("0[1-9]", first) and second != "52")
    if "." in date.kinds:
        has_cue = sentence.follows(_GERMAN_CUE) or (date.kinds == "D.D" and _is_padded(date))
        # German writes its decimals with a comma.
        return unsure_if(sentence.precedes(r"\.") and (has_cue or names.language == "de"))
    if _is_padded(date) or "weekday" in date.written:
        return Verdict.SURE
    is_fraction = int(second) in _DENOMINATORS
    if sentence.follows(_DAY_CUE) or (sentence.has_a_cue and not is_fraction):
        return sure_if(not is_fraction)
    # Only where the day comes first do notes write 2/7 for two days.
    is_month_first = names.order is not None and names.order[0] == "month"
    is_a_length = int(second) in _LENGTHS_OF_TIME and not is_month_first
    has_cue = sentence.follows(_EVENT_CUE) or (is_month_first and sentence.follows(_SINCE))
    if has_cue and not is_a_length and not sentence.is_clinical:
        return Verdict.UNSURE
    is_entry = sentence.has_a_time or (sentence.stands_first and sentence.precedes(":"))
    # No score and no fraction is 14/3 or 3/14.
    is_odd = int(first) > 12 and int(second) not in _LENGTHS_OF_TIME
    is_odd = is_odd or (int(second) > 12 and not is_fraction)
    return unsure_if(is_entry or (is_odd and not sentence.is_clinical))


def _is_padded(date: WrittenDate) -> bool:
    """No measurement has a leading zero."""
    return any(date.written[name].text[0] == "0" for name in date.fields)
