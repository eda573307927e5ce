"""A new HL7 message from what hl7.toml allows of an old one, with its texts redacted."""

import base64
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate, groupby, pairwise

from secfedner.data.rewriting import edited
from secfedner.data.view import Edit
from secfedner.redact.containers.attachments import Attachment, walk_attachment
from secfedner.redact.containers.hl7_attachments import Piece, files_in
from secfedner.redact.containers.hl7_people import (
    TIMESTAMP,
    People,
    as_iso,
    known_words_of,
    member_of_staff,
)
from secfedner.redact.containers.hl7_reading import (
    NULL,
    Segment,
    Value,
    allow_list,
    joined,
    shaped,
)
from secfedner.redact.containers.kinds import walk_for_attachment
from secfedner.redact.containers.patients import (
    AMOUNT,
    Introductions,
    Secrets,
    has_an_old_age,
    is_a_bare_result,
    is_a_day,
    is_a_plain_unit,
    new_id,
    released_date,
    subject_for,
)
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.lexicon import fold
from secfedner.redact.profile import AUTHOR_LABEL
from secfedner.redact.spans import Record

_ESCAPED = str.maketrans(
    {chr(code): f"\\X{code:02X}\\" for code in range(32) if chr(code) != "\t"}
    | {"|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\", "\\": "\\E\\", "\n": "\\.br\\"}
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


def release_message(
    segments: list[Segment],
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
    named = [People(own, place, options.profile) for own in parts]
    everybody = [key for people in named for key in people.keys(options)]
    sent = TIMESTAMP.fullmatch(segments[0].first(7).part(1))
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

        def adopt(inner: Record, outer: Record = record, people: People = people) -> None:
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


def _piece_in(value: Value, observation: str) -> Piece:
    if len(value.components) == 1:
        return Piece(observation, "", "", value.text)
    subtype = value.part(3).lower().rpartition("/")[2] or value.part(2).lower()
    media_type = subtype and allow_list()["attachments"].get(subtype, f"{value.part(2)}/{subtype}")
    # Senders leave ^ and & unescaped in text.
    data = joined(map("&".join, value.components[4:]))
    return Piece(observation, media_type, value.part(4).lower(), data)


def _is_public(system: str) -> bool:
    return bool(re.fullmatch(allow_list()["public_systems"], system))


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
        segments: list[Segment],
        people: People,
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
        self.known_words = known_words_of(people.values + staff + people.own_ids)
        self._names = known_words_of(each for each in known if each[1] == AUTHOR_LABEL)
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
        kept = [each for each in self._segments if each.name in allow_list()["segments"]]
        self.removed[_OTHER_SEGMENTS] = len(self._segments) - len(kept)
        return [self._segment(each) for each in kept]

    def _segment(self, segment: Segment) -> str:
        rules = {int(at): rule for at, rule in allow_list()["segments"][segment.name].items()}
        kinds = {number: rule.rstrip("!") for number, rule in rules.items()}
        self.removed[_OTHER_FIELDS] += len(segment.fields.keys() - rules.keys())
        new, is_incomplete = dict[int, str](), False
        for number, kind in kinds.items():
            if kind == "value":
                new[2], new[number] = self._result(segment)
            elif kind == "patient":
                new[number] = new_id(self.patient, self._options)
            elif kind == "note":
                new[number] = self._note(segment.fields.get(number, [Value([], "")]))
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
                new[number] = allow_list()["masks"].get(kind, NULL)
        start, first = ("MSH|^~\\&", 3) if segment.name == "MSH" else (segment.name, 1)
        fields = (new.get(number) for number in range(first, max(kinds) + 1))
        return f"{start}|{joined(fields, '|')}"

    def _field(self, values: list[Value], kind: str, segment: Segment) -> str:
        new = []
        for value in values[:1] if segment.name == "MSH" else values:
            if not value.is_empty:
                new.append(self._value(value, kind, segment))
        if kind != "nothing":
            is_a_date = kind in ("date", "birth", "period")
            self.removed[_MASKED_DATES if is_a_date else _DROPPED_VALUES] += new.count(None)
        return "" if kind in _MEASURES and None in new else "~".join(filter(None, new))

    def _result(self, obx: Segment) -> tuple[str, str]:
        """OBX-2 and OBX-5. What is not of its stated type is read as text."""
        values, stated = obx.fields.get(5, []), obx.first(2).part(1).upper()
        if obx.first(5).part(4).lower() == "base64":
            stated = "ED"
        kinds = (kind for kind, types in allow_list()["values"].items() if stated in types)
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
            return stated, self._note(values or [Value([], "")], name if stated == "ST" else "")
        return stated, self._field(values, kind, obx)

    def _note(self, values: list[Value], observation: str = "") -> str:
        if self._is_final:
            return "~".join(next(self._new_lines).translate(_ESCAPED) for _ in values)
        for value in values:
            self._lines.add(value.text, observation)
        return ""

    def _value(self, value: Value, kind: str, segment: Segment) -> str | None:
        """Escaped, or None for one that is dropped."""
        first = value.part(1)
        if kind in allow_list()["shapes"]:
            return shaped(value, kind)
        if kind in allow_list()["composites"]:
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
                return new_id(member_of_staff(value, has_id=True)[0], self._options)
            case "attachment":
                return self._attachment(value, segment)
        return None

    def _composite(self, value: Value, name: str, segment: Segment) -> str | None:
        kinds, new = allow_list()["composites"][name], list[str | None]()
        for number, kind in enumerate(kinds, start=1):
            inner = value.inner(number)
            new.append("" if inner.is_empty else self._value(inner, kind, segment))
        if any(own is None and kind in _MEASURES for own, kind in zip(new, kinds, strict=True)):
            return None
        return joined(own and own.replace("^", "&") for own in new) or None

    def _text(self, text: str) -> str:
        edits = self._edits[text] if self._is_final else self._edits.setdefault(text, [])
        return edited(text, edits).translate(_ESCAPED)

    def _exact(self, text: str) -> str | None:
        """Text that would be false if a part were replaced stays whole, or goes."""
        if not text:
            return ""
        new = self._text(text)
        return new if new == text.translate(_ESCAPED) and text not in self._secrets else None

    def _coded(self, value: Value, *, is_result: bool) -> str | None:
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
        return joined(new) or None

    def _unit(self, value: Value) -> str | None:
        """All its parts stay where they are, since "10^9/L" is often left unescaped."""
        new = [[self._unit_part(each.strip()) for each in own] for own in value.components]
        if len(new) > 2 and new[0] != [""] and _is_public(value.part(3)) and None in new[1]:
            new[1] = [""]  # the code says all that its text did
        if any(None in own for own in new):
            return None
        return joined(joined(own, "&") for own in new)

    def _unit_part(self, text: str) -> str | None:
        if _is_public(text):
            return text
        if not is_a_plain_unit(text):
            return self._exact(text)
        is_a_name = len(text) > 2 and fold(text) in self._names
        return None if is_a_name or text in self._secrets else text.translate(_ESCAPED)

    def _range(self, value: Value) -> str | None:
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
        given = as_iso(text[:8] if is_birth else text)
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

    def _attachment(self, value: Value, obx: Segment) -> str:
        if not self._is_final:
            self.pieces.append(_piece_in(value, obx.first(3).part(1)))
            return ""
        new = next(self._released)
        if new is None or not new.content:
            return ""
        kind, _, subtype = new.media_type.partition(";")[0].partition("/")
        data = base64.b64encode(new.content).decode()
        return joined(["", "TEXT" if kind == "text" else "AP", subtype, "Base64", data])


def _is_of_kind(value: Value, kind: str) -> bool:
    if value.is_empty:
        return True
    if kind == "number":
        return bool(_NUMBER.fullmatch(value.text.strip()))
    if kind == "structured":
        signs = value.part(1) + value.part(3)
        numbers = [_NUMBER.fullmatch(value.part(at) or "0") for at in (2, 4)]
        return all(numbers) and bool(re.fullmatch(r"[<>=+/.:-]*", signs))
    return True
