"""Ages over 89, which few people have: find them, and write them as 90+."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from secfedner.data.digits import at_numbers
from secfedner.data.view import non_ascii
from secfedner.redact.lexicon import Words, fold
from secfedner.redact.measurements import is_in_clinical_clause, is_measurement
from secfedner.redact.text_tables import cells_under

OLDEST_AGE = 89
_ONE_TO_NINE = "one|two|three|four|five|six|seven|eight|nine"
_IN_WORDS = (
    rf"ninety(?:[ -]?(?:{_ONE_TO_NINE}|first|second|third|(?:four|fif|six|seven|eigh|nin)th))?"
    rf"|ninetieth|(?:(?:one|a)[ -])?hundred(?:th|[ -](?:and[ -])?(?:{_ONE_TO_NINE}|ten))?"
    r"|noventa(?: y (?:uno?|dos|tres|cuatro|cinco|seis|siete|ocho|nueve))?"
    r"|cien(?:to (?:uno?|dos|tres|cuatro|cinco|seis|siete|ocho|nueve))?"
    r"|(?:(?:ein|zwei|drei|vier|fünf|sechs|sieben|acht|neun)und)?neunzig|(?:ein)?hundert"
    r"|quatre-vingt-(?:dix(?:-(?:sept|huit|neuf))?|onze|douze|treize|quatorze|quinze|seize)"
)
_DECADE = r"(?:(?:early|mid|late)[ -]?)?(?:90'?s|nineties)|(?:tenth|10th) decade"
_NOUN = r"(?:nonagenari|centenari)(?:an|[oa])|nonagénaire|centenaire"
_DIGITS = re.compile(r"[19](?<!\d.)(?<!\d[.,/].)\d\d?(?:[.,]\d\d?)?(?![\d%]|[.,/:]\d)")
_OLD_AGE = re.compile(r"(?:9\d|1[0-2]\d)(?:[.,]\d\d?)?")
# F92 is also a diagnosis's code, so it needs a verb.
_AFTER_SEX = re.compile(
    r"[MF](?<!\w.)(?:[/,-] ?(9\d|10\d)\b(?![.,/]\d|%)"
    r"|(9\d)(?=,? (?:presents|presented|admitted|attends|lives|who|c/o|p/?w|biba)\b))"
)
_CHINESE = re.compile("(?:九十|一?百零?)[一二三四五六七八九]?(?=[歳岁歲才])")
_HEADING = regex.compile(r"(?i)[\s*]*(?:age|âge|edad|alter|età)(?: ?\(\w+\)| at \w+)?[\s*:]*")
_WORDS = re.compile(rf"(?i)\b(?:({_IN_WORDS})|(?:his|her|their) ({_DECADE})\b|({_NOUN})\b)")
# Only a text with one of these is searched for those words, which is slow.
_WORD_SIGNS = re.split(" ", "ninet hund noventa neunzig quatre-vingt enari naire 90s 90's decade")
_CIEN = re.compile(r"cien(?<!\w....)")  # not as in "paciente"
_YEARS_FOLLOW = re.compile(
    r"(?i)[ -]{0,3}(?:(?:years?|yrs?|y/?o[mfw]?|y\.o|y[mf]?|años|anos|ans|anni|jahren?|jaar|lat"
    r"|år|лет|года?|enne)\b|(?:y|yrs?)\d\d?m|j(?:ä|ae)hrig|jarig|årig|летн|[歳岁歲才세])"
    # 120 J is a shock's energy.
    r"|(?<=\b9\d)(?-i:-?j\b| ?[Ja]\.(?!\w))"
    r"|(?:st|nd|rd|th|\.)? (?:birthday|cumpleaños|geburtstag|lebensjahr)"
)
# In "GOT 110 y GPT", the y is Spanish for "and". In "90 y 95 años", both are ages.
_MAY_BE_AND = re.compile(
    r"(?i) +y\s+(?!(?:old|o|[mf]|(?:fe)?male|(?:wo)?man|lady|gent\w*|\d+ a[ñn]os)\b)\S"
)
_SPANISH = re.compile(r"\b(?:de|del|el|la|los|las|con|en|que|por|para|una)\b")
_SEX_FOLLOWS = re.compile(
    r"[ /,-]{0,2}(?:([MF])\b(?![/.]\w)|[♂♀]|(?i:(?:fe)?male|(?:wo)?man|lady|gent(?:leman)?)\b)"
)
_SMALL_SEX_FOLLOWS = re.compile(r" ?[mf]\b(?! ?(?:walk|/))")
_NOT_YEARS = re.compile(
    r"(?i)[ -]?(?:days?|weeks?|wks?|months?|mos?|mths?|hours?|min\w*|d[ií]as|semanas|meses"
    r"|tage|jours|percent|per cent|pounds|kilos?|degrees|over|[dhw])\b"
)
_AGE_CUE = regex.compile(
    r"(?i)\b(?:age[ds]?|edad|alter|[aâ]g[eé]e?|età|turn(?:ed|s|ing)|varón|mujer)"
    r"(?: (?:is|was|of|now|de|es|von|at \w+|in years)|\s?\(y\w*\)| ?/ ?(?:sex|gender))?"
    r"[\s:=|>~-]{0,8}(?:[MF] |\d\d(?: ?- ?| and | to ))?\Z",
    regex.REVERSE,
)
_KIN = "(?:grand)?(?:mother|father|ma|pa|dad)|mum|mom|wife|husband|aunt|uncle|sister|brother"
# "She is 94" and "Mrs Lind, 94," may give a pulse or a weight.
_WEAK_CUE = regex.compile(
    rf"(?:(?i:\b(?:s?he|who|patient|pt|{_KIN})(?:'s| is| was| will be)"
    rf"(?: now| nearly| almost)? |\b(?:{_KIN})(?:, | \()"
    r"|\b(?:died|passed away|lived to) (?:at )?)"
    r"|\b(?:\p{Lu}\p{Ll}+|Mrs?\.|Ms\.) (?:\p{Lu}\p{Ll}*[-']?)?\p{Lu}\p{Ll}+(?:, | \())\Z",
    regex.REVERSE,
)
_CLAUSE_ENDS = re.compile(
    r"(?i)\s*(?:[.,;)\n]|\Z|(?:and|now|next|this|in|with|but|when|of|from)\b)"
)
_LETTERS_FOLLOW = re.compile(r"(?!a\b)[^\W\d]")
_SPANISH_PERSON = regex.compile(
    r"(?i)\b(?:paciente|hombre|madre|padre|abuel[oa]|ancian[oa]|señora?) de \Z", regex.REVERSE
)
_FIRST_IN_SENTENCE = regex.compile(r"(?:\A|[\n.:;] ?|\b(?i:an?|this|pt) )\Z", regex.REVERSE)
_FEVER = regex.compile(
    r"(?i)\b(?:t|tm|tmax|temp\w*|fevers?|febrile|afebrile)\b[^\n]{0,25}\Z", regex.REVERSE
)
_REACH = 40

_AGE = re.compile(r"(\d{1,3})(?:[.,]\d\d?)?((?:[ -]*[^\W\d_]+[./]?){0,3})")
_AGE_IN_WORDS = re.compile(rf"(?i)(?:{_IN_WORDS})((?:[ -]*[^\W\d_]+[./]?){{0,3}})")
_SHORT_UNIT = re.compile(
    r"months?|mes(es|i)?|mois|monate|weeks?|sema(na|ine)s?|wochen|days?|dias?|jours?|tage"
)
_AGE_WORDS = re.compile(
    r"a|y|o|yo|yrs?|years?|old|anos?|ans?|anni|jahren?|jahrige?[rn]?|alt|jaar|de|edad|of|age"
    f"|{_SHORT_UNIT.pattern}"
)


class OldAge(NamedTuple):
    """Where the number lies. If it is not sure, it may be a measurement."""

    start: int
    end: int
    is_sure: bool


def old_ages(text: str) -> Iterator[OldAge]:
    numbers = [each.span() for each in at_numbers(_DIGITS, text) if _OLD_AGE.fullmatch(each[0])]
    for match in _AFTER_SEX.finditer(text):
        yield OldAge(*match.span(1 if match[1] else 2), False)
    for _, cell in cells_under(_HEADING, text):
        if _OLD_AGE.fullmatch(text, *cell):
            yield OldAge(*cell, True)
    if _CHINESE.search(non_ascii(text)):
        yield from (OldAge(*match.span(), False) for match in _CHINESE.finditer(text))
    lower = text.lower()
    has_words = any(sign in lower for sign in _WORD_SIGNS) or _CIEN.search(lower)
    for match in _WORDS.finditer(text) if has_words else ():
        if match[1]:
            numbers.append(match.span())
        else:
            yield OldAge(*match.span(2 if match[2] else 3), False)
    for start, end in numbers:
        yield from _as_an_age(text, start, end)


def _as_an_age(text: str, start: int, end: int) -> Iterator[OldAge]:
    def follows(cue: regex.Pattern[str]) -> bool:
        return bool(cue.search(text, max(start - _REACH, 0), start))

    sex = _SEX_FOLLOWS.match(text, end)
    years = _YEARS_FOLLOW.match(text, end)
    if _MAY_BE_AND.match(text, end) and not follows(_AGE_CUE):
        is_spanish = _SPANISH.search(text, max(start - 3 * _REACH, 0), end + 3 * _REACH)
        is_value = is_spanish and not follows(_SPANISH_PERSON)
        if not (is_value or is_measurement(text, start, end)):
            yield OldAge(start, end, False)
    elif years:
        # "Born 95 years ago" gives an age, and "100 years ago" may give none.
        yield OldAge(start, end, not text.startswith(" ago", years.end()))
    elif _NOT_YEARS.match(text, end) or is_measurement(text, start, end):
        return
    elif follows(_AGE_CUE) and (sex or not _LETTERS_FOLLOW.match(text, end)):
        yield OldAge(start, end, True)
    elif sex and not (sex[1] == "F" and follows(_FEVER)):
        # 98 F may be a temperature, and 120 M a distance.
        is_either = sex[1] and (
            len(text[start:end]) > 2 or (sex[1] == "F" and text[start:end] > "94")
        )
        yield OldAge(start, end, not is_either and not is_in_clinical_clause(text, start, end))
    elif _SMALL_SEX_FOLLOWS.match(text, end) and follows(_FIRST_IN_SENTENCE):
        if end - start == 2 and not follows(_FEVER):
            yield OldAge(start, end, False)
    elif follows(_WEAK_CUE) and _CLAUSE_ENDS.match(text, end):
        yield OldAge(start, end, False)


def capped_age(old: str) -> str | None:
    """An age up to 89 as it is, and a higher one as 90+. None if it is no age in years."""
    in_digits, in_words = _AGE.fullmatch(old), _AGE_IN_WORDS.fullmatch(old)
    if in_digits:
        is_old, rest = int(in_digits[1]) > OLDEST_AGE, in_digits[2]
    elif in_words:
        is_old, rest = True, in_words[1]
    else:
        return None
    if not all(_AGE_WORDS.fullmatch(word) for word in Words.of(rest).folded):
        return None
    if not is_old:
        return old
    # "100 days" is no old age.
    return None if _SHORT_UNIT.search(fold(rest)) else f"{OLDEST_AGE + 1}+{rest}"
