"""RTF inside a text. The libraries that read it give no offsets, and skip its hidden parts."""

import codecs
import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from secfedner.redact.decoding.elements import PERHAPS_APART
from secfedner.redact.decoding.harmless import font_instead, is_format
from secfedner.redact.decoding.layer import Layer

OPENING = "{\\rtf"
# A backslash before a capital or a digit is no RTF, but a path or a date that was not escaped.
_TOKEN = re.compile(
    r"\\(?P<word>[a-z][A-Za-z]{0,31}+)(?P<number>-?\d{1,10}+)? ?|\\'(?P<byte>[0-9a-fA-F]{2})"
    r"|\\(?P<symbol>\r\n|[\\{}~_*|:\r\n-])|(?P<brace>[{}])|(?P<line_end>[\r\n]++)|\\|[^\\{}\r\n]++"
)
_HIDDEN_TEXT = re.compile(r"(?:[^\\{}]++|\\'[0-9a-fA-F]{2}|\\u-?\d+ ?|\\(?![a-z*]).)++", re.DOTALL)
_ESCAPE = re.compile(r"\\'[0-9a-fA-F]{2}|\\u-?\d+")
_LETTER_ESCAPE = re.compile(r"\\'[2-9a-fA-F].|\\u\d")
_FALLBACK = re.compile(r"[\r\n]*+(?:\\'[0-9a-fA-F]{2}|[^\\{}])")
_BRACE = re.compile(r"\\bin(\d{1,10}) ?|\\.|[{}]", re.DOTALL)
_PROGRAM = re.compile(r"(?:Riched20|Msftedit) [\d.]+;?|[0-9a-f]{20}")  # or a font's PANOSE number
_SYMBOLS = {"~": " ", "_": "-", "\\": "\\", "{": "{", "}": "}"}
_CHARACTERS = {
    **dict.fromkeys(("emspace", "enspace", "qmspace"), " "),
    "tab": "\t",
    "endash": "\u2013",
    "emdash": "\u2014",
    "bullet": "\u2022",
    "lquote": "\u2018",
    "rquote": "\u2019",
    "ldblquote": "\u201c",
    "rdblquote": "\u201d",
}
_GAPS = {
    **dict.fromkeys(("par", "line", "\n", "\r", "\r\n"), "\n"),
    **dict.fromkeys(("cell", "nestcell"), "\t"),
    **dict.fromkeys(("row", "nestrow", "page", "sect", "column"), "\n\n"),
}
# Text with these may be no part of the word beside it.
_SET_APART = frozenset(("super", "sub", "v", "deleted", "revised"))
# Groups whose text is shown somewhere else than in the line that holds them.
_ASIDES = re.compile(
    r"(?:header|footer)[lrf]?|footnote|annotation|shptxt|dptxbxtext|moMath|moMathPara|upr|ud"
)
_CHOICE = "ffl"  # an entry of a form's list, which stands inside the field's code
_FORMATS = frozenset(
    re.split(
        " ",
        "fonttbl colortbl expandedcolortbl stylesheet listtable listoverridetable pn pnseclvl "
        "generator fldinst",
    )
)
_DROPPED = frozenset(
    re.split(
        " ",
        "info pict objdata themedata colorschememapping datastore latentstyles xmlnstbl userprops "
        "docvar bkmkstart bkmkend sp",
    )
)
_TIMES = re.compile(r"revdttm(?:del)?|(?:cr|pr|sr|tr|pnr|dfr)date|yr|mo|dy")
_CODE_PAGES = {"mac": 10000, "pc": 437, "pca": 850}
_CHARSETS = {0: 1252, 77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253}
_CHARSETS |= {162: 1254, 163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}
# No character has more bytes than this in any code page.
_LONGEST_FALLBACK = 4


class _Text(Enum):
    """What becomes of the text in a group."""

    SHOWN = auto()
    FORMAT = auto()  # it stays if it has only the usual words
    HIDDEN = auto()


@dataclass
class _Group:
    """What holds from a brace to its partner."""

    start: int
    text: _Text = _Text.SHOWN
    font: int | None = None
    fallback: int = 1  # the characters after a \uN that are there only for old readers
    gap: str = ""  # what follows the group


