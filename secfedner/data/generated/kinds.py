"""The kinds of entity in generated notes, and which of a plan's labels each one gets by default.

The labels are public, so all of this is too.
"""

import re
from collections.abc import Sequence

_PERSON = "PER|PERS|PERSONA?|NAME|NOMBRE"
_PATIENT = "(NAME_)?PATIENT(_NAME)?|(NOMBRE_)?PACIENTE|NOMBRE_SUJETO.*"
_PLACE = "TERRITORIO|GPE|LOC|LOCATION|LUGAR|ADDRESS"
_ORGANISATION = "ORG|ORGANI[SZ]ATION|INSTITUCION|INSTITUTION|CORPORATION|COMPANY"
_PHONE = "(NUMERO_)?TELEFONO|(TELE)?PHONE(_NUMBER)?|TEL|CONTACT"
# For each kind, the usual names of its label, best first.
KINDS: dict[str, tuple[str, ...]] = {
    "patient": (_PATIENT, _PERSON),
    "staff": ("(NAME_)?(DOCTOR|STAFF|HCW)(_NAME)?|MEDICO|NOMBRE_PERSONAL.*", _PERSON),
    "person": (_PERSON, _PATIENT),
    "title": ("(NAME_)?TITLE",),
    "relative": ("RELATIVES?|FAMILIAR.*",),
    "age": ("AGE|EDAD.*",),
    "sex": ("SEX|GENDER|SEXO.*",),
    "profession": ("PROFESS?ION|OCCUPATION|JOB",),
    "nationality": ("NATIONALITY|NORP|DEM", "MISC"),
    "date": ("DATE|DATE_?TIME|FECHAS?",),
    "street": ("(LOCATION_)?STREET|CALLE|DIRECCION", "ADDRESS", _PLACE),
    "postcode": ("(LOCATION_)?ZIP|POSTCODE|CODIGO_POSTAL", "TERRITORIO"),
    "city": ("(LOCATION_)?CITY|CIUDAD", _PLACE),
    "region": ("(LOCATION_)?STATE|REGION|PROVINCIA", _PLACE, "(LOCATION_)?CITY"),
    "country": ("(LOCATION_)?COUNTRY|PAIS", _PLACE),
    "hospital": ("(LOCATION_)?HOSPITAL", _ORGANISATION),
    "health_centre": ("CENTRO_SALUD", "(LOCATION_)?HOSPITAL", _ORGANISATION),
    "ward": ("(LOCATION_)?(WARD|ROOM|BED)", "(LOCATION_)?HOSPITAL"),
    "organisation": (f"(LOCATION_)?({_ORGANISATION})",),
    "email": ("E_?MAIL(_ADDRESS)?|CORREO.*", "CONTACT"),
    "url": ("URL", "CONTACT"),
    "phone": (_PHONE,),
    "fax": ("(NUMERO_)?FAX", _PHONE),
    "id": ("MEDICAL_?RECORD|MRN|ID_(SUJETO|PACIENTE).*", "ID|IDNUM|CODE"),
}
# Names that people type, or that Faker has, for a locale that Babel calls otherwise.
_OTHER_NAMES = {"en_UK": "en_GB", "no_NO": "nb_NO", "dk_DK": "da_DK", "fr_QC": "fr_CA"}
_IN_FAKER = {"nb_NO": "no", "sw_KE": "sw", "sw_TZ": "sw", "la_VA": "la"}


def usual_labels(labels: Sequence[str]) -> dict[str, str]:
    """A kind with no label is left out, and so written as plain text."""
    found = {
        kind: [
            label for name in names for label in labels if re.fullmatch(name, plain_label(label))
        ]
        for kind, names in KINDS.items()
    }
    return {kind: fitting[0] for kind, fitting in found.items() if fitting}


def plain_label(label: str) -> str:
    return label.upper().replace("-", "_").translate(str.maketrans("ÁÉÍÓÚ", "AEIOU"))


def known_locale(name: str) -> str:
    """A language and a country that Babel can parse: `es-es`, `es` and `es_ES.UTF-8` are `es_ES`.

    Raises ValueError. Faker is slow to import, and most plans need none.
    """
    import babel
    from babel.core import get_global, parse_locale
    from faker.config import AVAILABLE_LOCALES

    try:
        language, country, script, *_ = parse_locale(name.strip().replace("-", "_"))
        if not country:
            likely = get_global("likely_subtags")
            country = parse_locale(likely.get(f"{language}_{script}") or likely[language])[1]
        locale = _OTHER_NAMES.get(f"{language}_{country}", f"{language}_{country}")
        # Faker has one script for each, so text in another would get the wrong names and months.
        own_script = babel.Locale.parse(locale).script
        is_in_script = script is None or own_script in (None, script)
        if is_in_script and (locale in AVAILABLE_LOCALES or locale in _IN_FAKER):
            return locale
    except (KeyError, ValueError, babel.UnknownLocaleError):
        pass
    raise ValueError("give a language and a country that Faker has, such as en_GB or es_ES")


def faker_locale(locale: str) -> str:
    """Faker's name for a `known_locale`. Babel knows that name too."""
    return _IN_FAKER.get(locale, locale)
