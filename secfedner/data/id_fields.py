"""The names of fields that look like a patient's id, or like a document's own.

A false alarm costs the user one flag, and a miss costs a patient their protection, so the list for
patients is wide. The id of a row, a document or a visit is not on it.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from secfedner.data.delimited import plain_heading
from secfedner.data.subjects import spelt

_PATIENT = "patient(?:e|en)?|pa[cz]iente?|pacjenta?|subject|sujeto|person[ae]?|participant"
# These say too little by themselves, or at the end of another word.
_SHORT = "pat|pt|pac|paz|u?subj|client|member|individual|resident|bene(?:ficiary)?|utente"
_ID = (
    "id|identifier|identifiant|no|nr|nbr|num|number|nummer|numero|key|code|cod|codigo|codice|ref"
    "|reference|[ug]?uid|hash|pseudonym|pseudo|name|nombre|sk|sourcevalue"
)
# Medical record numbers, and national health or personal numbers.
_REGISTER = "mrn|nhs|nhc|nuhsa|cipa?|ipp|e?mpi|pid|ssn|bsn|cpr|nhi|kvnr|dni|codicefiscale"
_NUMBERED = "medicalrecord|medrec|chi|chart|historia(?:clinica)?|socialsecurity|healthcard"
_ID_FIELD = re.compile(
    rf"""
    (?:{_PATIENT})
    | (?:.*(?:{_PATIENT})|{_SHORT}|{_NUMBERED}) (?:{_ID}){{1,2}}
    | (?:{_ID}|n) (?:de|del|du)? (?:{_PATIENT}|{_SHORT}|{_NUMBERED})
    | (?:.*(?:{_PATIENT})|{_SHORT}|{_ID})? (?:{_REGISTER}) (?:{_ID})?
    | .*(?:mrn|nhsn(?:o|umber)) | hospitaln(?:o|um|umber)
    """,
    re.VERBOSE,
)
_LONGEST_NAME, _DEEPEST = 80, 4
# As plain headings, best first.
DOCUMENT_IDS = ("docid", "documentid", "noteid", "id")


@lru_cache(maxsize=4096)
def looks_like_an_id(name: str) -> bool:
    """Whatever its case, accents and separators, so that `patient.id` is one too."""
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", name).casefold())
    return len(name) <= _LONGEST_NAME and _ID_FIELD.fullmatch(letters) is not None


def id_fields(fields: Mapping[Any, object], above: tuple[str, ...] = ()) -> dict[str, str]:
    """The value of each such field that has one, under the name that `--subject` would give."""
    found: dict[str, str] = {}
    for key, value in fields.items():
        path = (*above, str(key))
        if isinstance(value, dict) and len(path) < _DEEPEST:
            found |= id_fields(value, path)
        is_id = looks_like_an_id(path[-1]) or looks_like_an_id(".".join(path[-2:]))
        if is_id and not isinstance(value, bool | list | dict) and spelt(value):
            name = ".".join(path[1:] if above[:1] in (("data",), ("meta",)) else path)
            found.setdefault(name, spelt(value))
    return found


def document_id(fields: Mapping[Any, object]) -> str | None:
    """The id that a row gives itself. Prodigy keeps it under `meta`."""
    meta = fields.get("meta")
    every = {**meta, **fields} if isinstance(meta, dict) else fields
    values = {plain_heading(key): value for key, value in every.items()}
    return next(filter(None, (spelt(values.get(name)) for name in DOCUMENT_IDS)), None)
