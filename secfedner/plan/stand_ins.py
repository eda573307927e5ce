"""The setting `stand_ins`, and the kind of stand-in that each label gets.

--help imports this, so it must import nothing slow.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from secfedner.data.generated.kinds import plain_label

# Each kind, with what takes the place of its words.
KINDS = {
    "person": "names",
    "relative": "names",
    "place": "towns",
    "country": "countries",
    "organisation": "organisations' names",
    "street": "streets' names and random digits",
    "postcode": "random codes",
    "date": "random dates",
    "age": "random ages",
    "email": "invented addresses",
    "url": "invented addresses",
    "phone": "random digits",
    "id": "random codes",
    "profession": "professions",
    "other": "random words and digits",
    "none": "nothing",
}
# Unless the setting is `all`, such a span stays if all its words are on the list of common words.
MAY_BE_COMMON = ("place", "country", "organisation")

# A label stays only if the whole of its name is one of these.
_HARMLESS = re.compile(
    "MISC|MISCELLANEOUS|SEX|GENDER|SEXO(_SUJETO_ASISTENCIA)?|NORP|NATIONALITY|LANGUAGE|PRODUCT"
    "|EVENT|LAW|WORK_OF_ART|CREATIVE_WORK|CARDINAL|ORDINAL|PERCENT|QUANTITY|MONEY"
    "|(SPECIFIC)?DISEASES?(CLASS)?|DIAGNOSIS|DISORDER|CONDITION|SYMPTOM|FINDING|PROBLEM|TREATMENT"
    "|TEST|PROCEDURE|DRUG|MEDICATION|CHEMICAL|DOSE|DOSAGE|STRENGTH|ROUTE|FREQUENCY|ADE|ANATOMY"
    "|GENE|PROTEIN|DNA|RNA|CELL_(LINE|TYPE)|SPECIES"
    "|ENFERMEDAD|SINTOMA|FARMACO|PROCEDIMIENTO|DIAGNOSE|MEDIKAMENT|MALADIE|MEDICAMENT"
)
# A kind whose spans may stay needs the whole name too: CITY is a place, and CITY_CLERK is not.
_WHOLE_NAMES = {
    "country": "COUNTRY|PAIS|PAYS|LAND",
    "place": "LOC|LOCATION|GPE|GEO_LOC|PLACE|CITY|TOWN|STATE|REGION|COUNTY|PROVINCE|TERRITORIO"
    "|LUGAR|CIUDAD|PROVINCIA|VILLE|LIEU|ORT|STADT",
    "organisation": "ORG|ORGANI[SZ]ATION|INSTITUTION|INSTITUCION|CORPORATION|COMPANY|GROUP|FAC"
    "|FACILITY|HOSPITAL|HOPITAL|CLINIC|KLINIK|DEPARTMENT|CENTRO_SALUD|UNIVERSITY",
}
# The others are told by one word of the name. The first that fits counts.
_WORDS = {
    "id": "ID|IDNUM|IDENTIFIER|MRN|MEDICALRECORD|RECORD|SSN|SECU|IPP|NDA|CODE|LICEN[CS]E"
    "|HEALTHPLAN|DEVICE|VEHICLE|IBAN|PASSPORT|IP|IPADDR",
    "email": "E?MAIL|CORREO",
    "url": "URL|WEB|WEBSITE",
    "phone": "(TELE)?PHONE|TEL|TELEFONO?|FAX",
    "date": "DATES?|DATETIME|TIME|DOB|BIRTHDATE|FECHAS?|DATUM",
    "age": "AGE|EDAD|ALTER",
    "postcode": "ZIP|ZIPCODE|POSTCODE|POSTAL|PLZ",
    "street": "STREET|ADDRESS|ADRESSE|CALLE|DIRECCION|STRASSE",
    "profession": "PROFESS?ION|OCCUPATION|JOB|BERUF",
    "relative": "RELATIVES?|FAMILIAR(ES)?",
    "person": "PERS?|PERSONA?|NAME|(FIRST|GIVEN|MIDDLE|LAST|SUR|FULL|USER)NAME|NOMBRE|NOM"
    "|PRENOM|PATIENT|PACIENTE|DOCTOR|MEDICO|STAFF|HCW",
}
# CONTACT_NAME is a person, so these count only if nothing else has.
_LAST_RESORTS = {"phone": "CONTACT(_NUMBER)?", "id": "(BANK_|CREDIT_)?(ACCOUNT|CARD)(_NUMBER|_NO)?"}
_MODES = ("on", "all", "off")


class StandInSetting(NamedTuple):
    """What `stand_ins` asks for."""

    mode: str  # on, all or off
    chosen: dict[str, str]  # the kinds that the user gave to labels


def parse_stand_ins(text: str) -> StandInSetting:
    """Raises ValueError."""
    items = [item.strip() for item in text.split(",")]
    modes = [item.lower() for item in items if "=" not in item]
    pairs = [item.rpartition("=") for item in items if "=" in item]
    chosen = {label.strip(): kind.strip().lower() for label, _, kind in pairs}
    mode = modes[0] if modes else "on"
    if len(modes) > 1 or mode not in _MODES or (mode == "off" and chosen) or "" in chosen:
        raise ValueError("give on, all or off, or kinds for labels, as in WHO=person,DRUG=none")
    if len(chosen) < len(pairs):
        raise ValueError("give each label one kind")
    chosen = {label: kind.replace("organization", "organisation") for label, kind in chosen.items()}
    if not set(chosen.values()) <= KINDS.keys():
        raise ValueError(f"give each label one of these kinds: {', '.join(KINDS)}")
    return StandInSetting(mode, chosen)


def spelt_stand_ins(given: object) -> object:
    """The setting's one spelling. Python and TOML may also give a truth value, or a table."""
    if isinstance(given, bool):
        return "on" if given else "off"
    if isinstance(given, dict):
        given = ",".join(f"{label}={kind}" for label, kind in given.items()) or "on"
    if not isinstance(given, str):
        return given
    mode, chosen = parse_stand_ins(given)
    pairs = [f"{label}={kind}" for label, kind in sorted(chosen.items())]
    return ",".join(pairs if pairs and mode == "on" else [mode, *pairs])


def usual_kind(label: str) -> str:
    """A label that is not known here may identify somebody, so its kind is `other`."""
    name = plain_label(label)
    if _HARMLESS.fullmatch(name):
        return "none"
    for kind, names in _WHOLE_NAMES.items():
        if re.fullmatch(f"(LOCATION_)?({names})(_?NAME)?", name):
            return kind
    words = re.findall("[A-Z]+", plain_label(re.sub("(?<=[a-z])(?=[A-Z])", "_", label)))
    for kind, names in _WORDS.items():
        if any(re.fullmatch(names, word) for word in words):
            return kind
    fitting = (kind for kind, names in _LAST_RESORTS.items() if re.fullmatch(names, name))
    return next(fitting, "other")


def kinds_for(labels: Iterable[str], setting: str) -> dict[str, str]:
    """It also has what the user chose for a label that is mapped to O."""
    mode, chosen = parse_stand_ins(setting)
    if mode == "off":
        return dict.fromkeys(labels, "none")
    return {label: usual_kind(label) for label in labels} | chosen
