"""HL7 v2: a message, several, or a batch. One message is held at a time.

New messages are made of what hl7.toml allows, with the usual separators and in UTF-8.
"""

import base64
import codecs
import re
import tomllib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import accumulate, groupby, pairwise
from typing import Any, BinaryIO, NamedTuple

import hl7
from w3lib.encoding import resolve_encoding

from secfedner.data.rewriting import edited
from secfedner.data.text import BOM, Note, decode_text, detect_encoding
from secfedner.data.view import Edit
from secfedner.errors import InputError
from secfedner.redact.containers.attachments import Attachment, walk_attachment
from secfedner.redact.containers.hl7_attachments import Piece, files_in
from secfedner.redact.containers.kinds import walk_for_attachment
from secfedner.redact.containers.patients import (
    AMOUNT,
    Introductions,
    Secrets,
    alias_of,
    has_an_old_age,
    is_a_bare_result,
    is_a_day,
    is_a_plain_unit,
    known_birth,
    known_contact,
    known_ids,
    new_id,
    released_date,
    subject_for,
)
from secfedner.redact.containers.walk import Options, Remarks, UsageError
from secfedner.redact.lexicon import Words, fold
from secfedner.redact.profile import AUTHOR_LABEL, Profile
from secfedner.redact.register import Known
from secfedner.redact.spans import Record

MESSAGE_CHARACTERS = 50_000_000
MESSAGE_SEPARATORS = 1_000_000
_NULL = '""'
_HEADER = re.compile(r"(?:MSH|FHS|BHS)([^\w\s])((?:(?!\1)[^\w\s]){3,5})(?:\1|\Z)")
_ENVELOPE = re.compile(r"(?:FHS|BHS|BTS|FTS)(?:[^\w\s]|\Z)")
# MLLP's framing, and what joining files leaves: a byte-order mark, or a header after no line end.
_JOINT = re.compile(rf"[\x1c\x1a]|(?:\v|{BOM}|\xef\xbb\xbf){{0,3}}(?=(?:MSH|FHS|BHS)\|\^~\\&)")
_LINE_END = re.compile(r"\r{0,2}\n|\r")
_ESCAPES = (
    r"(?P<sign>[FSTRE])|X(?P<bytes>(?:[0-9A-Fa-f]{2})++)|(?P<line>\.(?:br|sp|ce) ?\+?\d*)"
    r"|(?P<space>\.(?:in|ti|sk) ?[+-]?\d*)|(?P<charset>[CM][0-9A-F]{4,6})|[HN]|\.fi|\.nf|Z\w*"
)
_ESCAPED = str.maketrans(
    {chr(code): f"\\X{code:02X}\\" for code in range(32) if chr(code) != "\t"}
    | {"|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\", "\\": "\\E\\", "\n": "\\.br\\"}
)
_DATE = re.compile(
    r"(\d{4})(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:\.\d{1,4})?)?)?)?)?)?([+-]\d{4})?",
    re.A,
)
_NUMBER = re.compile(r"[+-]?(?:\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})", re.A)
_RANGE = re.compile(rf"(?:[<>]=? ?)?{AMOUNT}(?: ?- ?{AMOUNT})?", re.A)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_FLAG = re.compile(r"[A-Z][A-Z\d]{0,2}|[<>+*-]{1,3}|\d{1,2}", re.A)
_PUBLIC_CODE = re.compile(r"[A-Z]{0,3}\d[A-Z\d.-]{0,17}|[A-Z]{1,3}", re.A)
# Such as 02585 and K63.3. By itself, a model takes it for a postcode or an id.
_SHORT_CODE = re.compile(r"[A-Z]{0,3}\d{1,6}(?:[.-]\d\d?)?[A-Z]?", re.A)
_MEASURES = ("number", "unit", "comparator", "separator", "quantity")
# So many lines of one length were cut there, and not wrapped between words.
_LEAST_CUT_LINES = 3
_LONG_DIGITS = 7
_ENCODED_LINE = 60  # the least that the net for Base64 finds
# Up to so many patients in a message are a mother and her newborns. More are a query's answer.
_FAMILY = 8
_ID_CHARACTERS = 20  # the most that MSH-10 may have

_OTHER_SEGMENTS = "HL7 segments that were dropped, such as Z-segments, next of kin and insurance"
_OTHER_FIELDS = "HL7 fields that were dropped, such as names, addresses and places"
_DROPPED_VALUES = "HL7 codes and results that were dropped, since they may identify or are invalid"
_MASKED_DATES = "HL7 dates that were masked"
_UNREADABLE = "HL7 attachments that were dropped, since they cannot be read"
_NO_PATIENT = "HL7 messages that name no patient"


@cache
def _allowed() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "hl7.toml").read_text("utf-8"))


