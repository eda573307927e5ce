"""FHIR R4 in JSON: a resource, a Bundle, or a bulk export's file with a resource on each line.

New resources are made of what fhir.toml allows. No address in them is ever opened.
"""

import base64
import json
import re
import tomllib
from collections import ChainMap, Counter
from collections.abc import Generator, Iterator
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import Any, BinaryIO

import lxml.html
from lxml import etree

from secfedner.data.nesting import load_json
from secfedner.data.rewriting import edited
from secfedner.data.text import BOM, Note, decode_text
from secfedner.data.view import Edit
from secfedner.errors import InputError
from secfedner.redact.containers.attachments import Attachment, Chooser, walk_attachment
from secfedner.redact.containers.columns import bare
from secfedner.redact.containers.fhir_people import (
    Json,
    Resource,
    enrol,
    listed,
    objects,
    own_ids,
    string,
    strings,
    type_in,
)
from secfedner.redact.containers.markup import Page
from secfedner.redact.containers.patients import (
    Introductions,
    Secrets,
    has_an_old_age,
    is_a_bare_result,
    is_a_day,
    is_a_plain_unit,
    is_an_old_age,
    new_id,
    released_date,
    subject_for,
)
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.register import Known
from secfedner.redact.spans import Record

RESOURCE_BYTES = 100_000_000
# Entries need an address, against which their references resolve. This one can never exist.
_SERVER = "https://redacted.invalid/fhir"
_ABSENT = "http://hl7.org/fhir/StructureDefinition/data-absent-reason"
_MASKED = {"extension": [{"url": _ABSENT, "valueCode": "masked"}]}
_UNKNOWN = {"extension": [{"url": _ABSENT, "valueCode": "unknown"}]}
_DATES = ("date", "birth", "dateTime", "instant")
_DATE = re.compile(r"\d{4}(-\d\d(-\d\d(T\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d))?)?)?", re.A)
_PUBLIC_CODE = re.compile(r"[!-~]{1,64}")

_OTHER_RESOURCES = "FHIR resources that were left out, for their type or for a modifier extension"
_OTHER_ELEMENTS = "FHIR elements that were dropped, such as names, narratives and extensions"
_DROPPED_VALUES = "FHIR codes and results that were dropped, since they may identify or are invalid"
_MASKED_DATES = "FHIR dates that were masked"
_LINKED = "FHIR attachments that were dropped, since they have no data and no URL is fetched"
_UNREADABLE = "FHIR attachments that were dropped, since they cannot be read"
_NO_PATIENT = "FHIR notes and results whose patient is named nowhere in the input"

# It yields the records, and returns what is released.
Release = Generator[Record, None, Json | None]


@cache
def _allowed() -> Json:
    return tomllib.loads((files(__package__) / "fhir.toml").read_text("utf-8"))


def is_fhir(note: Note, options: Options) -> bool:
    """For a file that opens with a brace. A row with a --text-field belongs to a table."""
    try:
        first, _ = next(_values(note, options))
    except InputError:
        with note.binary() as file:
            return b'"resourceType"' in file.read(RESOURCE_BYTES)
    if not _is_resource(first):
        return False
    texts = {bare(name) for name, value in first.items() if isinstance(value, str)}
    return texts.isdisjoint(map(bare, options.text_fields))


def walk_resources(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None, *, walk_for: Chooser
) -> Iterator[Record]:
    """`walk_for` chooses an attachment's container."""
    walker, is_empty = _Walker(note, options, remarks, walk_for, is_written=bool(out)), True
    remarks.has_pseudonyms = True
    for value, place in _values(note, options):
        if not _is_resource(value):
            raise InputError(f"{place}: this is no FHIR resource. Give other JSON its own file.")
        resource = Resource.of(value, place, ChainMap())
        if options.register.is_open:
            enrol(resource, options)
        new = yield from walker.release(resource)
        if out and new:
            # JSON can spell half of a character, which UTF-8 cannot.
            out.write(_as_json(new).encode(errors="replace") + b"\n")
            is_empty = False
    if out and is_empty and note.path.suffix.lower() not in (".ndjson", ".jsonl"):
        out.write(b'{"resourceType":"Bundle","type":"collection"}\n')


