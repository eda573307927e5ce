"""Whom FHIR resources describe, and whom their references point to.

Every resource has a key like `Patient/17`, however it is referred to. A reference that cannot be
resolved where it stands gives an alias, which the job's `Register` may know from another file.
"""

import re
from collections import ChainMap
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from secfedner.redact.containers.patients import alias_of, known_birth, known_contact, known_ids
from secfedner.redact.containers.walk import Options, UsageError
from secfedner.redact.lexicon import TITLES, Words, fold
from secfedner.redact.profile import AUTHOR_LABEL, Profile
from secfedner.redact.register import Known

Json = dict[str, Any]
_STAFF = ("Practitioner", "PractitionerRole")
_PEOPLE = ("Patient", "RelatedPerson", "Person", *_STAFF)
# They are left out, but notes quote their numbers.
_CASES = ("Encounter", "EpisodeOfCare", "Coverage", "ServiceRequest", "Specimen", "ImagingStudy")
# What a reference points to if it does not say, by the element that holds it.
_USUAL_TYPES = {
    **dict.fromkeys(("subject", "patient", "sourcePatientInfo", "beneficiary"), "Patient"),
    **dict.fromkeys(("author", "authorReference", "authenticator", "party"), "Practitioner"),
    **dict.fromkeys(("performer", "resultsInterpreter", "generalPractitioner"), "Practitioner"),
    **dict.fromkeys(("individual", "practitioner", "requester", "recorder"), "Practitioner"),
    **dict.fromkeys(("asserter", "collector"), "Practitioner"),
}
_LITERAL = re.compile(r"([^?]*/)?([A-Z][A-Za-z]+/[^/?]+)(?:/_history/[^/]*)?")
_CONDITIONAL = re.compile(r"(?:[^?]*/)?([A-Z][A-Za-z]+)\?(?:.*&)?(identifier|_id)=([^&]+).*")
_TYPE = re.compile(r"[A-Z][A-Za-z]+(?=[/?])")
_NAME_IN_EXTENSION = re.compile(r"(?i)name|family")
_INSTITUTION = re.compile(
    r"(?i)\b(?:labs?|laborato\w+|hospital|h[oô]pital|cl[ií]nica?|clinique|klinik\w*|cent(?:er|re|ro)"
    r"|department|services?|servicio|team|unit|system|\w+olog(?:y|ie|[ií]a))\b"
)


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def objects(value: Any) -> list[Json]:
    return [each for each in listed(value) if isinstance(each, dict)]


def strings(holder: Json, *names: str) -> list[str]:
    """Some systems write an id or a postcode as a number."""
    values = (each for name in names for each in listed(holder.get(name)))
    return [str(each) for each in values if type(each) in (str, int) and str(each).strip()]


def string(holder: Json, name: str) -> str:
    return next(iter(strings(holder, name)), "")


def type_in(key: str) -> str:
    found = _TYPE.match(key)
    return found[0] if found else ""


