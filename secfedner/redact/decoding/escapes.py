"""Escapes that an export has left in a text: JSON's, HL7's, Excel's, a URL's and a mail's.

Some look like ordinary text: "HOSP\\norberg", "95%20", "stage=F3". The first reading takes the
likelier meaning of those, and the second takes the other.
"""

import json
import re
from collections.abc import Iterator

from secfedner.data.view import Edit
from secfedner.redact.decoding.layer import Layer

_HEX = "[0-9A-Fa-f]"
_ESCAPE = re.compile(
    r"(?P<hl7>\\(?:\.br|\.sp ?\d?|[EFSTRHN])\\)"
    rf"|\\X(?P<hl7_bytes>(?:{_HEX}{{2}})++)\\"
    rf"|(?P<json>(?<!\\)\\{{1,4}}u{_HEX}{{4}}(?:\\{{1,4}}u[dD][c-fC-F]{_HEX}{{2}})?)"
    rf"|(?P<bytes>(?:\\[x']{_HEX}{{2}})++)"
    r"|(?P<rtf>\\(?:par|line|tab)(?![A-Za-z\d]) ?)"
    r"|(?P<space>\\{1,4}[nrt])"
    r"|(?P<quoted>\\[\\\"/])"
    rf"|_x(?P<excel>{_HEX}{{4}})_"
    rf"|(?P<percent>(?:%{_HEX}{{2}})++)"
    r"|(?P<mail>(?:=[0-9A-F]{2}(?:=\r?\n)?)++|=\r?\n)"
)
# Apart, since a search for one literal character is many times quicker.
_PERCENT_SIGN = re.compile(f"%{_HEX}{_HEX}")
_EQUALS_SIGN = re.compile(r"=[0-9A-F\r\n]")
_HL7 = {"E": "\\", "F": "|", "S": "^", "T": "&", "R": "~", "H": "", "N": ""}
_HL7_SPELLINGS = {text: f"\\{letter}\\" for letter, text in _HL7.items()} | {"\n": "\\.br\\"}
_WHITE_SPACE = {"n": "\n", "r": "\r", "t": "\t"}
_PATH = re.compile(r"(?:(?<!\w)[A-Za-z]:|(?<!\S)\\)(?:\\{1,2}(?![nrt][^a-z])[\w$~-][\w$~.-]*+)++")
# No ordinary text has these.
_SURE_BACKSLASH = re.compile(
    rf"""\\(?:[nrt](?![a-z])|["/]|u{_HEX}{{4}})|[.,;!?>]\\{{1,2}}[nrt]|\{{\\\\rtf"""
)
_SURE_HL7 = re.compile(rf"\\(?:\.br|\.sp ?\d?|X(?:{_HEX}{{2}})++|[EFSTR])\\")
_SURE_PERCENT = re.compile(
    rf"(?i)%[c-e]{_HEX}%[89ab]{_HEX}|[a-z]%(?:2[0cf]|40|3[ace]|0[ad])|%2f\d\d?%2f|%20\d++%20"
)
_SURE_MAIL = re.compile(
    r"=[C-E][0-9A-F](?:=\r?\n)?=[89AB][0-9A-F]|=3D|=(?:20|0D|0A)[\r\n=]|[a-z]=[C-F][0-9A-F]"
    r"|=[C-F][0-9A-F][a-z]|\S ?(?<!=)=\r?\n"
)
# In a note, "=80" is a pulse.
_MAIL_BYTES = re.compile(r"=(?:[A-F].|3D|20(?!\d)|0[9AD]|2E)|=\r?\n")
_BYTE = re.compile(rf"(?:\\[x']|[%=])?({_HEX}{{2}})")


def may_have_escapes(text: str) -> bool:
    if "\\" in text or "_x" in text:
        return True
    return bool(_PERCENT_SIGN.search(text) or _EQUALS_SIGN.search(text))


def decoded_escapes(text: str, *, is_second: bool) -> Layer | None:
    if not may_have_escapes(text):
        return None
    layer = _EscapeLayer(text, is_second)
    return layer if layer.is_ambiguous or layer.text != text else None


