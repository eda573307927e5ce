"""From an HL7 file to its messages, and from each to its segments and their plain values."""

import codecs
import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import hl7
from w3lib.encoding import resolve_encoding

from secfedner.data.text import BOM, Note, decode_text, detect_encoding
from secfedner.errors import InputError

MESSAGE_CHARACTERS = 50_000_000
MESSAGE_SEPARATORS = 1_000_000
NULL = '""'
_HEADER = re.compile(r"(?:MSH|FHS|BHS)([^\w\s])((?:(?!\1)[^\w\s]){3,5})(?:\1|\Z)")
ENVELOPE = re.compile(r"(?:FHS|BHS|BTS|FTS)(?:[^\w\s]|\Z)")
# MLLP's framing, and what joining files leaves: a byte-order mark, or a header after no line end.
_JOINT = re.compile(rf"[\x1c\x1a]|(?:\v|{BOM}|\xef\xbb\xbf){{0,3}}(?=(?:MSH|FHS|BHS)\|\^~\\&)")
_LINE_END = re.compile(r"\r{0,2}\n|\r")
_ESCAPES = (
    r"(?P<sign>[FSTRE])|X(?P<bytes>(?:[0-9A-Fa-f]{2})++)|(?P<line>\.(?:br|sp|ce) ?\+?\d*)"
    r"|(?P<space>\.(?:in|ti|sk) ?[+-]?\d*)|(?P<charset>[CM][0-9A-F]{4,6})|[HN]|\.fi|\.nf|Z\w*"
)


@cache
def allow_list() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "hl7.toml").read_text("utf-8"))


class Value(NamedTuple):
    """One repetition of a field, unescaped."""

    components: list[list[str]]  # each with its subcomponents
    text: str  # all of it, since senders leave ^ and & unescaped in free text

    def part(self, number: int) -> str:
        own = self.components[number - 1] if number <= len(self.components) else []
        text = "&".join(own).strip("& ")
        return "" if text == NULL else text

    def inner(self, number: int) -> "Value":
        """A component, with its subcomponents for components."""
        own = self.components[number - 1] if number <= len(self.components) else [""]
        return Value([[each] for each in own], "&".join(own))

    @property
    def is_empty(self) -> bool:
        return self.text.strip("^& ") in ("", NULL)


class Segment(NamedTuple):
    """A segment, with those of its fields that are filled, by their numbers."""

    name: str
    fields: dict[int, list[Value]]

    def first(self, number: int) -> Value:
        return self.fields.get(number, [Value([], "")])[0]


def shaped(value: Value, shape: str) -> str | None:
    text = joined(map(value.part, (1, 2, 3) if shape == "type" else (1,)))
    return text if re.fullmatch(allow_list()["shapes"][shape], text, re.A) else None


def joined(parts: Iterable[str | None], separator: str = "^") -> str:
    return separator.join(part or "" for part in parts).rstrip(separator)


def marked_encoding(note: Note) -> str | None:
    with note.binary() as file:
        start = file.read(len(codecs.BOM_UTF32))
    encoding = detect_encoding(start)
    return encoding if start.startswith(BOM.encode(encoding)) else None


def _too_large(place: str) -> InputError:
    return InputError(
        f"{place}: an HL7 message is held whole, and may have {MESSAGE_CHARACTERS:,} characters "
        f"and {MESSAGE_SEPARATORS:,} separators. Split this one."
    )


def read_lines(pieces: Iterable[str], place: str) -> Iterator[str]:
    held = ""
    for piece in pieces:
        # A carriage return at the very end may be half of a line end.
        end = max(piece.rfind("\n"), piece.rfind("\r", 0, -1)) + 1
        if end:
            yield from _split(held + piece[:end])[:-1]
            held = ""
        held += piece[end:]
        if len(held) > MESSAGE_CHARACTERS:
            raise _too_large(place)
    yield from _split(held)


def _split(text: str) -> list[str]:
    return _LINE_END.split(_JOINT.sub("\r", text))


def read_messages(lines: Iterable[str], place: str) -> Iterator[list[str]]:
    """The lines of each message. A batch's header or trailer comes by itself."""
    message, size = list[str](), 0
    for line in lines:
        start = line.lstrip(f"{BOM} \t\v")
        is_header = bool(_HEADER.match(start))
        # A line of a note may begin with "BTS" too.
        is_trailer = ENVELOPE.match(start) and (not message or start[3:4] in message[0][3])
        if is_header or is_trailer:
            if message:
                yield message
            message, size, line = [], 0, start
            if ENVELOPE.match(line):
                yield [line]
                continue
        elif not message:
            if start:
                raise InputError(
                    f"{place}: something stands outside the HL7 messages, each of which begins "
                    "with MSH and its separators. Take it out, or export the messages again."
                )
            continue
        message.append(line)
        size += len(line) + 1
        if size > MESSAGE_CHARACTERS or len(message) > MESSAGE_SEPARATORS:
            raise _too_large(place)
    if message:
        yield message