class Resource(NamedTuple):
    """A resource, with what it needs of its surroundings."""

    json: Json
    key: str
    place: str
    nearby: ChainMap[str, str]  # the keys of contained resources and entries, by their references
    url: str = ""

    @classmethod
    def of(cls, json: Json, place: str, nearby: ChainMap[str, str], url: str = "") -> "Resource":
        literal = _LITERAL.fullmatch(url)
        own = string(json, "id") or (literal[2].partition("/")[2] if literal else url) or place
        return cls(json, f"{string(json, 'resourceType')}/{own}", place, nearby, url)

    @property
    def type(self) -> str:
        return string(self.json, "resourceType")

    def aliases(self) -> list[str]:
        """A search may leave out an identifier's system."""
        identifiers = objects(self.json.get("identifier"))
        identifiers += objects(self.json.get("masterIdentifier"))
        return [
            alias_of(self.type, system, string(each, "value"))
            for each in identifiers
            for system in (string(each, "system"), "")
            if string(each, "value")
        ]

    def entries(self) -> list["Resource"]:
        nearby, entries = self.nearby.new_child(), []
        for number, entry in enumerate(objects(self.json.get("entry")), start=1):
            for json in objects(entry.get("resource")):
                place = f"{self.place}, entry {number}"
                entries.append(Resource.of(json, place, nearby, string(entry, "fullUrl")))
        for each in entries:
            # People's identifiers are in the register, which knows when two share one.
            aliases = [] if each.type in _PEOPLE else each.aliases()
            nearby.update(dict.fromkeys(filter(None, [each.url, *aliases]), each.key))
        return entries

    def opened(self) -> tuple["Resource", dict[str, "Resource"]]:
        """Itself, knowing what it contains; and those resources, by their references."""
        if "contained" not in self.json:
            return self, {}
        nearby, contained = self.nearby.new_child({"#": self.key}), {}
        for json in objects(self.json["contained"]):
            reference = f"#{string(json, 'id').removeprefix('#')}"
            key = f"{string(json, 'resourceType')}/{self.key}{reference}"
            inner = Resource(json, key, self.place, nearby)
            # Each note may contain its own copy of one patient.
            if inner.type in _PEOPLE:
                inner = inner._replace(key=next(iter(inner.aliases()), key))
            nearby[reference], contained[reference] = inner.key, inner
        return self._replace(nearby=nearby), contained

    def target(self, reference: Json, element: str) -> str:
        """A key or an alias. It is empty if the reference says nothing."""
        address = string(reference, "reference")
        kind = string(reference, "type").rpartition("/")[2] or _USUAL_TYPES.get(element, "")
        if address in self.nearby:
            return self.nearby[address]
        if address.startswith("#"):
            return f"{kind}?{self.key}{address}"
        if address:
            key = _key_in(address)
            return self.nearby.get(key, key)
        for identifier in objects(reference.get("identifier")):
            if string(identifier, "value"):
                return alias_of(kind, string(identifier, "system"), string(identifier, "value"))
        display = string(reference, "display")
        return f"{kind}?display={display}" if display else ""

    def patient(self) -> str:
        if self.type == "Patient":
            return self.key
        references = objects(self.json.get("subject")) + objects(self.json.get("patient"))
        references += objects(self.json.get("beneficiary"))
        for context in objects(self.json.get("context")):
            references += objects(context.get("sourcePatientInfo"))
        return next(filter(None, (self.target(each, "subject") for each in references)), "")

    def people(self) -> Iterator[tuple[str, str, Json]]:
        """For each reference to a person, its target, the target's type, and the reference."""
        for element, value in _parts(self.json):
            if string(value, "authorString"):
                element, value = "author", {"display": string(value, "authorString")}
            is_reference = "reference" in value or element in _USUAL_TYPES or "type" in value
            if is_reference and "resourceType" not in value:
                key = self.target(value, element)
                kind = type_in(key) or _USUAL_TYPES.get(element, "")
                if value.keys() == {"display"} and _is_an_institution(string(value, "display")):
                    continue
                if key and kind in _PEOPLE:
                    yield key, kind, value


def _is_an_institution(display: str) -> bool:
    """A performer may be either. "Dr Rao, Radiology" names a person."""
    has_a_person = "," in display or not TITLES.isdisjoint(Words.of(display).folded)
    return bool(_INSTITUTION.search(display)) and not has_a_person


def _key_in(address: str) -> str:
    conditional, literal = _CONDITIONAL.fullmatch(address), _LITERAL.fullmatch(address)
    if conditional:
        kind, parameter, wanted = conditional.groups()
        system, _, value = unquote(wanted).rpartition("|")
        return f"{kind}/{value}" if parameter == "_id" else alias_of(kind, system, value)
    return literal[2] if literal else address


def _parts(json: Json) -> Iterator[tuple[str, Json]]:
    """Each object at any depth with its element's name, but none inside another resource."""
    waiting = [json]
    while waiting:
        for element, value in waiting.pop().items():
            for each in objects(value) if isinstance(value, dict | list) else ():
                yield element, each
                if "resourceType" not in each:
                    waiting.append(each)