class _EscapeLayer(Layer):
    """The text with its escapes decoded."""

    def __init__(self, source: str, is_second: bool) -> None:
        super().__init__(source)
        self._is_second = is_second
        self._is_json = bool(_SURE_BACKSLASH.search(source))
        self._is_hl7 = bool(_SURE_HL7.search(source))
        self._is_url = bool(_SURE_PERCENT.search(source))
        self._is_mail = bool(_SURE_MAIL.search(source))
        self._holds_rtf = "{\\\\rtf" in source
        self._in_paths = {at for path in _PATH.finditer(source) for at in range(*path.span())}
        self.substitute(self._edits())

    def escaped(self, new: str, at: int) -> str:
        if self._is_hl7:
            return "".join(_HL7_SPELLINGS.get(character, character) for character in new)
        return json.dumps(new, ensure_ascii=False)[1:-1] if self._is_json else new

    def _edits(self) -> Iterator[Edit]:
        match = _ESCAPE.search(self.source)
        while match:
            start = match.start()
            if self._holds_rtf and self.source.startswith("\\\\", start):
                edits = [(start, start + 2, "\\")]
            else:
                edits = list(self._decoded(match))
            yield from edits
            is_backslash = match[0][0] == "\\"
            after = (edits[-1][1] if edits else start + 1) if is_backslash else match.end()
            match = _ESCAPE.search(self.source, after)

    def _decoded(self, found: re.Match[str]) -> Iterator[Edit]:
        escape, (start, end) = found[0], found.span()
        match found.lastgroup:
            case "hl7" if self._is_hl7:
                # "L\R\" may be left and right.
                if escape[1] in ".E" or self._takes(True):
                    yield start, end, _HL7.get(escape[1], "\n")
            case "hl7_bytes":
                yield start, end, _text_of(bytes.fromhex(found["hl7_bytes"]))
            case "json":
                units = bytes.fromhex(escape.replace("\\", "").replace("u", ""))
                yield start, end, units.decode("utf-16-be", "replace")
            case "bytes":
                yield from _characters(found)
            case "rtf" if start not in self._in_paths:
                yield start, end, "\t" if escape.startswith("\\tab") else "\n"
            case "space" if self._is_white_space(start, end):
                yield start, end, _WHITE_SPACE[escape[-1]]
            case "quoted" if self._is_json:
                yield start, end, escape[1]
            case "excel":
                yield start, end, bytes.fromhex(found["excel"]).decode("utf-16-be", "replace")
            case "percent" if self._is_url and self._takes(True):
                yield from _characters(found)
            case "mail" if self._is_mail and _MAIL_BYTES.match(self.source, start):
                if self._takes(True):
                    yield from _characters(found)

    def _is_white_space(self, start: int, end: int) -> bool:
        if start in self._in_paths:
            return self._takes(False)
        before, after = self.source[start - 1 : start], self.source[end : end + 1]
        follows_escape = self.source[max(start - 2, 0) : start] in ("\\n", "\\r", "\\t")
        if before.isalnum() and after.islower() and not follows_escape:
            return self._takes(self._is_json)
        return True

    def _takes(self, is_likely: bool) -> bool:
        """Whether this reading takes what may be ordinary text for an escape."""
        self.is_ambiguous = True
        return is_likely != self._is_second


def _text_of(content: bytes) -> str:
    """An escape declares no encoding. What is not UTF-8 is taken for Western text."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _characters(run: re.Match[str]) -> Iterator[Edit]:
    """Each character of a run of escaped bytes. A mail's soft line break reads as nothing."""
    escapes = list(_BYTE.finditer(run.string, *run.span()))
    content = bytes.fromhex("".join(escape[1] for escape in escapes))
    done, index = run.start(), 0
    for character in content.decode("utf-8", "surrogateescape"):
        own = character.encode("utf-8", "surrogateescape")
        index += len(own)
        yield done, escapes[index - 1].end(), _text_of(own)
        done = escapes[index - 1].end()
    if done < run.end():
        yield done, run.end(), ""
