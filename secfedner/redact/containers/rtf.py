"""An RTF file. The text that a reader sees is released, with its headers, footers and footnotes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, BinaryIO

from secfedner.data.text import BOM, Note
from secfedner.redact.containers.markup import DOCUMENT_BYTES
from secfedner.redact.containers.printed.layout import DOUBT, STRUCK, unmarked
from secfedner.redact.containers.printed.reading import Reading, Refusal, walk_reading
from secfedner.redact.containers.printed.symbols import UNKNOWN, drawn, is_private, is_symbol_font
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.decoding.elements import PERHAPS_APART
from secfedner.redact.decoding.layer import Layer
from secfedner.redact.decoding.rtf import OPENING, RtfDocument
from secfedner.redact.spans import Record

NESTING = 1000
# Struck text goes as a deletion does. Marks around it would cut a name or a date in two.
_STRUCK = frozenset(("strike", "striked"))
_UNSHOWN = _STRUCK | {"v", "deleted", "annotation"}
_RAISED = frozenset(("super", "up"))
_LOOKS = _UNSHOWN | _RAISED
_HIDDEN = "Hidden or struck texts, tracked deletions and comments in RTF files that were dropped"
_PICTURES = "Pictures and embedded objects in RTF files that were dropped"
_FONT = re.compile(
    r"\\f(\d{1,9})(?=\\)(?:\\[a-z]+-?\d*+ ?|\{[^{}]*+\}|\s)*+([^\\{};]++)(?:\{[^{}]*+\}\s*)*+;"
)
_SYMBOL_FIELD = re.compile(r'SYMBOL (\d{1,3}) \\\\f "([^"]{1,40})"[^{}]*[}\s]*\{\\fldrslt([^}]*)')
_CONTROL_WORD = re.compile(r"\\[a-z]+-?\d* ?|[{\s]")
_CONTROL = re.compile(rf"[\0-\x08\x0b-\x1f{DOUBT}{PERHAPS_APART}]")


def walk_rtf(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    return walk_reading(note, options, remarks, out, _read, "RTF")


def _read(file: IO[bytes], options: Options) -> Reading:
    content = file.read(DOCUMENT_BYTES + 1)
    if len(content) > DOCUMENT_BYTES:
        raise Refusal(f"this has over {DOCUMENT_BYTES // 10**6} MB, which is the limit. Split it.")
    # Offsets must count bytes, since a picture may be given by its length.
    source = content.removeprefix(BOM.encode()).decode("latin-1")
    if not source.lstrip().startswith(OPENING):
        raise Refusal("this is not RTF. Save it as RTF again, or give it its format's own suffix.")
    texts, notices, done = [], Counter[str](), 0
    while (start := source.find(OPENING, done)) >= 0:
        _refuse_text(source[done:start])
        document = _ShownText(source, start, options.encoding, notices)
        done = document.read()
        texts.append(document.text())
    _refuse_text(source[done:])
    return unmarked("\n".join(texts), notices, is_ocr=False)


def _refuse_text(outside: str) -> None:
    if any(map(str.isalnum, outside)):
        raise Refusal("this RTF has text after its last brace. Save it again.")


@dataclass
class _Look:
    """The control words that hold in a group, and its font."""

    words: frozenset[str] = frozenset()
    font: int | None = None


class _Pieces(Layer):
    """Holds what the last token gave. No way back is needed, since no RTF is written."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.raw = self.decoded = self.gap = ""

    def copy(self, start: int, end: int, same_length: str | None = None) -> None:
        self.raw += self.source[start:end]

    def decode(self, start: int, end: int, text: str) -> None:
        self.decoded += text

    def separate(self, start: int, end: int, gap: str) -> None:
        self.gap += gap