class RtfLayer(Layer):
    """The text of each RTF document in the source, and whatever stands between them."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        # The ends of control words with no space after them, where a letter would join the word.
        self._bare_ends = set[int]()
        done = 0
        while (start := source.find(OPENING, done)) >= 0:
            self.copy(done, start)
            if start:
                self.separate(start, start + 1, "\n")
            done = RtfDocument(self, start, self._bare_ends).read()
        self.copy(done, len(source))
        self.finish()

    def escaped(self, new: str, at: int) -> str:
        spelt = "".join(map(_escaped, new))
        return " " + spelt if at in self._bare_ends else spelt


def _escaped(character: str) -> str:
    if character in "\\{}":
        return "\\" + character
    if character == "\n":
        return "\\line "
    if character.isascii():
        return character
    units = memoryview(character.encode("utf-16")[2:]).cast("h")
    return "{\\uc1" + "".join(f"\\u{unit}?" for unit in units) + "}"


def end_of_group(text: str, start: int) -> int:
    """The end of the group that opens at `start`, or of a text that was cut short."""
    depth = 0
    while match := _BRACE.search(text, start):
        start = match.end() + int(match[1] or 0)
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if not depth:
            return start
    return len(text)


class RtfDocument:
    """Reads one document into a layer."""

    def __init__(self, layer: Layer, start: int, bare_ends: set[int]) -> None:
        self._layer, self._source, self._bare_ends = layer, layer.source, bare_ends
        self._at = start + 1
        self._groups = [_Group(start)]
        self._code_page = 1252
        self._default_font: int | None = None
        self._font_pages: dict[int | None, int] = {}

    def read(self) -> int:
        """Returns where the document ends."""
        while self._groups and self._at < len(self._source):
            if self._groups[-1].text is _Text.SHOWN or not self._read_hidden_text():
                self._read_token()
        return min(self._at, len(self._source))

    def _read_hidden_text(self) -> bool:
        match = _HIDDEN_TEXT.match(self._source, self._at)
        if not match:
            return False
        self._at, text = match.end(), match[0].strip()
        is_usual = self._groups[-1].text is _Text.FORMAT and _is_usual(text)
        if not is_usual and any(map(str.isalnum, text)):
            rest = font_instead(text) if self._groups[-1].text is _Text.FORMAT else ""
            self._remove(*match.span(), rest + ";" if text.endswith(";") else "")
        return True

    def _remove(self, start: int, end: int, rest: str = "") -> None:
        self._layer.removals.append((start, end, self._layer.escaped(rest, start)))

    def _read_token(self) -> None:
        token = _TOKEN.match(self._source, self._at)
        if token is None:
            raise ValueError("Every character begins a token.")
        start, self._at = token.span()
        if token["word"]:
            if not token[0].endswith(" "):
                self._bare_ends.add(self._at)
            number = int(token["number"]) if token["number"] else None
            self._read_word(token["word"], number, start)
        elif token["byte"]:
            self._read_bytes(token)
        elif token["symbol"]:
            self._read_symbol(token["symbol"], start)
        elif token["brace"] == "{":
            self._groups.append(replace(self._groups[-1], start=start, gap=""))
        elif token["brace"]:
            gap = self._groups.pop().gap
            self._layer.separate(start, self._at, gap if self._groups else "\n")
        elif token["line_end"]:
            # It means nothing in RTF, and Word puts one anywhere. But not every writer knows that.
            after = self._source[self._at : self._at + 1]
            is_in_text = self._source[start - 1].isalnum() and start not in self._bare_ends
            if is_in_text and after.isalnum():
                self._layer.separate(start, self._at, PERHAPS_APART)
        else:
            self._layer.copy(start, self._at)

    def _read_symbol(self, symbol: str, start: int) -> None:
        group = self._groups[-1]
        if symbol == "*":
            if group.text is _Text.SHOWN:
                group.text = _Text.HIDDEN
        elif symbol in _GAPS:
            self._layer.separate(start, self._at, _GAPS[symbol])
        else:
            self._layer.decode(start, self._at, _SYMBOLS.get(symbol, ""))

    def _read_word(self, word: str, number: int | None, start: int) -> None:
        group = self._groups[-1]
        if word in _GAPS:
            self._layer.separate(start, self._at, _GAPS[word])
        elif word in _CHARACTERS and group.text is _Text.SHOWN:
            self._layer.decode(start, self._at, _CHARACTERS[word])
        elif word in _SET_APART and group.text is _Text.SHOWN:
            group.gap = group.gap or PERHAPS_APART
            self._layer.separate(start, self._at, PERHAPS_APART)
        elif number is not None:
            self._read_setting(word, number, start)
        elif word in _DROPPED and self._opens_group(start):
            self._drop_group()
        elif word in _FORMATS and self._opens_group(start):
            group.text = _Text.FORMAT
        elif word == _CHOICE or (_ASIDES.fullmatch(word) and group.text is not _Text.FORMAT):
            group.text, group.gap = _Text.SHOWN, "\n\n"
            self._layer.separate(start, self._at, "\n\n")
        elif word == "plain":
            group.font = None
        elif word in _CODE_PAGES:
            self._code_page = _CODE_PAGES[word]

    def _opens_group(self, start: int) -> bool:
        opening = self._groups[-1].start + 1
        if start - opening > len("\r\n\\*\r\n") or len(self._groups) == 1:
            return False
        return self._source[opening:start].strip() in ("", "\\*")

    def _drop_group(self) -> None:
        start = self._groups.pop().start
        self._at = end_of_group(self._source, start)
        self._layer.removals.append((start, self._at, "{}"))

    def _read_setting(self, word: str, number: int, start: int) -> None:
        group = self._groups[-1]
        if word == "u":
            self._read_unicode(number, start)
        elif word == "f":
            group.font = number
        elif word == "uc":
            group.fallback = min(number, _LONGEST_FALLBACK)
        elif word == "fcharset" and number in _CHARSETS:
            self._font_pages[group.font] = _CHARSETS[number]
        elif word == "cpg":
            self._font_pages[group.font] = number
        elif word == "ansicpg":
            self._code_page = number or self._code_page
        elif word == "deff":
            self._default_font = number
        elif word == "pnseclvl":
            group.text = _Text.FORMAT
        elif word == "bin":
            self._at = min(self._at + max(number, 0), len(self._source))
            self._layer.removals.append((start, self._at, "{}"))
        elif number and _TIMES.fullmatch(word):
            self._layer.removals.append((start, self._at, f"\\{word}0 "))

    def _read_unicode(self, number: int, start: int) -> None:
        units = [number % 0x10000]
        self._skip_fallback()
        second = _TOKEN.match(self._source, self._at) if 0xD800 <= units[0] < 0xDC00 else None
        if second and second["word"] == "u" and second["number"]:
            units.append(int(second["number"]) % 0x10000)
            self._at = second.end()
            self._skip_fallback()
        content = b"".join(unit.to_bytes(2, "big") for unit in units)
        self._layer.decode(start, self._at, content.decode("utf-16-be", "replace"))

    def _skip_fallback(self) -> None:
        for _ in range(self._groups[-1].fallback):
            fallback = _FALLBACK.match(self._source, self._at)
            if fallback:
                self._at = fallback.end()

    def _read_bytes(self, first: re.Match[str]) -> None:
        """One character. In an East Asian code page, its second byte may stand as a letter."""
        font = self._groups[-1].font
        page = self._font_pages.get(self._default_font if font is None else font, self._code_page)
        try:
            decoder = codecs.getincrementaldecoder("mac_roman" if page == 10000 else f"cp{page}")
        except LookupError:
            self._remove(*first.span(), "?")
            return
        reader = decoder("replace")
        text = reader.decode(bytes.fromhex(first["byte"]))
        while not text and (token := _TOKEN.match(self._source, self._at, self._at + 4)):
            if token["word"] or token["brace"]:
                break
            if token["byte"]:
                text = reader.decode(bytes.fromhex(token["byte"]))
            elif not token["line_end"]:
                text = reader.decode((token["symbol"] or token[0])[0].encode("latin-1", "replace"))
            self._at = token.end() if token.lastgroup else self._at + 1
        self._layer.decode(first.start(), self._at, text or "\ufffd")


def _is_usual(text: str) -> bool:
    """A list's bullet is one escape, but a name in another script is several."""
    if _PROGRAM.fullmatch(text):
        return True
    return len(_LETTER_ESCAPE.findall(text)) < 2 and is_format(_ESCAPE.sub("", text))