def enrol(resource: Resource, options: Options, is_contained: bool = False) -> None:
    """Put all whom it names into the register, even if the resource itself will be left out."""
    register = options.register
    resource, contained = resource.opened()
    for each in contained.values():
        enrol(each, options, is_contained=True)
    if resource.type == "Bundle":
        for each in resource.entries():
            enrol(each, options)
    for element, json in _parts(resource.json):
        is_entry = resource.type == "Bundle" and element == "resource"
        if "resourceType" in json and element != "contained" and not is_entry:
            enrol(Resource.of(json, resource.place, resource.nearby), options)
    for key, kind, reference in resource.people():
        values = [(name, AUTHOR_LABEL) for name in strings(reference, "display")]
        values += _ids(reference.get("identifier"))
        if "?identifier=" in key:
            values += _ids({"value": key.rpartition("|")[2]})
        register.add(key, values, is_staff=kind in _STAFF)
        if resource.type in _PEOPLE:
            if kind in ("Patient", "RelatedPerson"):
                register.relate(key, resource.key)
            register.relate(resource.key, key)
    if resource.type in _CASES and resource.patient():
        json = resource.json
        ids = _ids(json.get("identifier")) + _ids(json.get("accessionIdentifier"))
        ids += known_ids(strings(json, "subscriberId"))
        register.add_case_numbers(resource.patient(), (i for i in ids if not i[0].isalpha()))
    if resource.type in _PEOPLE:
        values = list(_values_of(resource.json, options.profile))
        if not is_contained:
            _refuse_a_second_server(resource, options)
            _refuse_a_second_holder(resource, options)
            for alias in filter(None, [resource.url, *resource.aliases()]):
                register.add_alias(alias, resource.key)
        register.add(resource.key, values, is_staff=resource.type in _STAFF)


def _refuse_a_second_server(resource: Resource, options: Options) -> None:
    literal = _LITERAL.fullmatch(resource.url)
    if resource.type == "Patient" and literal and literal[1]:
        server = literal[1].partition("//")[2]
        if options.register.servers.setdefault(resource.key, server) != server:
            raise UsageError(
                f"{resource.place}: this patient has the id of one from another server, and the "
                "two would become one. Redact each server's files apart, with its own key."
            )


def _refuse_a_second_holder(resource: Resource, options: Options) -> None:
    """A program that writes a Bundle for each document may call every patient "patient-1"."""
    names, born = objects(resource.json.get("name")), string(resource.json, "birthDate")
    if resource.type == "Patient" and names and born:
        holder = fold(" ".join(strings(names[0], "given", "family", "text"))), born
        first = options.register.holders.setdefault(f"FHIR {resource.key}", holder)
        if all(a != b for a, b in zip(first, holder, strict=True)):
            raise UsageError(
                f"{resource.place}: this patient has the id of one with another name and birth "
                "date, and the two would become one. Give each patient an id of their own."
            )


def _values_of(person: Json, profile: Profile) -> Iterator[Known]:
    """A contact and an extension hold names and addresses too."""
    for day in strings(person, "birthDate"):
        if re.match(r"\d{4}-\d\d-\d\d", day):
            yield known_birth(day[:10], profile)
    yield from ((name, AUTHOR_LABEL) for name in strings(person, "name"))
    for element, value in _parts(person):
        if element in ("name", "valueHumanName"):
            names = [" ".join(strings(value, "given", "family")), *strings(value, "text")]
            yield from ((name, AUTHOR_LABEL) for name in names if name)
        elif element in ("identifier", "valueIdentifier"):
            yield from _ids(value)
        elif element in ("telecom", "valueContactPoint"):
            for address in strings(value, "value"):
                yield known_contact(address, profile)
        elif element in ("address", "valueAddress"):
            lines = [", ".join(strings(value, "line", "city", "district")), *strings(value, "text")]
            yield from ((line, "ADDRESS") for line in lines if line)
            for postcode in strings(value, "postalCode"):
                yield postcode, profile.nets.label("postcode") or "POSTCODE"
        elif element == "extension" and _NAME_IN_EXTENSION.search(string(value, "url")):
            yield from ((name, AUTHOR_LABEL) for name in strings(value, "valueString"))


def _ids(identifiers: Any) -> list[Known]:
    return known_ids(value for each in objects(identifiers) for value in strings(each, "value"))


def own_ids(resource: Resource) -> list[Known]:
    """Such as a report's accession number."""
    json = resource.json
    ids = _ids(json.get("identifier")) + _ids(json.get("masterIdentifier"))
    ids += _ids({"value": json.get("id")})
    return [(value, label) for value, label in ids if not value.isalpha()]
