"""Write invented, labelled notes. They follow from the locale, the labels and the seed alone."""

import datetime
import re
import string
import tomllib
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import TypeVar

import babel
from babel.core import get_global
from babel.dates import format_date
from faker import Faker
from faker.config import AVAILABLE_LOCALES

from secfedner.data.document import Document, Entity

_Choice = TypeVar("_Choice")
_SLOT = re.compile(r"<(?:(\w+):)?(\w+)>|\{(\w+)\}|\{([^{}]*)\}|#")
# The values that are Faker's own methods.
_FAKERS = {
    **{name: name for name in ("company", "street_address", "postcode", "url", "word")},
    "given": "first_name",
    "family": "last_name",
    "town": "city",
    "filler": "sentence",
}
# Names from these join the locale's own.
_ABROAD = ("en_US", "en_IN", "de_DE", "fr_FR", "it_IT", "es_ES", "nl_NL", "pt_BR", "sv_SE", "pl_PL")


@cache
def rules_for(language: str) -> dict[str, list[str]]:
    paths = (files(__package__) / f"{name}.toml" for name in ("common", language))
    rules: dict[str, list[str]] = {}
    for path in paths:
        rules |= tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
    return rules


def generate_notes(locale: str, labels: Mapping[str, str], count: int, seed: int) -> list[Document]:
    """`labels` maps kinds of entity to labels. A kind that it lacks is written as plain text."""
    writer = _Writer(locale, labels, seed)
    return [writer.note() for _ in range(count)]


class _Writer:
    """Expands the grammar's templates into a text, and notes where its entities lie."""

    def __init__(self, locale: str, labels: Mapping[str, str], seed: int) -> None:
        self._rules, self._labels = rules_for(locale.partition("_")[0]), labels
        self._values = _Values(locale, seed)
        self._pick = self._values.pick
        self._text, self._entities = "", list[Entity]()

    def note(self) -> Document:
        self._text, self._entities = "", []
        self._expand("note")
        return Document(text=self._text, entities=tuple(self._entities))

    def _expand(self, name: str) -> None:
        if name not in self._rules:
            self._add(self._values.of(name))
            return
        template, at = self._pick(self._rules[name]), 0
        for slot in _SLOT.finditer(template):
            self._add(template[at : slot.start()])
            at, start = slot.end(), len(self._text)
            kind, entity, rule, choices = slot.groups()
            if entity or rule:
                self._expand(entity or rule)
            else:
                self._add(self._values.digits(self._pick((choices or "#").split("|"))))
            if label := self._labels.get(kind or entity):
                self._entities.append(Entity(start, len(self._text), label, self._text[start:]))
        self._add(template[at:])

    def _add(self, text: str) -> None:
        is_first = not self._text or self._text.endswith("\n")
        self._text += text[:1].upper() + text[1:] if is_first else text


class _Values:
    """What a template may name besides the rules: each method here, and `_FAKERS`."""

    def __init__(self, locale: str, seed: int) -> None:
        self._locale, self._names = locale, babel.Locale.parse(locale)
        self._faker = _seeded(locale, seed)
        self._between, territories = self._faker.random.randint, self._names.territories
        language = f"{self._names.language}_"
        self._akin = sorted(name for name in AVAILABLE_LOCALES if name.startswith(language))
        self._kindred, self._abroad = (
            [_seeded(name, self._between(0, 2**32)) for name in group]
            for group in (self._akin, _ABROAD)
        )
        self._countries: list[str] = sorted(
            name for code, name in territories.items() if code in get_global("territory_zones")
        )
        self._languages: list[str] = sorted(
            n for code, n in self._names.languages.items() if len(code) == 2
        )
        zones = sorted(
            zone for zone in get_global("zone_territories") if not zone.startswith("Etc")
        )
        self._big_cities: list[str] = [zone.rpartition("/")[2].replace("_", " ") for zone in zones]

    def of(self, name: str) -> str:
        make = getattr(self._faker, _FAKERS[name]) if name in _FAKERS else getattr(self, name)
        return " ".join(make().split())

    def pick(self, choices: Sequence[_Choice]) -> _Choice:
        return choices[int(self._between(0, len(choices) - 1))]

    def digits(self, text: str) -> str:
        return "".join(self.pick(string.digits) if char == "#" else char for char in text)

    def foreign_name(self) -> str:
        faker = self.pick(self._abroad)
        return f"{faker.first_name()} {faker.last_name()}"

    def foreign_family(self) -> str:
        return self.pick(self._abroad).last_name()

    def initial(self) -> str:
        return self.pick(string.ascii_uppercase)

    def brand(self) -> str:
        syllables = (self.pick("bcdfglmnprstvxz") + self.pick("aeiou") for _ in range(3))
        return "".join(syllables).title() + self.pick("nxlr")

    def job(self) -> str:
        return self._faker.job().partition(",")[0].lower()

    def region(self) -> str:
        return _region(self._faker)

    def kindred_town(self) -> str:
        return _region(self.pick(self._kindred))

    def big_city(self) -> str:
        return self.pick(self._big_cities)

    def world_city(self) -> str:
        return self.pick((self.big_city(), self._abroad[0].location_on_land()[2]))

    def own_country(self) -> str:
        return self._names.territories.get(self._locale[-2:]) or self.country()

    def kindred_country(self) -> str:
        return self._names.territories.get(self.pick(self._akin)[-2:]) or self.country()

    def country(self) -> str:
        return self.pick(self._countries)

    any_country = country

    def language(self) -> str:
        return self.pick(self._languages)

    def email(self) -> str:
        return self.pick((self._faker.free_email, self._faker.company_email))()

    def phone_number(self) -> str:
        """A few of Faker's locales have none."""
        return str(getattr(self._faker, "phone_number", self._abroad[0].phone_number)())

    def years(self) -> str:
        return str(self._between(1, 95))

    def day(self) -> str:
        return str(self._between(1, 31))

    def month(self) -> str:
        return str(self._between(1, 12))

    def dd(self) -> str:
        return self.day().zfill(2)

    def mm(self) -> str:
        return self.month().zfill(2)

    def year(self) -> str:
        return str(self._between(1970, 2030))

    def month_name(self) -> str:
        return str(self._names.months["format"]["wide"][self._between(1, 12)])

    def title_month(self) -> str:
        return self.month_name().title()

    def weekday(self) -> str:
        return str(self._names.days["format"]["wide"][self._between(0, 6)])

    def long_date(self) -> str:
        date = datetime.date(int(self.year()), int(self.month()), self._between(1, 28))
        return format_date(date, "long", self._names)

    def title_word(self) -> str:
        return self._faker.word().title()


def _seeded(locale: str, seed: int) -> Faker:
    with warnings.catch_warnings():
        # Some locales announce that they are deprecated.
        warnings.simplefilter("ignore")
        faker = Faker(locale, use_weighting=False)
    faker.seed_instance(seed)
    return faker


def _region(faker: Faker) -> str:
    return str(getattr(faker, "administrative_unit", faker.city)())
