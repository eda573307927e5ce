"""Whether a month's name is one, and whether a month, a day or a year alone is a date."""

import re

import regex

from secfedner.redact.dates.forms import WrittenDate
from secfedner.redact.dates.names import DateNames, Name
from secfedner.redact.dates.sentence import BIRTH_CUE, Sentence, Verdict, cue, sure_if, unsure_if
from secfedner.redact.word_lists import any_of, word_list

_PERIOD_CUE = cue(any_of("period_cues"))
# After the others it may be a dose ("from 2000"), a time ("until 1930") or a person ("by April").
_SURE_CUE = cue("in|en|im|año|jahr|mes de|since|desde|seit|depuis|last|next")
_ARTICLE, _SPANISH_DAY_CUE = cue("the"), cue("el d[ií]a")
_EARLIER_DAY = cue(r"(?:from|on|between) (?:the )?\d\d?(?:st|nd|rd|th) (?:to|and)")
_OF_A_MONTH = re.compile(r"(?i) (?:of (?:the same|the|this|that|next|last) month|inst)\b")
_SENTENCE_ENDS = re.compile(r"[.;)\n]|\Z")
_PARTICLE_OF_A_DAY = re.compile("に|より|から|まで|에|부터")
_SAME_MONTH = regex.compile(r"[同翌今来先]月\Z")
# "(1931-2021)", "*1931" and "1931-born" all give a birth.
_BRACKET, _STAR = regex.compile(r"\(\Z"), regex.compile(r"[\w,] \(?\* ?\Z")
_YEAR_OF_DEATH, _BORN = re.compile(r" ?- ?20\d\d\)"), re.compile("-born| geboren|年生|년생")
_NO_YEAR = re.compile(r"(?i)'?s\b|,? ?(?:/ ?)?out\b")
_WORD_FOLLOWS = re.compile(r" [^\W\d]")
# Notes write these for decreased, a medication record, and a scan of the eye.
_ABBREVIATIONS = ("dec", "mar", "oct")


def of_named(date: WrittenDate, sentence: Sentence, names: DateNames) -> Verdict:
    """For a date that has a month's name, and a day or a year."""
    month, day = date.written["month"], date.written.get("day")
    name = names.month(month.text)
    if day and day.kind != "w" and not 1 <= int(day.text) <= 31:
        # Mar-98 has a year.
        is_year = date.fields[0] == "month" and "-" in date.kinds and month.text[0].isupper()
        return unsure_if(is_year or "year" in date.fields)
    if len(date.fields) == 3 and not date.has_short_year:
        # In English a stop ends the sentence: "She scored 3. March 2021 was better."
        is_split = name and not name.is_foreign and names.language == "en" and ". M" in date.kinds
        return sure_if(not is_split or sentence.has_a_cue)
    if name is None:
        # A Roman month may be a grade, and a short year before 年 that of an era.
        return sure_if(sentence.has_a_cue if month.kind == "R" else not date.has_short_year)
    if len(date.fields) == 3 and " " not in date.kinds:
        return Verdict.SURE
    if _is_another_word(date, name, sentence, names):
        return Verdict.NO_DATE
    return sure_if(_has_its_own_numbers(date, sentence, names))


def _is_another_word(date: WrittenDate, name: Name, sentence: Sentence, names: DateNames) -> bool:
    """As in "7 out of 10", "these 2 may help" and "urine out 2000"."""
    word = date.written["month"].text
    is_ordinary = word.lower() in word_list("ordinary_months")
    if name.is_foreign:
        return name.is_short and (is_ordinary or "year" not in date.fields)
    if not name.is_short and "M. " in date.kinds:
        return True
    # In Spanish, "may" is May and nothing else.
    if not is_ordinary or names.language == "es" or "day" not in date.fields:
        return False
    if word.istitle() or "f" in date.kinds or sentence.has_a_cue:
        return False
    if date.fields[0] == "day":
        return word.lower() == "may" and not sentence.ends_a_clause
    return word.lower() in _ABBREVIATIONS and "ending" not in date.written


def _has_its_own_numbers(date: WrittenDate, sentence: Sentence, names: DateNames) -> bool:
    """Unlike "on 3 March 20 patients came", "March 3, 10" and "Hb 12 March"."""
    if date.has_short_year:
        is_apart = date.fields[0] == "month" or sentence.precedes(_WORD_FOLLOWS)
        return "'" in date.kinds or not is_apart
    if date.fields == ["month", "day"] and "ending" not in date.written:
        # Mar 21 may be a month of 2021.
        is_usual = " " in date.kinds and not (names.order and names.order[0] == "day")
        return date.written["day"].kind == "d" or is_usual
    return not sentence.is_a_value(date.tokens[0].start, date.tokens[0].end)


def of_part(date: WrittenDate, sentence: Sentence, names: DateNames) -> Verdict:
    """For a year, a month or a day alone."""
    if date.fields == ["month"]:
        return _of_month(date.written["month"].text, sentence, names)
    if date.fields == ["year"]:
        return _of_year(date, sentence)
    return unsure_if(date.readings and _is_a_day(date, sentence))


def _of_year(date: WrittenDate, sentence: Sentence) -> Verdict:
    if sentence.is_a_measurement:
        return Verdict.NO_DATE
    if sentence.follows(BIRTH_CUE):
        return sure_if(sentence.follows(_SURE_CUE))
    is_a_life = sentence.follows(_BRACKET) and sentence.precedes(_YEAR_OF_DEATH)
    if is_a_life or sentence.follows(_STAR) or sentence.precedes(_BORN):
        return Verdict.UNSURE
    if not sentence.follows(_PERIOD_CUE):
        return Verdict.NO_DATE
    # A round number is as often a volume, a dose or a time: "in 2000, out 1850", "from 1900".
    if date.values.get("year", 0) % 50 == 0:
        return unsure_if(sentence.follows(_SURE_CUE) and not sentence.precedes(_NO_YEAR))
    return sure_if(sentence.follows(_SURE_CUE) and not sentence.precedes(_NO_YEAR))


def _is_a_day(date: WrittenDate, sentence: Sentence) -> bool:
    """As in "on the 9th", "Monday 9", "el día 9" and 9日に."""
    ending = date.written.get("ending")
    if ending and ending.text in "日일":
        # 1日に is "each day".
        has_particle = date.values["day"] > 1 and sentence.precedes(_PARTICLE_OF_A_DAY)
        return has_particle or sentence.follows(_SAME_MONTH)
    if ending and sentence.precedes(_OF_A_MONTH):
        return True
    if ending and sentence.follows(_ARTICLE) and sentence.precedes(_SENTENCE_ENDS):
        return True
    has_weekday = "weekday" in date.written and date.written["weekday"].kind == "W"
    if ending:
        has_cue = sentence.has_a_cue or sentence.follows(_EARLIER_DAY)
    else:
        has_cue = sentence.follows(_SPANISH_DAY_CUE)
    return (has_weekday or has_cue) and sentence.ends_a_clause


def _of_month(word: str, sentence: Sentence, names: DateNames) -> Verdict:
    name = names.month(word)
    if name is None:
        return Verdict.SURE
    is_ordinary = word.lower() in word_list("ordinary_months")
    if name.is_foreign or (name.is_short and is_ordinary and not word.istitle()):
        return Verdict.NO_DATE
    if sentence.follows(_PERIOD_CUE):
        return sure_if(sentence.follows(_SURE_CUE))
    return unsure_if(not (name.is_short or is_ordinary))