def walk_hl7(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    remarks.has_pseudonyms = True
    introductions = Introductions(options.register, note.name)
    encoding = options.encoding or _marked_encoding(note)
    # Latin-1 keeps the bytes as they are, until each message has said what they mean.
    _, pieces = note.open(encoding or "latin-1")
    number, counts = 0, Counter[str]()
    for lines in _messages(_lines(pieces, note.name), note.name):
        if _ENVELOPE.match(lines[0]):
            new = [_envelope(lines[0][:3], counts)]
        else:
            number += 1
            counts["BTS"] += 1
            place = f"{note.name}, message {number}"
            segments = _segments(lines, encoding, place)
            new = yield from _release(segments, place, options, remarks, introductions, bool(out))
        if out:
            out.write("".join(f"{segment}\r" for segment in new).encode(errors="replace"))
    if not number and not counts:
        raise InputError(f"{note.name}: there is no HL7 message in this file.")


def _envelope(name: str, counts: Counter[str]) -> str:
    """A header says nothing, since a true date would give shifts away. A trailer counts anew."""
    if name in ("BTS", "FTS"):
        return f"{name}|{counts[name]}"
    counts["BTS"] = 0
    counts["FTS"] = counts["FTS"] + 1 if name == "BHS" else 0
    return f"{name}|^~\\&|"


# Reading.


class _Value(NamedTuple):
    """One repetition of a field, unescaped."""

    components: list[list[str]]  # each with its subcomponents
    text: str  # all of it, since senders leave ^ and & unescaped in free text

    def part(self, number: int) -> str:
        own = self.components[number - 1] if number <= len(self.components) else []
        text = "&".join(own).strip("& ")
        return "" if text == _NULL else text

    def inner(self, number: int) -> "_Value":
        """A component, with its subcomponents for components."""
        own = self.components[number - 1] if number <= len(self.components) else [""]
        return _Value([[each] for each in own], "&".join(own))

    @property
    def is_empty(self) -> bool:
        return self.text.strip("^& ") in ("", _NULL)


class _Segment(NamedTuple):
    """A segment, with those of its fields that are filled, by their numbers."""

    name: str
    fields: dict[int, list[_Value]]

    def first(self, number: int) -> _Value:
        return self.fields.get(number, [_Value([], "")])[0]


def _marked_encoding(note: Note) -> str | None:
    with note.binary() as file:
        start = file.read(len(codecs.BOM_UTF32))
    encoding = detect_encoding(start)
    return encoding if start.startswith(BOM.encode(encoding)) else None


def _too_large(place: str) -> InputError:
    return InputError(
        f"{place}: an HL7 message is held whole, and may have {MESSAGE_CHARACTERS:,} characters "
        f"and {MESSAGE_SEPARATORS:,} separators. Split this one."
    )


def _lines(pieces: Iterable[str], place: str) -> Iterator[str]:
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


def _messages(lines: Iterable[str], place: str) -> Iterator[list[str]]:
    """The lines of each message. A batch's header or trailer comes by itself."""
    message, size = list[str](), 0
    for line in lines:
        start = line.lstrip(f"{BOM} \t\v")
        is_header = bool(_HEADER.match(start))
        # A line of a note may begin with "BTS" too.
        is_trailer = _ENVELOPE.match(start) and (not message or start[3:4] in message[0][3])
        if is_header or is_trailer:
            if message:
                yield message
            message, size, line = [], 0, start
            if _ENVELOPE.match(line):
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


def _segments(lines: list[str], encoding: str | None, place: str) -> list[_Segment]:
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
        if _shaped(segments[0].first(number), shape) is None:
            raise InputError(f"{place}: MSH-{number} is no HL7 {shape}. Export the message again.")
    return segments


def _rejoined(lines: list[str], bar: str) -> str:
    """A line that begins no segment goes on from the last: senders leave line ends in notes."""
    start = re.compile(rf"[ \t]*([A-Z][A-Z\d]{{2}}){re.escape(bar)}")
    parts, breaks = [lines[0]], 1
    for line in lines[1:]:
        # A segment with no fields may have no separator either.
        line = line + bar if line in _allowed()["segments"] else line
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
    encoding = str(_allowed()["charsets"].get(name) or resolve_encoding(name) or "")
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

    def segment(self, given: hl7.Segment) -> _Segment:
        name, fields = str(given[0]), {}
        for number, field in enumerate(given):
            if number > (2 if name == "MSH" else 0) and field != [""]:
                values = [self._value(each) for each in field]
                if not all(value.is_empty for value in values):
                    fields[number] = values
        return _Segment(name, fields)

    def _value(self, repetition: Any) -> _Value:
        """The library nests a value only as deep as its separators go."""
        given = [[repetition]] if isinstance(repetition, str) else repetition
        components = [
            [self._plain(each) for each in ([own] if isinstance(own, str) else own)]
            for own in given
        ]
        text = self._signs["S"].join(map(self._signs["T"].join, components))
        return _Value(components, text)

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


# People.


@cache
def _known_kinds() -> dict[str, str]:
    return {at: kind for kind, places in _allowed()["known"].items() for at in places.split()}


class _People:
    """Whom one patient's segments name."""

    def __init__(self, segments: list[_Segment], place: str, profile: Profile) -> None:
        self._place = place
        self._pid = next((each for each in segments if each.name == "PID"), _Segment("PID", {}))
        self.values: list[Known] = []  # of the patient and the relatives
        self.own_ids: list[Known] = []
        self.staff: dict[str, list[Known]] = {}
        for segment in segments:
            for number, values in segment.fields.items():
                at = f"{segment.name}-{number}"
                kind = _known_kinds().get(segment.first(2).part(1) if at == "OBX-5" else at)
                for value in values if kind else ():
                    self._add(value, kind or "", profile)
        self._id = _record_number(self._pid.fields.get(n, []) for n in (3, 2, 4, 18))
        self._name = _name(self._pid.first(5), 1)
        self.is_named = bool(self._id or self._name)
        unnumbered = f"{self._name}, {self._pid.first(7).part(1)}" if self._name else place
        self._key = f"Patient/{self._id.part(1)}" if self._id else f"Patient?{unnumbered}"

    def _add(self, value: _Value, kind: str, profile: Profile) -> None:
        if kind.startswith("staff"):
            key, values = _member_of_staff(value, has_id=kind == "staff")
            if values:
                self.staff.setdefault(key, []).extend(values)
        elif kind == "own_id":
            ids = [value.inner(1).part(1), value.inner(2).part(1)]
            self.own_ids += [each for each in known_ids(ids) if re.search(r"\d", each[0])]
        else:
            self.values += [each for each in _known_in(value, kind, profile) if each[0]]

    def enrol(self, options: Options, sender: str) -> None:
        """The sending facility gave out a number that names no authority."""
        register = options.register
        register.add(self._key, self.values, is_staff=False)
        for key, values in self.staff.items():
            register.add(key, values, is_staff=True)
        for mother in self._pid.fields.get(21, []):
            if mother.part(1).strip("0"):
                register.relate(self._key, f"Patient/{mother.part(1)}")
                register.relate(f"Patient/{mother.part(1)}", self._key)
        if not self._id:
            return
        register.relate(alias_of("Patient", "", self._id.part(1)), self._key)
        family, born = self._pid.first(5).inner(1).part(1), self._pid.first(7).part(1)[:8]
        holder = self._id.part(4) or sender, fold(family), born
        first = register.holders.setdefault(self._key, holder)
        if all(a and b and a != b for a, b in zip(first, holder, strict=True)):
            raise UsageError(
                f"{self._place}: this patient has the id of another from another authority, and "
                "the two would become one. Redact each hospital's files apart, with its own key."
            )

    def patient(self, options: Options) -> str:
        """The key of the job's FHIR Patient with this record number and name, if there is one."""
        if self._id and not options.register.is_open:
            alias = alias_of("Patient", "", self._id.part(1))
            key = options.register.resolve(alias)
            names = _words([(self._name, AUTHOR_LABEL)])
            if key != alias and names & _words(options.register.own_values(key)):
                return key
        return self._key

    def keys(self, options: Options) -> list[str]:
        return [self.patient(options), self._key, *self.staff]


def _words(values: Iterable[Known]) -> set[str]:
    return {word for value, _ in values for word in Words.of(value).folded if len(word) > 1}


def _record_number(fields: Iterable[list[_Value]]) -> _Value | None:
    """Senders list a patient's numbers in any order, so the one of type MR comes first."""
    ids = [value for field in fields for value in field if value.part(1).strip("0")]
    return min(ids, key=lambda each: each.part(5) not in ("MR", "MRN"), default=None)


def _name(value: _Value, family: int) -> str:
    """The family name stands at that component, and the given names after it."""
    parts = [value.part(family + 1), value.part(family + 2), *value.part(family).split("&")]
    return " ".join(dict.fromkeys(filter(None, map(str.strip, parts))))


def _member_of_staff(value: _Value, *, has_id: bool) -> tuple[str, list[Known]]:
    """Their key, and their known values."""
    if has_id and value.components and len(value.components[0]) > 1:
        value = value.inner(1)  # as in OBR-32, whose other components are times and places
    own_id, name = (value.part(1), _name(value, 2)) if has_id else ("", _name(value, 1))
    if not name and not re.search(r"\d", own_id):
        own_id, name = "", own_id  # a whole name, where the id belongs
    values = known_ids([own_id])
    if name:
        values.append((name, AUTHOR_LABEL))
    return f"Practitioner/{own_id}" if own_id else f"Practitioner?display={name}", values


def _known_in(value: _Value, kind: str, profile: Profile) -> list[Known]:
    match kind:
        case "name":
            return [(_name(value, 1), AUTHOR_LABEL), (value.part(15), AUTHOR_LABEL)]
        case "address":
            lines = [value.part(number).replace("&", " ") for number in (1, 2, 3)]
            postcode = value.part(5), profile.nets.label("postcode") or "POSTCODE"
            return [(", ".join(filter(None, lines)), "ADDRESS"), postcode]
        case "contact":
            local = value.part(7)
            ways = [value.part(1), value.part(4), local, value.part(6) + local, value.part(12)]
            return [known_contact(way, profile) for way, _ in known_ids(ways)]
        case "birth":
            day = _as_iso(value.part(1)[:8]) or ""
            return [known_birth(day, profile)] if day.count("-") == 2 else []
    return known_ids([value.part(1)])


def _as_iso(value: str) -> str | None:
    found = _DATE.fullmatch(value)
    if not found:
        return None
    *parts, zone = found.groups()
    day, time = "-".join(filter(None, parts[:3])), ":".join(filter(None, parts[3:]))
    return f"{day}T{time}{zone or ''}" if time else day


# Writing.


def _release(
    segments: list[_Segment],
    place: str,
    options: Options,
    remarks: Remarks,
    introductions: Introductions,
    is_written: bool,
) -> Generator[Record, None, list[str]]:
    starts = [at for at, segment in enumerate(segments) if segment.name == "PID"]
    # What several patients share is nobody's, or its date would tell how their shifts differ.
    starts = [0, *starts] if len(starts) > 1 else [0]
    parts = [segments[start:end] for start, end in pairwise([*starts, len(segments)])]
    named = [_People(own, place, options.profile) for own in parts]
    everybody = [key for people in named for key in people.keys(options)]
    sent = _DATE.fullmatch(segments[0].first(7).part(1))
    zone, new = (sent[7] or "") if sent else "", []
    for start, own, people in zip(starts, parts, named, strict=True):
        if options.register.is_open:
            people.enrol(options, segments[0].first(4).part(1))
        remarks.notices.add(_NO_PATIENT, place, len(starts) == 1 and not people.is_named)
        copier = _Copier(own, people, options, zone, has_dates=start > 0 or len(starts) == 1)
        record = Record(copier.texts(), place, subject_for(copier.patient))
        is_shared = start == 0 or len(parts) <= _FAMILY
        introductions.add_people(record, everybody if is_shared else people.keys(options))
        introductions.add_mentions(record, people.own_ids)
        yield record

        def adopt(inner: Record, outer: Record = record, people: _People = people) -> None:
            inner.subject = outer.subject
            introductions.add_mentions(inner, people.own_ids)

        released = list[Attachment | None]()
        attachments = files_in(copier.pieces, copier.known_words)
        for number, (attachment, pieces) in enumerate(attachments, start=1):
            where = f"{place}, attachment {number}"
            if attachment:
                attachment = yield from walk_attachment(
                    attachment,
                    where,
                    options,
                    remarks,
                    walk_for=walk_for_attachment,
                    adopt=adopt,
                    is_written=is_written,
                )
            remarks.notices.add(_UNREADABLE, where, attachment is None)
            released += [attachment] + [None] * (pieces - 1)
        if is_written:
            new += copier.finish(record, released)
        for what, count in copier.removed.items():
            remarks.notices.add(what, place, count)
    if not all(map(str.isascii, new)):
        new[0] += "||||||UNICODE UTF-8"  # from MSH-12 to MSH-18
    return new


def _piece_in(value: _Value, observation: str) -> Piece:
    if len(value.components) == 1:
        return Piece(observation, "", "", value.text)
    subtype = value.part(3).lower().rpartition("/")[2] or value.part(2).lower()
    media_type = subtype and _allowed()["attachments"].get(subtype, f"{value.part(2)}/{subtype}")
    # Senders leave ^ and & unescaped in text.
    data = _joined(map("&".join, value.components[4:]))
    return Piece(observation, media_type, value.part(4).lower(), data)


def _shaped(value: _Value, shape: str) -> str | None:
    text = _joined(map(value.part, (1, 2, 3) if shape == "type" else (1,)))
    return text if re.fullmatch(_allowed()["shapes"][shape], text, re.A) else None


def _joined(parts: Iterable[str | None], separator: str = "^") -> str:
    return separator.join(part or "" for part in parts).rstrip(separator)


def _is_public(system: str) -> bool:
    return bool(re.fullmatch(_allowed()["public_systems"], system))


class _Lines:
    """The note that runs through a message's text fields, and the way back into them."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._observations: list[str] = []  # of a line that is a short result, and else empty
        self._starts: list[int] = []

    def add(self, line: str, observation: str) -> None:
        self._lines.append(line)
        self._observations.append(observation)

    def text(self, known_words: set[str]) -> str:
        """A word that was cut in two is read as one, if it is known or every line was cut."""
        is_cut, widest = list[bool](), max(map(len, self._lines), default=0)
        for width, run in groupby(map(len, self._lines)):
            count = len(list(run))
            is_cut += [count >= _LEAST_CUT_LINES and width == widest] * count
        parts = []
        for at, (line, after) in enumerate(zip(self._lines, self._lines[1:], strict=False)):
            # Backwards, since a search for a text's end would try every word.
            end, start = re.match(r"\w+", line[::-1]), re.match(r"\w+", after)
            if self._observations[at] != self._observations[at + 1]:
                joint = "\n\n"
            elif len(line) >= _ENCODED_LINE and _BASE64.fullmatch(line + after):
                joint = ""
            elif end and start:
                halves = fold(end[0][::-1]), fold(start[0])
                is_known = "".join(halves) in known_words
                is_one = is_known or (is_cut[at] and known_words.isdisjoint(halves))
                joint = "" if is_one else "\n"
            else:
                joint = "\n"
            parts.append(line + joint)
        self._starts = list(accumulate(map(len, parts), initial=0))
        return "".join(parts + self._lines[-1:])

    def redacted(self, edits: Sequence[Edit]) -> Iterator[str]:
        """What replaces a span over several lines stands in the first of them.

        Another result that the span runs into says so, or it would seem to have been empty.
        """
        waiting = list(reversed(edits))
        for at, (line, offset) in enumerate(zip(self._lines, self._starts, strict=False)):
            own = []
            while waiting and waiting[-1][0] < offset + len(line):
                start, end, new = waiting.pop()
                own.append((max(start - offset, 0), max(end - offset, 0), new))
                if end > offset + len(line):
                    is_another = len(set(self._observations[at : at + 2])) > 1
                    waiting.append((offset + len(line), end, "[REDACTED]" if is_another else ""))
                    break
            yield edited(line, own)


class _Copier:
    """Copies what is allowed of one patient's segments: to list the texts, and with their edits."""

    def __init__(
        self,
        segments: list[_Segment],
        people: _People,
        options: Options,
        zone: str,
        *,
        has_dates: bool,
    ) -> None:
        """`zone` is that of MSH-7, which holds for every time that gives none."""
        self._zone = zone
        self._segments, self._options, self._has_dates = segments, options, has_dates
        self.patient = people.patient(options)
        known = [each for key in people.keys(options) for each in options.register.values(key)]
        self._secrets = Secrets(known + people.own_ids)
        staff = [each for values in people.staff.values() for each in values]
        self.known_words = _words(people.values + staff + people.own_ids)
        self._names = _words(each for each in known if each[1] == AUTHOR_LABEL)
        self.pieces: list[Piece] = []
        self.removed = Counter[str]()
        self._lines = _Lines()
        self._edits: dict[str, list[Edit]] = {}  # of each text but the note
        # These are known only when the records have been redacted.
        self._is_final = False
        self._subject = ""
        self._new_lines: Iterator[str] = iter(())
        self._released: Iterator[Attachment | None] = iter(())

    def texts(self) -> list[str]:
        """The note comes first."""
        self._copy()
        return [self._lines.text(self.known_words), *self._edits]

    def finish(self, record: Record, released: list[Attachment | None]) -> list[str]:
        self._is_final, self._subject = True, record.subject or ""
        self._new_lines, self._released = self._lines.redacted(record.edits[0]), iter(released)
        self._edits = dict(zip(record.texts[1:], record.edits[1:], strict=True))
        return self._copy()

    def _copy(self) -> list[str]:
        self.removed.clear()
        kept = [each for each in self._segments if each.name in _allowed()["segments"]]
        self.removed[_OTHER_SEGMENTS] = len(self._segments) - len(kept)
        return [self._segment(each) for each in kept]

    def _segment(self, segment: _Segment) -> str:
        rules = {int(at): rule for at, rule in _allowed()["segments"][segment.name].items()}
        kinds = {number: rule.rstrip("!") for number, rule in rules.items()}
        self.removed[_OTHER_FIELDS] += len(segment.fields.keys() - rules.keys())
        new, is_incomplete = dict[int, str](), False
        for number, kind in kinds.items():
            if kind == "value":
                new[2], new[number] = self._result(segment)
            elif kind == "patient":
                new[number] = new_id(self.patient, self._options)
            elif kind == "note":
                new[number] = self._note(segment.fields.get(number, [_Value([], "")]))
            elif number in segment.fields:
                new[number] = self._field(segment.fields[number], kind, segment)
                is_incomplete |= kind in ("number", "unit") and not new[number]
        for number, kind in kinds.items():
            # "5 mg to 10 mg" is neither 5 mg nor 5.
            is_a_result = kind == "value" and new[2] in ("NM", "SN", "NR", "ST")
            if is_incomplete and (is_a_result or kind in ("number", "range")) and new.get(number):
                new[number] = ""
                self.removed[_DROPPED_VALUES] += 1
            if rules[number].endswith("!") and not new.get(number):
                new[number] = _allowed()["masks"].get(kind, _NULL)
        start, first = ("MSH|^~\\&", 3) if segment.name == "MSH" else (segment.name, 1)
        fields = (new.get(number) for number in range(first, max(kinds) + 1))
        return f"{start}|{_joined(fields, '|')}"

    def _field(self, values: list[_Value], kind: str, segment: _Segment) -> str:
        new = []
        for value in values[:1] if segment.name == "MSH" else values:
            if not value.is_empty:
                new.append(self._value(value, kind, segment))
        if kind != "nothing":
            is_a_date = kind in ("date", "birth", "period")
            self.removed[_MASKED_DATES if is_a_date else _DROPPED_VALUES] += new.count(None)
        return "" if kind in _MEASURES and None in new else "~".join(filter(None, new))

    def _result(self, obx: _Segment) -> tuple[str, str]:
        """OBX-2 and OBX-5. What is not of its stated type is read as text."""
        values, stated = obx.fields.get(5, []), obx.first(2).part(1).upper()
        if obx.first(5).part(4).lower() == "base64":
            stated = "ED"
        kinds = (kind for kind, types in _allowed()["values"].items() if stated in types)
        kind = next(kinds, "nothing")
        if not values and kind != "note":
            return ("ST" if stated and kind == "nothing" else stated), ""
        if not stated or not all(_is_of_kind(each, kind) for each in values):
            stated, kind = "ST", "note"
        units, name = [obx.first(6).part(1), obx.first(6).part(2)], obx.first(3).text
        is_dated = kind in ("date", "period", "time", "attachment")
        is_old = not is_dated and any(has_an_old_age(each.text, units, name) for each in values)
        if kind == "nothing" or is_old:
            self.removed[_DROPPED_VALUES] += 1
            return ("ST" if kind == "nothing" else stated), ""
        if kind == "note" and stated == "ST" and len(values) == 1:
            is_measured = 6 in obx.fields and _RANGE.fullmatch(values[0].text.strip())
            if is_measured or is_a_bare_result(values[0].text):
                return stated, self._field(values, "range", obx)
        if kind == "note":
            return stated, self._note(values or [_Value([], "")], name if stated == "ST" else "")
        return stated, self._field(values, kind, obx)

    def _note(self, values: list[_Value], observation: str = "") -> str:
        if self._is_final:
            return "~".join(next(self._new_lines).translate(_ESCAPED) for _ in values)
        for value in values:
            self._lines.add(value.text, observation)
        return ""

    def _value(self, value: _Value, kind: str, segment: _Segment) -> str | None:
        """Escaped, or None for one that is dropped."""
        first = value.part(1)
        if kind in _allowed()["shapes"]:
            return _shaped(value, kind)
        if kind in _allowed()["composites"]:
            return self._composite(value, kind, segment)
        match kind:
            case "text":
                return self._text(value.text)
            case "coded" | "finding":
                return self._coded(value, is_result=kind == "finding")
            case "unit":
                return self._unit(value)
            case "range":
                return self._range(value)
            case "number":
                has_unit = segment.name != "OBX" or 6 in segment.fields
                return self._number(value.text.strip(), has_unit=has_unit)
            case "flag":
                is_a_name = len(first) > 2 and fold(first) in self._names
                return first if _FLAG.fullmatch(first) and not is_a_name else None
            case "date" | "birth":
                return self._date(value.inner(1).part(1), is_birth=kind == "birth")
            case "id" if first:
                pseudonym = new_id(f"Identifier/{value.inner(1).part(1)}", self._options)
                return pseudonym[:_ID_CHARACTERS]
            case "former" if first:
                return new_id(f"Patient/{first}", self._options)
            case "staff":
                return new_id(_member_of_staff(value, has_id=True)[0], self._options)
            case "attachment":
                return self._attachment(value, segment)
        return None

    def _composite(self, value: _Value, name: str, segment: _Segment) -> str | None:
        kinds, new = _allowed()["composites"][name], list[str | None]()
        for number, kind in enumerate(kinds, start=1):
            inner = value.inner(number)
            new.append("" if inner.is_empty else self._value(inner, kind, segment))
        if any(own is None and kind in _MEASURES for own, kind in zip(new, kinds, strict=True)):
            return None
        return _joined(own and own.replace("^", "&") for own in new) or None

    def _text(self, text: str) -> str:
        edits = self._edits[text] if self._is_final else self._edits.setdefault(text, [])
        return edited(text, edits).translate(_ESCAPED)

    def _exact(self, text: str) -> str | None:
        """Text that would be false if a part were replaced stays whole, or goes."""
        if not text:
            return ""
        new = self._text(text)
        return new if new == text.translate(_ESCAPED) and text not in self._secrets else None

    def _coded(self, value: _Value, *, is_result: bool) -> str | None:
        new: list[str | None] = []
        for at in 1, 4:
            code, text, system = map(value.part, range(at, at + 3))
            if at == 1:
                text = text or value.part(9)
            is_public = _is_public(system) and system != "L" and _PUBLIC_CODE.fullmatch(code)
            new_text = self._exact(text) if code else self._text(text)
            is_short = not is_result and _SHORT_CODE.fullmatch(code)
            new_code = code if is_public or is_short else self._exact(code)
            if code in self._secrets or (code.isalpha() and fold(code) in self._names):
                new_code = None
            if system and not _is_public(system):
                # A local system's name may be the hospital's. HL7 has them begin with 99.
                system = "99" + self._options.key.pseudonym(system)[:10]
            new += [new_code, new_text, system if new_code else ""]
        return _joined(new) or None

    def _unit(self, value: _Value) -> str | None:
        """All its parts stay where they are, since "10^9/L" is often left unescaped."""
        new = [[self._unit_part(each.strip()) for each in own] for own in value.components]
        if len(new) > 2 and new[0] != [""] and _is_public(value.part(3)) and None in new[1]:
            new[1] = [""]  # the code says all that its text did
        if any(None in own for own in new):
            return None
        return _joined(_joined(own, "&") for own in new)

    def _unit_part(self, text: str) -> str | None:
        if _is_public(text):
            return text
        if not is_a_plain_unit(text):
            return self._exact(text)
        is_a_name = len(text) > 2 and fold(text) in self._names
        return None if is_a_name or text in self._secrets else text.translate(_ESCAPED)

    def _range(self, value: _Value) -> str | None:
        text = value.text.strip()
        if _RANGE.fullmatch(text) or is_a_bare_result(text):
            return None if self._is_secret(text, has_unit=False) else text
        return self._unit_part(value.part(1) if value.part(1).isalpha() else text)

    def _number(self, text: str, *, has_unit: bool) -> str | None:
        is_kept = _NUMBER.fullmatch(text) and not self._is_secret(text, has_unit=has_unit)
        return text if is_kept else None

    def _is_secret(self, number: str, *, has_unit: bool) -> bool:
        """A short result with a unit may equal a known number by chance."""
        if is_a_day(number):
            return True
        if sum(map(str.isdigit, number)) >= _LONG_DIGITS and number in self._secrets:
            return True
        return not has_unit and self._secrets.may_hold(number)

    def _date(self, text: str, *, is_birth: bool) -> str | None:
        given = _as_iso(text[:8] if is_birth else text)
        if not given or not self._has_dates:
            return None
        if "T" in given and not re.search(r"[+-]\d{4}$", given):
            given += self._zone
        # A birth date may also stand as a result, or as the day of a newborn's note.
        is_birth = is_birth or given[:10] in self._secrets
        new = released_date(given, self._subject, self._options, is_birth=is_birth)
        if new is None:
            return None
        day, _, time = new.partition("T")
        return day.replace("-", "") + time.replace(":", "").replace("Z", "+0000")

    def _attachment(self, value: _Value, obx: _Segment) -> str:
        if not self._is_final:
            self.pieces.append(_piece_in(value, obx.first(3).part(1)))
            return ""
        new = next(self._released)
        if new is None or not new.content:
            return ""
        kind, _, subtype = new.media_type.partition(";")[0].partition("/")
        data = base64.b64encode(new.content).decode()
        return _joined(["", "TEXT" if kind == "text" else "AP", subtype, "Base64", data])


def _is_of_kind(value: _Value, kind: str) -> bool:
    if value.is_empty:
        return True
    if kind == "number":
        return bool(_NUMBER.fullmatch(value.text.strip()))
    if kind == "structured":
        signs = value.part(1) + value.part(3)
        numbers = [_NUMBER.fullmatch(value.part(at) or "0") for at in (2, 4)]
        return all(numbers) and bool(re.fullmatch(r"[<>=+/.:-]*", signs))
    return True