class _ShownText(RtfDocument):
    """Reads one document as it is printed, where the reading view has every word in it."""

    def __init__(
        self, source: str, start: int, encoding: str | None, notices: Counter[str]
    ) -> None:
        self._pieces = _Pieces(source)
        super().__init__(self._pieces, start, set())
        self._encoding, self._notices = encoding, notices
        self._looks, self._last = [_Look()], frozenset[str]()
        self._fonts: dict[int | None, str] = {}
        self._shown: list[str] = []

    def text(self) -> str:
        if self._groups:
            raise Refusal("this RTF is cut short, perhaps inside a word. Export it again.")
        self._change_look(frozenset(), "")
        text = _CONTROL.sub("", "".join(self._shown)).strip()
        return re.sub(r"\n{3,}", "\n\n", text) + "\n"

    def _read_token(self) -> None:
        start, pieces = self._at, self._pieces
        pieces.raw = pieces.decoded = pieces.gap = ""
        super()._read_token()
        text = pieces.decoded + self._decoded(pieces.raw)
        font = self._fonts.get(self._looks[-1].font, "")
        if self._source.startswith("\\u", start):
            text = drawn(text, font) if len(text) == 1 and is_private(text) else text
        elif text and is_symbol_font(font):
            if self._source.startswith("\\'", start):
                text = bytes.fromhex(self._source[start + 2 : start + 4]).decode("latin-1")
            text = "".join(drawn(character, font) for character in pieces.raw or text)
        self._show(text)
        self._show(pieces.gap.replace(PERHAPS_APART, ""))
        if len(self._groups) > NESTING:
            raise Refusal(f"this RTF has groups nested over {NESTING:,} deep, which is the limit.")
        if len(self._groups) > len(self._looks):
            self._looks.append(replace(self._looks[-1]))
        del self._looks[len(self._groups) :]

    def _decoded(self, raw: str) -> str:
        """RTF should have no such bytes, but some systems write their own encoding into it."""
        content = raw.encode("latin-1")
        try:
            return content.decode(self._encoding or "utf-8")
        except UnicodeDecodeError:
            return content.decode(f"cp{self._code_page}", "replace")

    def _read_word(self, word: str, number: int | None, start: int) -> None:
        look = self._looks[-1]
        if word in _LOOKS:
            look.words = look.words - {word} if number == 0 else look.words | {word}
        elif word in ("nosupersub", "sub"):
            look.words -= _RAISED
        elif word == "plain":
            look.words, look.font = look.words & {"annotation"}, None
        elif word == "f":
            look.font = number
            if named := _FONT.match(self._source, start):
                self._fonts.setdefault(number, named[2].strip())
        elif word == "pict":
            self._notices[_PICTURES] += 1
        elif word == "fldinst":
            self._show_symbol_field()
        super()._read_word(word, number, start)

    def _show_symbol_field(self) -> None:
        """Word writes a symbol as a field whose result is empty."""
        ahead = self._source[self._at : self._at + 500].partition("\\fldinst")[0]
        field = _SYMBOL_FIELD.search(ahead)
        if field and not _CONTROL_WORD.sub("", field[3]):
            character, font = chr(int(field[1])), field[2]
            self._show(drawn(character, font) if is_symbol_font(font) else UNKNOWN)

    def _show(self, text: str) -> None:
        if not text:
            return
        words = self._looks[-1].words
        self._change_look(words, text)
        if not words & _UNSHOWN:
            self._shown.append(text)
        elif words & _STRUCK:
            # Its first word may be the end of a word that stays, and a space still parts two.
            self._shown.append(re.sub(r"\S+", STRUCK, text))

    def _change_look(self, words: frozenset[str], text: str) -> None:
        if words & _UNSHOWN:
            self._notices[_HIDDEN] += not self._last & _UNSHOWN
            self._last |= words & _UNSHOWN
            return
        began, ended = words - self._last, self._last - words
        follows_digit = bool(self._shown) and self._shown[-1][-1].isdigit()
        if ended & _RAISED and follows_digit and text[:1].isdigit():
            self._shown.append(" ")
        if began & _RAISED and follows_digit and not text[:1].isalpha():
            self._shown.append("^")
        self._last = words
