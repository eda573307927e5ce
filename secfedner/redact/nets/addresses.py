"""E-mail addresses as people disguise them, handles, and postcodes."""

import re
from collections.abc import Iterator

import regex

from secfedner.data.digits import at_digits, at_numbers
from secfedner.data.tokenise import Offsets
from secfedner.redact.measurements import is_measurement
from secfedner.redact.word_lists import word_list

_AT_WORD, _DOT_WORD = "at|ät|arroba|arobase", "dot|punto|punkt|point"
_MARKED_AT = rf" ?[\[({{<] ?(?:{_AT_WORD}|@|a) ?[\])}}>] ?| ?@ ?|[_-]at[_-]"
_MARKED_DOT = rf" ?[\[({{<] ?(?:{_DOT_WORD}|\.) ?[\])}}>] ?| (?:{_DOT_WORD}|\.) |[_-]dot[_-]"
_PIECE = r"[^\W_](?:(?![_-](?:at|dot)[_-])[\w%+'-]){0,40}+"
_DISGUISED = regex.compile(
    rf"(?i)(?<![\w%+'-])(?<mailbox>{_PIECE}(?:(?:{_MARKED_DOT}|\.){_PIECE}){{0,4}})"
    rf"(?:(?<marked>{_MARKED_AT})| (?:{_AT_WORD}) ){_PIECE}"
    rf"(?:(?:(?<dot>{_MARKED_DOT})|\.)(?<last>{_PIECE})){{1,4}}"
)
_DISGUISE = re.compile(r"(?=[@aAäÄ\[(])(?i:@|(?:at|ät|arroba|arobase|[\[(]a)[\])}>_ -])")
# Each of those has such a character among its first five, and this is quicker to seek.
_DISGUISE_SIGN = re.compile(r"[@tTbB\[(](?i:(?<=[@\[(])|(?<=[aä]t)[\])}>_ -]|(?<=rob)a)")
_DOT = re.compile(rf"(?i){_MARKED_DOT}|\w\.(?:com|org|net|edu|gov|info|nhs|co|ac|[a-z]{{2}}\b)")
_TOP_LEVEL = re.compile(r"(?i)com|org|net|edu|gov|info|biz|health|[a-z]{2}")
_REACH = 120
_HANDLE = re.compile(r"@(?<![\w@.]@)([A-Za-z_][\w.-]{1,40}\w)(?![\w/])")
_ACCOUNT = re.compile(
    r"(?i)\b(?:user ?name|user ?id|log-?in|handle|twitter|instagram|facebook|skype|telegram"
    r"|snapchat|tiktok|usuario|benutzername|identifiant) ?[:=][ \t]{0,4}([A-Za-z_][\w.-]{1,40}\w)"
)
_LAST_LETTERS = "me|[iI][dDnN]|le|er|am|ok|pe|at|io|nt|ME|ER"
# It begins with the mark, which makes the search quick.
_ACCOUNT_SIGN = re.compile(rf"[:=](?:(?<=({_LAST_LETTERS}).)|(?<=({_LAST_LETTERS}) .))")

