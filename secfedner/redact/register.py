"""The people whom a job's files describe, for files that only refer to them.

A person has a key, and may have aliases, such as a record number. Each note gets the values of the
people it refers to. Everybody else is sought in one pass over its words, however many they are.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from secfedner.redact.decoding import decoded
from secfedner.redact.lexicon import (
    PARTICLES,
    TITLES,
    Entry,
    Lexicon,
    Words,
    fold,
    is_common,
    whole,
    word_before,
)
from secfedner.redact.phrases import is_filler
from secfedner.redact.profile import AUTHOR_LABEL, SUBJECT_LABEL
from secfedner.redact.word_lists import word_list

Known = tuple[str, str]  # a value, and its label
# Among everybody's numbers, a shorter one would match by chance.
_LEAST_DIGITS = 6
_LEAST_LETTERS = 4


class Register:
    """It is filled while a job checks its files, and closed before any note is searched."""

    def __init__(self) -> None:
        self.is_open = True
        self.servers: dict[str, str] = {}  # that gave out each patient's key
        self.holders: dict[str, tuple[str, ...]] = {}  # who first came with each record number
        self.left_out = set[str]()  # the keys of resources that are left out for a modifier
        self._values: dict[str, dict[Known, None]] = {}
        self._owners: dict[str, dict[str, None]] = {}  # of each alias
        self._aliases: dict[str, dict[str, None]] = {}
        self._relatives: dict[str, dict[str, None]] = {}
        self._case_numbers: dict[str, dict[Known, None]] = {}
        self._entries = set[Entry]()
        self._everybody = Lexicon(())

    def add(self, key: str, values: Iterable[Known], *, is_staff: bool) -> None:
        """`key` may be an alias whose owner comes later."""
        own = self._values.setdefault(key, {})
        for value, label in values:
            if (value, label) not in own and not is_filler(value):
                if not _is_a_token(value, label):
                    own[value, label] = None
                self._entries.update(_sought_everywhere(value, label, is_staff))

    def add_case_numbers(self, key: str, values: Iterable[Known]) -> None:
        """Those of a patient's visits and orders, which are too many to seek in others' notes."""
        self._case_numbers.setdefault(key, {}).update(dict.fromkeys(values))

    def case_numbers(self, key: str) -> list[Known]:
        return [value for each in self._keys(key) for value in self._case_numbers.get(each, ())]

    def add_alias(self, alias: str, key: str) -> None:
        self._owners.setdefault(alias, {})[key] = None
        self._aliases.setdefault(key, {})[alias] = None

    def relate(self, key: str, relative: str) -> None:
        """The relative's values are sought wherever the person's are."""
        self._relatives.setdefault(key, {})[relative] = None

    def close(self) -> None:
        self.is_open = False
        self._everybody = Lexicon(sorted(self._entries))
        self._entries.clear()

    def resolve(self, key: str) -> str:
        """An alias that two people share stands for neither."""
        owners = self._owners.get(key, {})
        return next(iter(owners)) if len(owners) == 1 else key

    def values(self, key: str) -> list[Known]:
        own = self._keys(key)
        relatives = [other for each in own for other in self._relatives.get(each, ())]
        # A newborn's RelatedPerson may only be a link to the mother's own record.
        links = [each for each in relatives if each.startswith("RelatedPerson")]
        relatives += [other for each in links for other in self._relatives.get(each, ())]
        keys = own + [each for other in relatives for each in self._keys(other)]
        return list(dict.fromkeys(value for each in keys for value in self._values.get(each, ())))

    def own_values(self, key: str) -> list[Known]:
        """Without those of relatives."""
        return list(self._values.get(key, ()))

    def _keys(self, key: str) -> list[str]:
        owners = [key, *self._owners.get(key, ())]
        return owners + [alias for owner in owners for alias in self._aliases.get(owner, ())]

    def found_in(self, stored: str) -> Iterator[Known]:
        """Anybody's names and numbers, where they cannot be everyday words."""
        if self._everybody:
            text = decoded(stored).text
            for span in self._everybody.find(Words.of(text)):
                if span.label != AUTHOR_LABEL or _is_a_name(text, span.start, span.end):
                    yield text[span.start : span.end], span.label


def _is_a_token(value: str, label: str) -> bool:
    """It is sought only whole. The parts of "e7bd41ef" would take "5 mg bd" and "EF 55%" too."""
    is_mixed = any(map(str.isdigit, value)) and len(re.findall(r"[^\W\d_]{2,}", value)) > 1
    return label == SUBJECT_LABEL and is_mixed and sum(map(str.isalnum, value)) >= _LEAST_DIGITS


def _sought_everywhere(value: str, label: str, is_staff: bool) -> Iterator[Entry]:
    """Staff appear in anybody's notes by one name. Other patients would need two."""
    if label != AUTHOR_LABEL:
        is_code = "@" in value or (label == SUBJECT_LABEL and not value.isalpha())
        is_number = not any(map(str.isalpha, value))
        if (is_code or is_number) and sum(map(str.isalnum, value)) >= _LEAST_DIGITS:
            yield from whole(value, label, "known")
        return
    parts = [part.strip(".()") for part in value.replace(",", " ").split()]
    parts = [part for part in parts if part[1:] and fold(part) not in TITLES | PARTICLES]
    parts = list(dict.fromkeys(parts[:2] + parts[-2:]))
    phrases = [" ".join(pair) for pair in itertools.permutations(parts, 2)]
    if len(parts) > 1:
        phrases.append(value)
    if is_staff:
        phrases += parts + [half for part in parts for half in part.split("-") if half[1:]]
    for phrase in phrases:
        yield from whole(phrase, label, "known")


def _is_a_name(text: str, start: int, end: int) -> bool:
    """With a thousand staff, "long", "Long" and "will long" are somebody's name."""
    words = [word for word in Words.of(text[start:end]).written if word.isalpha()]
    has_capitals = not any(word.islower() and word not in PARTICLES for word in words)
    is_rare = any(len(word) >= _LEAST_LETTERS and not is_common(fold(word)) for word in words)
    before = word_before(text, start)
    if before in TITLES and before not in ("doctor", "doctora", "miss", "ms"):
        return True
    if len(words) > 1:
        return is_rare or (has_capitals and "." not in text[start:end])
    return has_capitals and (is_rare or before in word_list("name_cues"))
