"""Record, plan and device numbers: by the word before them, their heading, or their form."""

import re
from collections.abc import Iterator

import regex

from secfedner.data.digits import at_digits, at_numbers
from secfedner.data.tokenise import Offsets
from secfedner.redact.measurements import has_a_unit, is_measurement
from secfedner.redact.text_tables import cells_under
from secfedner.redact.word_lists import any_of

_NUMBER_WORD = r"(?:number|num|nbr|no|nr|n[º°]|nummer|numéro|número|code|id|identifier|\#)"
_CUE = (
    rf"\b(?:(?<strong>{any_of('id_cues')})|{any_of('weak_id_cues')})"
    rf"(?<numbered>[ ._-]{{0,2}}{_NUMBER_WORD}){{0,2}}\.?"
)
_BEFORE = regex.compile(
    rf"(?i){_CUE}(?: (?:is|was|of))?(?<gap>[\s:=#|*\"'(\[-]{{0,12}})\Z", regex.REVERSE
)
_HEADING = regex.compile(rf"(?i)[\s*]*(?:[\p{{L}}'.]+ ){{0,2}}{_CUE}[\s*:]*")
# It takes one digit only, or the 3 of "bed 3 MRN 48213" would hide the code.
_THREE_DIGITS = re.compile(r"\d(?<!\d.)(?<!\d[./-].)(?=(?:(?:\.|[A-Za-z /-]{0,6}+)\d){2})")
_WORD_START = regex.compile(r"[A-Za-z0-9/(-]{0,30}\Z", regex.REVERSE)
_CODE = re.compile(
    r"(?:\(\d\d\)[A-Za-z0-9]++)++"  # a device's UDI
    r"|(?:[A-Z]{1,4} (?=\d))?[A-Za-z0-9]++(?:[-/.][A-Za-z0-9]++)*+(?: \d{2,5}+(?![\w/:-]|[.,]\d))*"
)
_LONG_CODE = re.compile(r"(?=(?:[A-Z-]*\d){5})[A-Z\d]+(?:-[A-Z\d]+)*\b")
_JOINED_CUE = re.compile(rf"(?i){any_of('id_cues')}[-/](?=\d{{5}})")
_DOSE_AFTER_A_CODE = re.compile(r"\S*\d{5} [1-9](?:\d\d?|\d+00)")
# As in "cc Dr Lind" and "E Ward".
_UNIT_OR_WORD = re.compile(r" ?(?:cc|[A-Za-z])\b")
_PREFIX = regex.compile(r"\b[A-Z]{1,4} \Z", regex.REVERSE)
_QUANTITY = re.compile(
    r"(?i)[\d./x-]+-?(?:m[gml]|mcg|[ck]m|k?g|iu|units?|yo[mf]?|y/o|years?.*|lead|day|hrs?|[ap]m)"
    r"|\d+\.\d\d?|\d\d?/\d\d?(?:/\d{2,4})?|\d{2,3}/\d{2,3}"
)
_YEAR_OR_TIME = re.compile(r"(?:19|20)\d\d|[0-2]\d[03]0")
# These forms are ids whatever their check digits: a UUID, a MAC address, a US social security
# number, a British national insurance number, a Medicare number, and a card with stops in it.
_SHAPE = re.compile(
    r"(?<![\w-])(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?=[\d:]*[a-fA-F])(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}|\d{3}-\d\d-\d{4}"
    r"|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]|\d[A-Z][A-Z\d]\d-[A-Z][A-Z\d]\d-[A-Z]{2}\d\d"
    r"|\d{4}(?:\.\d{4}){3})(?![\w-])"
)
_SHAPE_SIGN = re.compile(
    r"\d(?:\w{0,8}-\w{1,8}-\w|\w?:\w\w:\w\w:|\d ?\d\d ?\d\d ?[A-D]|\d{3}\.\d{4}\.)"
)
_BOXED = re.compile(r"\d(?<![\d.,/].)(?: \d){7,}(?![\d/]|[.,]\d)")
_REACH = 60