def read_segments(lines: list[str], encoding: str | None, place: str) -> list[Segment]:
    """`encoding` is that of the whole file, if it is known. Otherwise the lines are still bytes."""
    bar = lines[0][3]
    signs = lines[0].split(bar)[1]
    text = _rejoined(lines, bar)
    own = bar + signs.ljust(4, "&")
    if len(set(own)) < len(own) or not own.isascii() or lines[0].count(bar) < 2:
        raise InputError(f"{place}: MSH-2 is no valid set of separators. Export the message again.")
    if sum(map(text.count, bar + signs[:2] + signs[3:4])) > MESSAGE_SEPARATORS:
        raise _too_large(place)
    if not encoding:
        encoding = _charset(hl7.parse(lines[0])[0], text, place)
        text = decode_text(text.encode("latin-1"), place, encoding)
    message = hl7.parse(text)
    escapes = _Escapes(message, encoding, place)
    segments = [escapes.segment(each) for each in message]
    for number, shape in (9, "type"), (12, "version"):
        if shaped(segments[0].first(number), shape) is None:
            raise InputError(f"{place}: MSH-{number} is no HL7 {shape}. Export the message again.")
    return segments


def _rejoined(lines: list[str], bar: str) -> str:
    """A line that begins no segment goes on from the last: senders leave line ends in notes."""
    start = re.compile(rf"[ \t]*([A-Z][A-Z\d]{{2}}){re.escape(bar)}")
    parts, breaks = [lines[0]], 1
    for line in lines[1:]:
        # A segment with no fields may have no separator either.
        line = line + bar if line in allow_list()["segments"] else line
        found = start.match(line)
        if not line.strip(" \t"):
            breaks += 1
            continue
        if not found:
            parts += ["\n" * breaks, line]
        elif found[1] == "ADD":
            parts.append(line[found.end() :])
        else:
            parts += ["\r", line[found.start(1) :]]
        breaks = 1
    return "".join(parts)


def _charset(header: hl7.Segment, text: str, place: str) -> str:
    name = str(header[18][0]).strip().upper() if len(header) > 18 else ""
    encoding = str(allow_list()["charsets"].get(name) or resolve_encoding(name) or "")
    # ISO 2022 spells any letter in ASCII, after an escape character.
    if re.search(r"\x1b[$(]", text) or not (encoding or text.isascii()):
        raise InputError(f"{place}: the charset in MSH-18 is not known. Name it with --encoding.")
    # A message whose header could be read without a byte-order mark is in neither of these.
    return "utf-8" if not encoding or encoding.startswith(("utf-16", "utf-32")) else encoding


class _Escapes:
    """Unescapes one message. The library's own way would log the text, and ignore the charset."""

    def __init__(self, message: hl7.Message, encoding: str, place: str) -> None:
        self._encoding, self._place = encoding, place
        signs: str = message.separators[1:] + message.esc
        self._signs = dict(zip("FRSTE", signs, strict=True))
        sign = re.escape(message.esc)
        # One character's bytes may each have an escape of their own.
        self._between_bytes = re.compile(rf"(?<={sign}X[89A-Fa-f][0-9A-Fa-f]){sign}{sign}X")
        self._escape = re.compile(f"{sign}(?:{_ESCAPES}){sign}")
        self._sign = message.esc

    def segment(self, given: hl7.Segment) -> Segment:
        name, fields = str(given[0]), {}
        for number, field in enumerate(given):
            if number > (2 if name == "MSH" else 0) and field != [""]:
                values = [self._value(each) for each in field]
                if not all(value.is_empty for value in values):
                    fields[number] = values
        return Segment(name, fields)

    def _value(self, repetition: Any) -> Value:
        """The library nests a value only as deep as its separators go."""
        given = [[repetition]] if isinstance(repetition, str) else repetition
        components = [
            [self._plain(each) for each in ([own] if isinstance(own, str) else own)]
            for own in given
        ]
        text = self._signs["S"].join(map(self._signs["T"].join, components))
        return Value(components, text)

    def _plain(self, text: str) -> str:
        if self._sign not in text:
            return text
        plain = self._escape.sub(self._meaning, self._between_bytes.sub("", text))
        return _LINE_END.sub("\n", plain)

    def _meaning(self, escape: re.Match[str]) -> str:
        match escape.lastgroup:
            case "sign":
                return self._signs[escape["sign"]]
            case "bytes":
                return decode_text(bytes.fromhex(escape["bytes"]), self._place, self._encoding)
            case "line":
                return "\n"
            case "space":
                return " "
            case "charset":
                raise InputError(
                    f"{self._place}: an escape changes the charset inside a field. "
                    "Export the message in UTF-8."
                )
        return ""
