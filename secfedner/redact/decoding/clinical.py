"""The attributes in which a clinical document (CDA) states its findings and doses.

They are part of the note. Its times, ids and telephone numbers are in attributes too, with no word
beside them by which they could be found, so those are removed like any other hidden part.
"""

import re
from collections.abc import Mapping

_CLASS = re.compile(r"[A-Z][A-Z_]{0,11}")
_SWITCH = re.compile("true|false")
# Without `negationInd`, "no allergy" would read "allergy".
_VOCABULARY = {
    **dict.fromkeys(("classcode", "moodcode", "typecode", "nullflavor"), _CLASS),
    **dict.fromkeys(("xsi:type", "operator"), _CLASS),
    **dict.fromkeys(("negationind", "inversionind", "inclusive", "institutionspecified"), _SWITCH),
    # HL7's register has LOINC and SNOMED. Any other system's number may name the hospital.
    "codesystem": re.compile(r"2\.16\.840\.1\.113883\.[56]\.\d{1,4}"),
}
_CODED = re.compile(
    r"code|value|translation|(?:route|interpretation|targetsite|method|priority)code"
)
_COUNTED = re.compile(r"\w*quantity|repeatnumber|numerator|denominator")
_TYPES_OF_AMOUNT = ("PQ", "INT", "REAL", "BL")
_YEARS = "a"


def is_vocabulary(attribute: str, value: str) -> bool:
    return attribute in _VOCABULARY and bool(_VOCABULARY[attribute].fullmatch(value))


def findings_among(element: str, attributes: Mapping[str, str]) -> tuple[str, ...]:
    """The attributes that are searched as text, and so stay. All names are in lower case."""
    if attributes.get("unit") == _YEARS:
        return ("unit",)  # it may be an age over 89, with nothing to say so
    is_amount = "unit" in attributes or attributes.get("xsi:type") in _TYPES_OF_AMOUNT
    if is_amount or _COUNTED.fullmatch(element):
        return "value", "unit"
    if element == "statuscode" or is_vocabulary("codesystem", attributes.get("codesystem", "")):
        return "code", "displayname"
    return ("displayname",) if _CODED.fullmatch(element) else ()