def codes(text: str) -> Iterator[Offsets]:
    done = 0
    for digits in at_numbers(_THREE_DIGITS, text):
        if digits.start() >= done:
            code = _code_after_a_cue(text, digits.start())
            if code:
                done = code[1]
                yield code
    done = 0
    for sign in at_digits(_SHAPE_SIGN, text):
        for shape in _SHAPE.finditer(text, max(sign.start() - 36, done), sign.end() + _REACH):
            done = shape.end()
            yield shape.span()
    for heading, cell in cells_under(_HEADING, text):
        value = _CODE.fullmatch(text, *cell)
        if value and _may_be_a_code(value[0]) and _is_a_code(text, value, heading):
            yield cell


def boxed_numbers(text: str) -> Iterator[Offsets]:
    """A form has a box for each digit of a date or an id."""
    return (match.span() for match in at_numbers(_BOXED, text))


def without_dose(text: str, start: int, end: int) -> Offsets:
    """The code alone, if the stretch is one long code and then a number that plainly has a unit."""
    may_have_one = _DOSE_AFTER_A_CODE.fullmatch(text, start, end)
    if may_have_one and has_a_unit(text, end) and not _UNIT_OR_WORD.match(text, end):
        return start, text.rindex(" ", start, end)
    return start, end


def _code_after_a_cue(text: str, digit: int) -> Offsets | None:
    word = _WORD_START.match(text, max(digit - 30, 0), digit)
    start = word.start() if word else digit
    prefix = _PREFIX.search(text, max(start - 6, 0), start)
    # The cue may be fused with its code, as in MRN48213, or letters may begin the code.
    for first in dict.fromkeys((start, digit, prefix.start() if prefix else start)):
        if text[first - 1 : first] == "#" and (code := _LONG_CODE.match(text, first)):
            return code.span()
        code = _CODE.match(text, first, first + 2 * _REACH)
        if code and _may_be_a_code(code[0]):
            cue = _BEFORE.search(text, max(first - _REACH, 0), first)
            if cue and _is_a_code(text, code, cue):
                return _trimmed(text, *code.span())
    return None


def _trimmed(text: str, start: int, end: int) -> Offsets:
    """Without the second cue of "ID: MRN-48213", and without the dose of "MRN 48213 500 mg"."""
    cue = _JOINED_CUE.match(text, start, end)
    return without_dose(text, cue.end() if cue else start, end)


def _may_be_a_code(code: str) -> bool:
    return not _QUANTITY.fullmatch(code.partition(" ")[0]) and sum(map(str.isdigit, code)) >= 3


def _is_a_code(text: str, code: re.Match[str], cue: regex.Match[str]) -> bool:
    """For what may be one."""
    digits, word = sum(map(str.isdigit, code[0])), code[0].partition(" ")[0]
    # "ID 50000 units" is a dose, but in "MRN 48213 cc Dr Lind" the letters are no unit.
    is_plainly_one = (cue["strong"] or cue["numbered"]) and digits >= 5 and word[-2:] != "00"
    if not is_plainly_one and is_measurement(text, code.start(), code.start() + len(word)):
        return False
    gap = cue.groupdict().get("gap")
    if gap == "" and not (cue["strong"] or cue["numbered"]):
        # The stage pT2aN0M0 is no patient's number.
        return False
    gap = gap or ""
    if cue["numbered"] or "#" in gap:
        return True
    if _YEAR_OR_TIME.fullmatch(code[0]):
        return bool(cue["strong"]) and ":" in gap
    if cue["strong"]:
        return len(code[0]) >= 4 or ":" in gap
    # After an everyday word, a round number or a row of numbers is more likely a dose.
    is_dose = word.endswith("000") or re.fullmatch(r"\d{3}00|\d{1,4}(?:-\d{1,4})+", word)
    return len(word) >= 5 and "\n" not in gap and not is_dose
