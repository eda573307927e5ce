"""Invented values of each kind, from Faker's lists for one locale. A seed fixes each of them."""

import string
from collections import Counter
from functools import cached_property

from secfedner.data.generated.kinds import faker_locale
from secfedner.redact.lexicon import cased_like, fold
from secfedner.redact.originals import SYLLABLES, words_of
from secfedner.redact.telephone import out_of_use

_FAKERS_NAMES = {"street": "street_address", "email": "safe_email"}
# After so many tries, the list of names is taken to be used up, and two names are joined.
_SINGLE_NAMES = 12
_SAMPLE = 30


class Draws:
    """Draws the candidates for a surrogate."""

    def __init__(self, locale: str) -> None:
        from faker import Faker

        self._faker, self._region = Faker(faker_locale(locale)), locale[-2:]
        self._usual_words: dict[str, frozenset[str]] = {}

    def of(self, kind: str, old: str, seed: int, attempt: int) -> str:
        """Empty if this seed gives none. `old` gives a name its gender, and an id its shape."""
        self._faker.seed_instance(seed)
        if kind in ("name", "given name"):
            return self._name(old, kind, attempt)
        if kind == "initials":
            return "".join(map(self._initial, old))
        if kind == "id":
            return "".join(map(self._same_kind, old))
        if kind == "phone":
            return self._phone()
        if kind == "url":
            # Other hosts may be somebody's.
            return f"https://{self._faker.safe_domain_name()}/{self._faker.lexify('??????')}"
        return " ".join(getattr(self._faker, _FAKERS_NAMES.get(kind, kind))().split())

    def usual_words(self, kind: str) -> frozenset[str]:
        """Those that say nothing, since most draws have them, such as a country's dialling code."""
        if kind not in self._usual_words:
            draws = (self.of(kind, "", seed, 0) for seed in range(_SAMPLE))
            counts = Counter(word for draw in draws for word in words_of(draw))
            usual = {word for word, count in counts.items() if 2 * count > _SAMPLE}
            self._usual_words[kind] = frozenset(usual)
        return self._usual_words[kind]

    def has_name(self, word: str) -> bool:
        """Whether a folded word is a given name or a surname of the locale."""
        return word in self._first_names or word in self._folded_surnames

    def surname_in(self, name: str) -> str:
        """The start of a name that has no spaces. If no list has it, it is guessed by length."""
        for length in (3, 2, 1):
            if name[:length] in self._surnames:
                return name[:length]
        return name if len(name) < 3 else name[: len(name) // 2]

    def _name(self, old: str, kind: str, attempt: int) -> str:
        usual = "last_name" if kind == "name" else "first_name"
        make = getattr(self._faker, self._first_names.get(fold(old), usual))
        names = [make().split()[-1] for _ in range(1 if attempt < _SINGLE_NAMES else 2)]
        return "".join(names) if SYLLABLES.match(names[0]) else "-".join(names)

    def _initial(self, old: str) -> str:
        if old.isnumeric() or fold(old).isascii():
            return self._same_kind(old)
        return self._faker.first_name()[0]

    def _same_kind(self, char: str) -> str:
        if char.isnumeric():
            return str(self._faker.random.choice(string.digits))
        if char.isalpha():
            return cased_like(char, self._faker.random.choice(string.ascii_lowercase))
        return char

    def _phone(self) -> str:
        if hasattr(self._faker, "phone_number"):
            number = " ".join(self._faker.phone_number().split())
        else:
            number = self._faker.numerify("0### ### ####")
        return out_of_use(number, self._region) or ""

    @cached_property
    def _people(self) -> object:
        return self._faker.first_name.__self__  # type: ignore[attr-defined]

    @cached_property
    def _surnames(self) -> frozenset[str]:
        return frozenset(getattr(self._people, "last_names", ()))

    @cached_property
    def _folded_surnames(self) -> frozenset[str]:
        return frozenset(map(fold, self._surnames))

    @cached_property
    def _first_names(self) -> dict[str, str]:
        """Faker's method for each given name that the locale knows, which keeps the gender."""
        found: dict[str, str] = {}
        for gender in ("", "_male", "_female"):
            names = getattr(self._people, f"first_names{gender}", ())
            found |= {fold(name): f"first_name{gender}" for name in names}
        return found
