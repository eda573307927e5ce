"""Realistic stand-ins. Each follows from the key, the subject and the original alone."""

import string
from collections.abc import Callable
from functools import cached_property

import regex
from faker import Faker

from secfedner.redact.dates import cased_like
from secfedner.redact.key import Key
from secfedner.redact.lexicon import PARTICLES, TITLES, Words, fold

_NAME_PART = regex.compile(r"[\p{L}\p{M}]+(?:['\u2019][\p{L}\p{M}]+)?|\p{N}")
_NAME_FOLLOWS = regex.compile(r"\.?\s+\p{L}")
_LEADING_WORD = regex.compile(r"\b(\p{Ll}+)\s+(?=\p{L})")
_FAKERS_NAMES = {"street": "street_address", "email": "safe_email", "phone": "phone_number"}
_TRIES = 50


class Surrogates:
    """Draws stand-ins from Faker's lists for one locale."""

    def __init__(self, locale: str, key: Key) -> None:
        self._faker, self._key = Faker(locale), key

    def of(self, text: str, kind: str, subject: str) -> str | None:
        """None if no stand-in could be made that differs from the text."""
        try:
            if kind == "name":
                name = _LEADING_WORD.sub(lambda w: "" if w[1] in PARTICLES else w[0], text)
                new = _NAME_PART.sub(lambda part: self._name_part(part, subject), name)
            elif kind == "id":
                new = self._drawn(text, kind, subject, lambda: self._same_shape(text))
            else:
                new = self._drawn(text, kind, subject, self._maker(kind))
                if kind not in ("email", "url") and (text.isupper() or text.islower()):
                    new = cased_like(text, new)
        except LookupError:
            return None
        return new if _letters(new) != _letters(text) else None

    def _maker(self, kind: str) -> Callable[[], str]:
        if kind == "url":
            # Other hosts may be somebody's.
            return lambda: (
                f"https://{self._faker.safe_domain_name()}/{self._faker.lexify('??????')}"
            )
        make = getattr(self._faker, _FAKERS_NAMES.get(kind, kind))
        return lambda: " ".join(make().split())

    def _drawn(self, text: str, kind: str, subject: str, make: Callable[[], str]) -> str:
        letters = _letters(text)
        for attempt in range(_TRIES):
            self._faker.seed_instance(
                self._key.number("surrogate", subject, kind, letters, attempt)
            )
            new = make()
            if new and letters not in (_letters(new), *Words.of(new).folded):
                return new
        raise LookupError

    def _name_part(self, match: regex.Match[str], subject: str) -> str:
        """Part by part, so that "Ms Olarte" and "Remedios Olarte" get the same surname."""
        part = match[0]
        if fold(part) in TITLES and _NAME_FOLLOWS.match(match.string, match.end()):
            return part
        if len(part) == 1:
            return self._drawn(part, "initial", subject, lambda: self._same_shape(part))
        make = getattr(self._faker, self._first_names.get(fold(part), "last_name"))
        return cased_like(part, self._drawn(part, "name", subject, lambda: make().split()[-1]))

    def _same_shape(self, text: str) -> str:
        return "".join(map(self._same_kind, text))

    def _same_kind(self, char: str) -> str:
        choose: Callable[[str], str] = self._faker.random.choice
        if char.isnumeric():
            return choose(string.digits)
        return cased_like(char, choose(string.ascii_lowercase)) if char.isalpha() else char

    @cached_property
    def _first_names(self) -> dict[str, str]:
        """Faker's method for each given name that the locale knows, which keeps the gender."""
        people = self._faker.first_name.__self__  # type: ignore[attr-defined]
        found: dict[str, str] = {}
        for gender in ("", "_male", "_female"):
            names = getattr(people, f"first_names{gender}", ())
            found |= {fold(name): f"first_name{gender}" for name in names}
        return found


def _letters(text: str) -> str:
    return "".join(Words.of(text).folded)