def _is_resource(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("resourceType"), str)


def _values(note: Note, options: Options) -> Iterator[tuple[Any, str]]:
    """Those on each line, or else the one that fills the file. Each comes with its place."""

    def parsed(content: bytes, place: str) -> Any:
        if len(content) > RESOURCE_BYTES:
            raise InputError(
                f"{place}: a FHIR resource or Bundle is held whole, and this one has over "
                f"{RESOURCE_BYTES // 10**6} MB. Export it as NDJSON, with a resource on each line."
            )
        text = decode_text(content, place, options.encoding).removeprefix(BOM)
        try:
            # In FHIR, 1.10 is more precise than 1.1.
            return load_json(text, place, parse_float=Decimal)
        except (ValueError, ArithmeticError):
            return None

    with note.binary() as file:
        is_first = True
        for number, line in enumerate(iter(lambda: file.readline(RESOURCE_BYTES + 1), b""), 1):
            if not line.strip():
                continue
            place = f"{note.name}, line {number}"
            value = parsed(line, place)
            if value is None and is_first:
                place = note.name
                value = parsed(line + file.read(RESOURCE_BYTES), place)
            if value is None:
                raise InputError(f"{place}: this is not whole, valid JSON. Export it again.")
            is_first = False
            yield value, place


def _as_json(value: Any) -> str:
    """The `json` module cannot write a decimal as it was read."""
    if isinstance(value, dict):
        return "{" + ",".join(f'"{name}":{_as_json(each)}' for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def _is_kept(resource: Resource) -> bool:
    """Without its modifier, a resource might say the opposite of what it did."""
    is_modified = "modifierExtension" in resource.json or "implicitRules" in resource.json
    return resource.type in _allowed()["resources"] and not is_modified


class _Walker:
    """Turns one file's resources into records, and then into the resources that are released."""

    def __init__(
        self, note: Note, options: Options, remarks: Remarks, walk_for: Chooser, *, is_written: bool
    ) -> None:
        self._options, self._remarks = options, remarks
        self._walk_for, self._is_written = walk_for, is_written
        self._introductions = Introductions(options.register, note.name)

    def release(self, resource: Resource, bystander: str = "") -> Release:
        """`bystander` is the one patient in its Bundle, whom a note with no subject may name."""
        if resource.type == "Bundle":
            return (yield from self._bundle(resource, bystander))
        if not _is_kept(resource):
            self._remarks.notices.add(_OTHER_RESOURCES, resource.place)
            if resource.type in _allowed()["resources"]:
                self._options.register.left_out.add(resource.key)
            return None
        resource, contained = resource.opened()
        kept = {reference: each for reference, each in contained.items() if _is_kept(each)}
        owner = resource.patient() or resource.key
        others = [bystander] if bystander and not resource.patient() else []
        others += [each.key for each in contained.values()]
        # FHIR allows only those contained resources that something refers to.
        wanted: dict[str, None] = {}
        new = yield from self._resource(resource, owner, others, kept, wanted)
        inner: dict[str, Json | None] = {}
        while waiting := [reference for reference in wanted if reference not in inner]:
            for reference in waiting:
                each = kept[reference]
                own = each.patient() or owner
                inner[reference] = yield from self._resource(each, own, others, kept, wanted)
        self._remarks.notices.add(_OTHER_RESOURCES, resource.place, len(contained) - len(inner))
        if new and inner:
            new["contained"] = list(inner.values())
        return new

    def _bundle(self, bundle: Resource, bystander: str) -> Release:
        """A document needs a time, and other types a server's answers. They become collections."""
        kind = string(bundle.json, "type")
        kind = kind if kind in ("transaction", "batch") else "collection"
        resources, entries, addresses = bundle.entries(), [], set[str]()
        patients = {each.key for each in resources if each.type == "Patient"}
        if patients:
            bystander = patients.pop() if len(patients) == 1 else ""
        for resource in resources:
            new = yield from self.release(resource, bystander)
            if new and self._is_written:
                address = f"{new['resourceType']}/{new['id']}"
                # A history has several versions of one resource, and an address may stand once.
                entry: Json = {} if address in addresses else {"fullUrl": f"{_SERVER}/{address}"}
                addresses.add(address)
                entry["resource"] = new
                if kind != "collection":
                    entry["request"] = {"method": "PUT", "url": address}
                entries.append(entry)
        others = len(bundle.json.keys() - {"resourceType", "id", "type", "entry"})
        others += sum("resource" not in entry for entry in objects(bundle.json.get("entry")))
        self._remarks.notices.add(_OTHER_ELEMENTS, bundle.place, others)
        new = {"resourceType": "Bundle", "id": new_id(bundle.key, self._options), "type": kind}
        return new | {"entry": entries} if entries else new

    def _resource(
        self,
        resource: Resource,
        owner: str,
        others: list[str],
        contained: dict[str, Resource],
        wanted: dict[str, None],
    ) -> Release:
        register, notices = self._options.register, self._remarks.notices
        owner = register.resolve(owner)
        copier = _Copier(resource, contained, self._options, self._remarks)
        new = copier.copy()
        wanted |= copier.wanted
        subject = subject_for(owner)
        record = Record(list(copier.edits), resource.place, subject)
        people = [owner, *others, *(key for key, _, _ in resource.people())]
        self._introductions.add_people(record, people)
        ids = own_ids(resource) + register.case_numbers(owner)
        self._introductions.add_mentions(record, ids)
        is_a_note = resource.type not in ("Patient", "RelatedPerson", "Practitioner")
        if is_a_note and not register.is_open and not register.values(owner):
            notices.add(_NO_PATIENT, resource.place)
        yield record
        released = {}
        for number, attachment in enumerate(copier.attachments, start=1):
            place = f"{resource.place}, attachment {number}"
            released[id(attachment)] = yield from self._attachment(attachment, place, subject, ids)
        if self._is_written:
            new = copier.finish(record, released, owner)
        for what, count in copier.removed.items():
            notices.add(what, resource.place, count)
        return new

    def _attachment(self, attachment: Json, place: str, subject: str, ids: list[Known]) -> Release:
        """Its type and its data. Its hash and its size would identify the original."""
        if not string(attachment, "data"):
            self._remarks.notices.add(_LINKED, place)
            return None

        def adopt(record: Record) -> None:
            record.subject = subject
            self._introductions.add_mentions(record, ids)

        try:
            content = base64.b64decode("".join(string(attachment, "data").split()), validate=True)
        except ValueError:
            new = None
        else:
            new = yield from walk_attachment(
                Attachment(content, string(attachment, "contentType")),
                place,
                self._options,
                self._remarks,
                walk_for=self._walk_for,
                adopt=adopt,
                is_written=self._is_written,
            )
        if new is None:
            self._remarks.notices.add(_UNREADABLE, place)
        if new is None or not new.content:
            return None
        return {"contentType": new.media_type, "data": base64.b64encode(new.content).decode()}


class _Copier:
    """Copies what is allowed of one resource: to list its texts, and again with their edits."""

    def __init__(
        self, resource: Resource, contained: dict[str, Resource], options: Options, remarks: Remarks
    ) -> None:
        self._resource, self._contained = resource, contained
        self._options, self._remarks = options, remarks
        self.edits: dict[str, list[Edit]] = {}  # of each text
        self.attachments: list[Json] = []
        self.wanted: dict[str, None] = {}  # the references to contained resources
        self.removed = Counter[str]()
        self._pages: dict[int, Page] = {}
        # These are known only when the records have been redacted.
        self._is_final = False
        self._released: dict[int, Json | None] = {}
        self._subject = ""
        self._secrets = Secrets()

    def copy(self) -> Json:
        self.removed.clear()
        resource, own = self._resource, ("resourceType", "id", "contained")
        given = {name: value for name, value in resource.json.items() if name not in own}
        new = self._elements(given, _allowed()["resources"][resource.type])
        return {"resourceType": resource.type, "id": new_id(resource.key, self._options), **new}

    def finish(self, record: Record, released: dict[int, Json | None], owner: str) -> Json:
        self._is_final, self._released = True, released
        self._subject = record.subject or ""
        self.edits = dict(zip(record.texts, record.edits, strict=True))
        self._secrets = Secrets(self._options.register.values(owner))
        return self.copy()

    def _edits_of(self, text: str) -> list[Edit]:
        return self.edits[text] if self._is_final else self.edits.setdefault(text, [])

    def _elements(self, given: Json, allowed: dict[str, str]) -> Json:
        new: Json = {}
        self.removed[_OTHER_ELEMENTS] += len(given.keys() - allowed.keys())
        for name, rule in allowed.items():
            is_required, repeats = rule.endswith("!"), "*" in rule
            if name not in given and not is_required:
                continue
            kind, values = rule.rstrip("*!"), listed(given.get(name))
            if name.startswith("value") and _tells_an_old_age(given, name):
                self.removed[_DROPPED_VALUES] += 1
                continue
            if not repeats:
                self.removed[_OTHER_ELEMENTS] += len(values[1:])
                values = values[:1]
            copies = [self._value(each, kind, name, given) for each in values]
            copies = [each for each in copies if each is not None]
            if copies:
                new[name] = copies if repeats else copies[0]
            elif is_required or (values and kind in _DATES):
                new |= _absent(name, kind, repeats, _MASKED if values else _UNKNOWN)
        return new

    def _value(self, value: Any, kind: str, name: str, holder: Json) -> Any:
        """None for one that is dropped."""
        if kind[0].isupper() and "|" not in kind:
            if isinstance(value, dict) and "modifierExtension" not in value:
                return self._object(value, kind, name) or None
            self.removed[_OTHER_ELEMENTS] += 1
            return None
        new = self._primitive(value, kind, holder)
        if new is None:
            self.removed[_MASKED_DATES if kind in _DATES else _DROPPED_VALUES] += 1
        return new

    def _object(self, given: Json, kind: str, name: str) -> Json | None:
        if kind == "Reference":
            return self._reference(given, name)
        if kind == "Attachment":
            return self._attachment(given)
        if kind == "Narrative":
            return self._narrative(given)
        new = self._elements(given, _allowed()["types"][kind])
        return new if _still_holds(given, new, kind) else None

    def _primitive(self, value: Any, kind: str, holder: Json) -> Any:
        if kind == "boolean":
            return value if isinstance(value, bool) else None
        if kind in ("integer", "decimal"):
            is_number = type(value) is int or (kind == "decimal" and isinstance(value, Decimal))
            has_unit = kind == "decimal" and holder.keys() & {"unit", "code"}
            is_secret = not has_unit and self._secrets.may_hold(str(value))
            return value if is_number and not (is_secret or is_a_day(str(value))) else None
        if not isinstance(value, str) or not value.strip():
            return None
        if kind in _DATES:
            return self._date(value, kind)
        if kind == "result" and is_a_bare_result(value):
            return None if self._secrets.may_hold(value.strip()) else value
        if kind in ("text", "result"):
            return edited(value, self._edits_of(value)) or None
        if kind == "system":
            local = f"{_SERVER}/CodeSystem/{self._options.key.pseudonym(value)}"
            return value if _is_public(value) else local
        if kind == "unit" and is_a_plain_unit(value):
            return None if value in self._secrets else value
        if kind in ("code", "exact", "unit"):
            is_code = value == holder.get("code") and _PUBLIC_CODE.fullmatch(value)
            if is_code and _is_public(string(holder, "system")):
                return None if value in self._secrets else value
            is_unchanged = edited(value, self._edits_of(value)) == value
            return value.strip() if is_unchanged else None
        return value if value in kind.split("|") else None

    def _date(self, value: str, kind: str) -> str | None:
        """None if the profile leaves nothing that is true and fits the element's type."""
        if kind in ("date", "birth"):
            value = value[:10]
        if not _DATE.fullmatch(value):
            return None
        # A birth date may also stand as a result, or as the day of a newborn's note.
        is_birth = kind == "birth" or value[:10] in self._secrets
        new = released_date(value, self._subject, self._options, is_birth=is_birth)
        return None if kind == "instant" and "T" not in (new or "") else new

    def _reference(self, given: Json, name: str) -> Json | None:
        """What is not released gets an identifier, which still groups notes and cannot dangle."""
        self.removed[_OTHER_ELEMENTS] += len(given.keys() - {"reference"})
        address, target = string(given, "reference"), self._resource.target(given, name)
        if address in self._contained:
            self.wanted[address] = None
            return {"reference": f"#{new_id(target, self._options)}"}
        if address == "#" and address in self._resource.nearby:
            return {"reference": address}
        if not target:
            return None
        register = self._options.register
        key = register.resolve(target)
        kind, pseudonym = type_in(key), new_id(key, self._options)
        is_released = kind in _allowed()["resources"] and not address.startswith("#")
        if is_released and key.startswith(f"{kind}/") and key not in register.left_out:
            return {"reference": f"{kind}/{pseudonym}"}
        return {"identifier": {"value": pseudonym}}

    def _attachment(self, given: Json) -> Json | None:
        if not self._is_final:
            self.attachments.append(given)
        rest = {name: value for name, value in given.items() if name not in ("contentType", "data")}
        new = self._elements(rest, {"title": "text", "creation": "dateTime"})
        return new | (self._released.get(id(given)) or _MASKED)

    def _narrative(self, given: Json) -> Json | None:
        """A section's narrative is the note itself."""
        if not self._is_final:
            self._pages[id(given)] = Page(string(given, "div"), self._resource.place, self._remarks)
        page = self._pages[id(given)]
        edits = [self._edits_of(text) for text in page.texts]
        if not self._is_final:
            return {"status": "additional"}
        div = lxml.html.document_fromstring(page.redacted(edits)).find("body")
        if div is None or not div.text_content().strip():
            return None
        etree.strip_tags(div, "img")
        if len(div) == 1 and div[0].tag == "div" and not (div.text or div[0].tail or "").strip():
            div = div[0]
        div.tag = "div"
        div.set("xmlns", "http://www.w3.org/1999/xhtml")
        xhtml = etree.tostring(div, encoding="unicode", with_tail=False)
        return {"status": "additional", "div": xhtml}


@cache
def _public_systems() -> re.Pattern[str]:
    return re.compile(_allowed()["public_systems"])


def _is_public(system: str) -> bool:
    return bool(_public_systems().fullmatch(system))


def _absent(name: str, kind: str, repeats: bool, reason: Json) -> Json:
    """FHIR's way to say that a value is missing. A made-up one would pass for true."""
    if kind[0].islower() or "|" in kind:
        return {f"_{name}": reason}
    value = {"attachment": reason} if kind == "Content" else reason
    return {name: [value] if repeats else value}


def _still_holds(given: Json, new: Json, kind: str) -> bool:
    """Whether it is valid and true without what it has lost. "<5 mg" is neither 5 mg nor <5."""
    lost = given.keys() - new.keys()
    match kind:
        case "Coding":
            return "code" not in lost
        case "Quantity":
            has_lost_its_unit = lost & {"unit", "code"} and not new.keys() & {"unit", "code"}
            return not (has_lost_its_unit or lost & {"value", "comparator"})
        case "Range" | "Ratio":
            return not lost & {"low", "high", "numerator", "denominator"}
        case "ReferenceRange":
            has_limits = bool(new.keys() & {"low", "high", "text"})
            return has_limits and not lost & {"low", "high", "age"}
        case "Section":
            return bool(new.keys() & {"text", "entry", "section"})
    return True


def _tells_an_old_age(result: Json, name: str) -> bool:
    if name not in result or name in ("valueDateTime", "valuePeriod"):
        return False
    value, code = result[name], str(result.get("code"))
    if name == "valueCodeableConcept" or not isinstance(value, dict):
        return has_an_old_age(str(value), (), code)
    for quantity in [value, *objects(value.get("low")), *objects(value.get("high"))]:
        number, units = quantity.get("value"), strings(quantity, "code", "unit")
        if isinstance(number, int | Decimal) and is_an_old_age(number, units, code):
            return True
    return False