_STATES = (
    "A[LKZR]|C[AOT]|D[EC]|FL|GA|HI|I[DLNA]|K[SY]|LA|M[EDAINSOT]|N[EVHJMYCD]|O[HKR]|P[AR]|RI|S[CD]"
    "|T[NX]|UT|V[TA]|W[AVIY]|Alabama|Alaska|Arizona|Arkansas|California|Colorado|Connecticut"
    "|Delaware|Florida|Georgia|Hawaii|Idaho|Illinois|Indiana|Iowa|Kansas|Kentucky|Louisiana|Maine"
    "|Maryland|Massachusetts|Michigan|Minnesota|Mississippi|Missouri|Montana|Nebraska|Nevada"
    "|Hampshire|Jersey|Mexico|York|Carolina|Dakota|Ohio|Oklahoma|Oregon|Pennsylvania|Island"
    "|Tennessee|Texas|Utah|Vermont|Virginia|Washington|Wisconsin|Wyoming"
)
_ZIP = re.compile(r"\d(?<![\w.,/]\d)(?<![^D]-\d)\d{4}(-\d{4})?(?![\w/-]|[.,]\d)")
_BEFORE_ZIP = regex.compile(
    rf"(?:(?<state>\b(?:{_STATES}|[A-Z]\.[A-Z])|(?<=\p{{Ll}}, )(?=[A-Z])(?i:{_STATES}))\.?,?"
    r"|\b(?i:(?:zip|post(?:al)?)[ -]?(?:code)?(?: is)?|c\.?p|plz"
    r"|c[oó]digo postal|code postal))[\s.:#|]{0,8}\Z",
    regex.REVERSE,
)
# As in "Lindenweg 5, 10115 Berlin".
_BEFORE_TOWN = regex.compile(r"(?<=(?:\d[a-z]?|\p{Ll}), |\bD-)\d{5}(?<!00) \p{Lu}\p{Ll}{2}")
_MARKED = re.compile(r"(?:〒 ?|P\.? ?O\.? Box )(\d{3}-\d{4}|\d{1,7})(?!\d)")
# No British postcode ends in C, I, K, M, O or V, which leaves out MG, ML and IU.
_BRITISH = re.compile(
    r"(?<![\w-])(?:[A-PR-UWYZ][A-HK-Y]?\d[A-Z\d]? {0,2}\d[ABD-HJLNP-UW-Z]{2}"
    r"|[a-pr-uwyz][a-hk-y]\d[a-z\d]? ?\d[abd-hjlnp-uw-z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)(?![\w/])"
)
_BRITISH_END = re.compile(r"\d[A-Za-z]{2}\b|\d[A-Z]\d\b")
_NOT_BRITISH = re.compile(r"(?i).*(?:1st|2nd|3rd|\dth|\d[hy]r|\dbd)|(?:sp)?o2.*|hb\d.*")


def disguised_emails(text: str) -> Iterator[Offsets]:
    sign = _DISGUISE_SIGN.search(text)
    done, first = 0, sign and _DISGUISE.search(text, max(sign.start() - 4, 0))
    for dot in _DOT.finditer(text, max(first.start() - _REACH, 0)) if first else ():
        start, end = max(dot.start() - _REACH, done), dot.end() + _REACH
        if dot.start() < done or not _DISGUISE.search(text, start, dot.start()):
            continue
        for match in _DISGUISED.finditer(text, start, end):
            if match.start() <= dot.start() < match.end() and _is_an_address(match):
                done = match.end()
                yield match.span()


def _is_an_address(match: regex.Match[str]) -> bool:
    """Unlike "seen at ward . no change", and "more at example.org"."""
    if not _TOP_LEVEL.fullmatch(match["last"]):
        return False
    is_spelt_out = match["dot"] and match["dot"].strip() not in (".", "point")
    return bool(match["marked"] or is_spelt_out or re.search(r"[a-z][._]\w", match["mailbox"]))


def handles(text: str) -> Iterator[Offsets]:
    for match in _HANDLE.finditer(text):
        if match[1].lower() not in word_list("not_handles"):
            yield match.span()
    for sign in _ACCOUNT_SIGN.finditer(text):
        at = max(sign.start(1), sign.start(2))
        account = _ACCOUNT.search(text, max(at - 12, 0), sign.end() + 50)
        if account and account.start() <= at < account.start(1):
            yield account.span(1)


def postcodes(text: str) -> Iterator[Offsets]:
    for match in at_numbers(_ZIP, text):
        cue = _BEFORE_ZIP.search(text, max(match.start() - 30, 0), match.start())
        if not (cue or match[1] or _BEFORE_TOWN.match(text, match.start())):
            continue
        # OR and IN are states, but "OR 50000" is a dose.
        may_be_a_dose = not match[1] and match[0].endswith("000")
        is_named = cue and not cue["state"]
        if is_named or not (may_be_a_dose or is_measurement(text, *match.span())):
            yield match.span()
    if "〒" in text or " Box " in text:
        yield from (match.span(1) for match in _MARKED.finditer(text))
    for end in at_digits(_BRITISH_END, text):
        code = _BRITISH.search(text, max(end.start() - 6, 0), end.end() + 1)
        if code and code.end() == end.end() and not _NOT_BRITISH.fullmatch(code[0]):
            yield code.span()
