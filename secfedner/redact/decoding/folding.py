"""Characters that only look different from the usual ones: full-width forms, ligatures, digits."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex

from secfedner.data.view import Edit, non_ascii
from secfedner.redact.decoding.elements import PERHAPS_APART
from secfedner.redact.decoding.layer import Layer

# NFKC would also make "102" of "10²", "1" of "①" and "No" of "Nº", which mean something else.
_FOLDED_FORMS = (
    *("<wide>", "<narrow>", "<small>", "<font>", "<noBreak>", "<square>"),
    *("<initial>", "<medial>", "<final>", "<isolated>"),
)
_HYPHENS = "\u2010\u2011\u2012\u2212"
# Chinese and Japanese prose is written with these, and a model has learnt it so.
_PROSE_MARKS = "\uff0c\uff01\uff1f\uff1b\uff1a\uff08\uff09"
_CANDIDATE = regex.compile(r"\u2063\n|[^\p{M}\s\u2063][\p{M}\uff9e\uff9f]{1,8}|[^\x00-\x7f]")


def may_fold(text: str) -> bool:
    return not text.isascii() and any(map(_may_change, set(non_ascii(text))))


def folded(text: str, *, is_second: bool) -> Layer | None:
    if not may_fold(text):
        return None
    layer = Layer(text)
    layer.substitute(_edits(text, is_second))
    layer.is_ambiguous = PERHAPS_APART in text
    return layer if layer.text != text else None


@lru_cache(maxsize=2**14)
def _may_change(character: str) -> bool:
    is_mark = unicodedata.category(character).startswith("M")
    return is_mark or character == PERHAPS_APART or _fold(character) != character


@lru_cache(maxsize=2**14)
def _fold(character: str) -> str:
    category, form = unicodedata.category(character), unicodedata.decomposition(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if character in _HYPHENS:
        return "-"
    if category == "Cc" and not character.isascii() and not character.isspace():
        # Text from Windows that was labelled Latin-1 has its dashes and quotes here.
        return character.encode("latin-1").decode("cp1252", "ignore") or character
    is_ligature_or_space = form.startswith("<compat>") and category in ("Ll", "Lu", "Lt", "Zs")
    if form.startswith(_FOLDED_FORMS) or (is_ligature_or_space and character != "µ"):
        return unicodedata.normalize("NFKC", character)
    return unicodedata.normalize("NFC", character)


def _edits(text: str, is_second: bool) -> Iterator[Edit]:
    for match in _CANDIDATE.finditer(text):
        old, (start, end) = match[0], match.span()
        if old == PERHAPS_APART:
            new = " " if is_second else ""
        elif old == PERHAPS_APART + "\n":
            new = "\n" if is_second else " "
        elif old in _PROSE_MARKS and not any(map(str.isdigit, text[max(start - 1, 0) : end + 1])):
            new = old
        else:
            new = unicodedata.normalize("NFC", "".join(map(_fold, old)))
        if new != old:
            yield start, end, new
