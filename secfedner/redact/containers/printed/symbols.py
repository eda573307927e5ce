"""Fonts that draw one character for another. In the font Symbol, "mg" shows micrograms."""

import re
import string
from functools import lru_cache

from secfedner.redact.containers.word.names import SYMBOL_FONT

UNKNOWN = "\N{REPLACEMENT CHARACTER}"
# Windows moves such a font's characters into Unicode's private area.
_PRIVATE = range(0xF020, 0xF100)
_SYMBOL = {
    **{each: each for each in string.digits + "!#%&()+,-./:;<=>?[]_{|}"},
    **dict(zip("abgdeklmD", "αβγδεκλµΔ", strict=True)),
    **dict(zip("£³±°´¸»¹·¬\xad®¯", "≤≥±°×÷≈≠•←↑→↓", strict=True)),  # noqa: RUF001
}
_WINGDINGS = dict(zip("§Øo¨qýþûüàè", "••☐☐☐☒☑✗✓→→", strict=True))
_BULLETS = "\uf0b7\uf0a7"
# With the fonts that stand in for it, and the endings that a PDF gives a font's name.
_SYMBOL_NAME = re.compile(r"(?i)(?:open|standard ?)?symbols?(?: ?(?:mt|ps|l))?(?:[-,].*)?")
_WINGDINGS_NAME = re.compile(r"(?i)wingdings(?:[-,].*)?")


def is_private(character: str) -> bool:
    return "\ue000" <= character <= "\uf8ff"


@lru_cache(maxsize=256)
def is_symbol_font(font: str) -> bool:
    return any(name.fullmatch(font) for name in (_SYMBOL_NAME, _WINGDINGS_NAME, SYMBOL_FONT))


def drawn(character: str, font: str) -> str:
    """What a symbol font shows for this code, or `UNKNOWN`."""
    if character in _BULLETS:
        return "•"
    if ord(character) in _PRIVATE:
        character = chr(ord(character) % 0x100)
    if character in " \t\n":
        return character
    if _SYMBOL_NAME.fullmatch(font):
        return _SYMBOL.get(character, UNKNOWN)
    return _WINGDINGS.get(character, UNKNOWN) if _WINGDINGS_NAME.fullmatch(font) else UNKNOWN
