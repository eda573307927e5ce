"""Realistic stand-ins that give nothing away.

The key, the subject and the original fix a row of candidates. The surrogate is the first that shows
no part of what the subject's notes lose, and that stands for nothing else in them. So the other
notes matter only where they rule a candidate out.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from secfedner.redact.draws import Draws
from secfedner.redact.key import Key
from secfedner.redact.lexicon import PARTICLES, TITLES, cased_like, fold
from secfedner.redact.memory import Row, ScopeMemory
from secfedner.redact.originals import (
    SYLLABLES,
    Original,
    Parts,
    letters_of,
    originals_of,
    spelt_out,
)
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Record, Scan

# The "'s" of "Olarte's" is no part of the name.
_NAME_PART = regex.compile(
    r"(?!(?<=\p{L}['\u2019])[sS]\b)[\p{L}\p{M}]+(?:['\u2019](?![sS]\b)[\p{L}\p{M}]+)?|\p{N}"
)
_NAME_FOLLOWS = regex.compile(r"\.?\s+\p{L}")
_LEADING_WORD = regex.compile(r"\b(\p{Ll}+)\s+(?=\p{L})")
_TRIES = 50


class _Slot(NamedTuple):
    """What gets one surrogate, however it is spelt: a value, a part of a name, or its initials."""

    kind: str
    letters: str
    beside: str = ""  # the name that initials stand with


class _Choice(NamedTuple):
    """A candidate, and its place in the row."""

    attempt: int
    text: str


class _NamePart(NamedTuple):
    """A piece of a name that is replaced. Its `kind` is name, given name or initials."""

    start: int
    text: str
    kind: str


_Choices = dict[_Slot, _Choice]


class Surrogates:
    """`learn` from all of a subject's records. Then `begin` each, and ask `of` its values."""

    def __init__(self, profile: Profile, locale: str, key: Key) -> None:
        self._profile, self._locale, self._key = profile, locale, key
        operators = (profile.default, *profile.operators.values())
        self._is_used = any(name.startswith("surrogate") for name in operators)
        self._originals = ScopeMemory(list)
        self._chosen = ScopeMemory(_choices_from)
        self._changed = set[str]()  # the scopes that have learnt since they last chose
        self._subject, self._choices = "", _Choices()

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self._locale)

    def learn(self, record: Record, scans: Sequence[Scan]) -> None:
        scope = record.scope
        if self._is_used and scope:
            self._originals.add(scope, originals_of(record, scans, self._profile))
            self._changed.add(scope)

    def forget(self) -> None:
        self._originals.forget()
        self._chosen.forget()
        self._changed, self._choices = set(), {}

    def begin(self, record: Record, scans: Sequence[Scan], subject: str) -> None:
        """A record that shares its names with no other needs no `learn`."""
        if not self._is_used:
            return
        self._subject, scope = subject, record.scope
        if scope is None or scope not in self._originals:
            self._choices = self._choose(sorted(originals_of(record, scans, self._profile)), {})
            return
        if scope in self._changed:
            originals = list(map(Original._make, self._originals.rows(scope)))
            choices = self._choose(originals, _choices_from(self._chosen.rows(scope)))
            self._chosen.remove(scope)
            self._chosen.add(scope, choices.items())
            self._changed.remove(scope)
        self._choices = self._chosen.opened(scope)

    def of(self, text: str, kind: str) -> str | None:
        """None if there is no safe one."""
        if kind == "name":
            return self._name(text)
        slot = _Slot(kind, letters_of(text))
        if slot not in self._choices:
            return None
        attempt, new = self._choices[slot]
        if kind == "id":
            # Each spelling keeps its own punctuation.
            return self._candidate(slot, text, attempt)
        if kind not in ("email", "url") and (text.isupper() or text.islower()):
            return cased_like(text, new)
        return new

    def _name(self, text: str) -> str | None:
        """Part by part, so that "Ms Olarte" and "Remedios Olarte" get the same surname."""
        name = _without_particles(text)
        parts = list(self._parts(name))
        slots = _slots_of(parts)
        if not parts or any(slot not in self._choices for slot in slots):
            return None
        pieces, done, initials = [], 0, 0
        for part, slot in zip(parts, slots, strict=True):
            new = self._choices[slot].text
            if part.kind == "initials":
                new, initials = new[initials], initials + 1
            elif part.kind == "given name" and not SYLLABLES.match(new):
                pieces.append(" ")
            pieces += [name[done : part.start], cased_like(part.text, new)]
            done = part.start + len(part.text)
        return "".join(pieces) + name[done:]

    def _parts(self, name: str) -> Iterator[_NamePart]:
        """All but the titles that it opens with."""
        is_opening = True
        for match in _NAME_PART.finditer(name):
            start, part = match.start(), match[0]
            if is_opening and fold(part) in TITLES and _NAME_FOLLOWS.match(name, match.end()):
                continue
            if SYLLABLES.match(part):
                surname = self._draws.surname_in(part) if is_opening else part
                yield _NamePart(start, surname, "name")
                if surname != part:
                    yield _NamePart(start + len(surname), part[len(surname) :], "given name")
            else:
                yield _NamePart(start, part, "initials" if len(part) == 1 else "name")
            is_opening = False

    def _wanted(self, originals: Iterable[Original]) -> dict[_Slot, list[str]]:
        """Each slot, with its spellings."""
        wanted: dict[_Slot, list[str]] = {}
        for text, kind, _ in originals:
            if kind == "name":
                parts = list(self._parts(_without_particles(text)))
                initials = "".join(part.text for part in parts if part.kind == "initials")
                for part, slot in zip(parts, _slots_of(parts), strict=True):
                    spelling = initials if part.kind == "initials" else part.text
                    wanted.setdefault(slot, []).append(spelling)
            elif kind:
                wanted.setdefault(_Slot(kind, letters_of(text)), []).append(text)
        return wanted

    def _choose(self, originals: Sequence[Original], earlier: _Choices) -> _Choices:
        """An earlier choice stays while it is safe. No second try takes another's first."""
        wanted = self._wanted(originals)
        if not wanted:
            return {}
        names = [each.text for each in originals if each.is_person]
        removed = Parts((each.text for each in originals), names)
        for name in names:
            removed.add_characters(name)
        choices, taken = _Choices(), set[_Slot]()

        def offer(slot: _Slot, choice: _Choice) -> None:
            kind = "name" if slot.kind == "given name" else slot.kind
            claim = _Slot(kind, letters_of(choice.text), slot.beside)
            if claim not in taken and self._is_safe(choice.text, slot, wanted[slot], removed):
                taken.add(claim)
                choices[slot] = choice

        respelt = _respelt(wanted)
        for slot, choice in earlier.items():
            if slot not in respelt:
                offer(slot, choice)
        waiting = sorted(wanted.keys() - respelt.keys())
        for attempt in range(_TRIES):
            waiting = [slot for slot in waiting if slot not in choices]
            for slot in waiting:
                offer(slot, _Choice(attempt, self._candidate(slot, wanted[slot][0], attempt)))
        return choices | {slot: choices[own] for slot, own in respelt.items() if own in choices}

    def _candidate(self, slot: _Slot, old: str, attempt: int) -> str:
        purpose = f"initials beside {slot.beside}" if slot.kind == "initials" else slot.kind
        seed = self._key.number("surrogate", self._subject, purpose, slot.letters, attempt)
        return self._draws.of(slot.kind, old, seed, attempt)

    def _is_safe(self, new: str, slot: _Slot, spellings: list[str], removed: Parts) -> bool:
        if not new or letters_of(new) == slot.letters:
            return False
        if slot.kind == "initials":
            return not set(letters_of(new)) & set(slot.letters)
        if slot.kind in ("name", "given name"):
            # A name of two letters may be inside others' surrogates, but not inside its own.
            return slot.letters not in letters_of(new) and not removed.shown_by(new)
        # The hosts are the same few for every original.
        if slot.kind == "email":
            new = new.rpartition("@")[0]
        elif slot.kind == "url":
            new = new.rpartition("/")[2]
        shown = Parts(spellings, spellings).shown_by(new) | removed.shown_by(new)
        return not shown or shown <= self._draws.usual_words(slot.kind)


def _without_particles(name: str) -> str:
    """A word like "de" or "van" would show where a family is from."""
    name = unicodedata.normalize("NFC", name)
    return _LEADING_WORD.sub(lambda word: "" if word[1] in PARTICLES else word[0], name)


def _slots_of(parts: Sequence[_NamePart]) -> list[_Slot]:
    """A name's initials are drawn together, so nothing shows that a letter came twice anywhere."""
    letters = "".join(fold(part.text) for part in parts if part.kind == "initials")
    beside = next((letters_of(part.text) for part in parts if part.kind != "initials"), "")
    # One character may fold to several, and a slot's initials must be as many in each spelling.
    count = sum(part.kind == "initials" for part in parts)
    initials = _Slot("initials", letters, f"{beside} {count}")
    return [
        initials if part.kind == "initials" else _Slot(part.kind, letters_of(part.text))
        for part in parts
    ]


def _respelt(wanted: dict[_Slot, list[str]]) -> dict[_Slot, _Slot]:
    """The names that are others' with the umlauts spelt out: Mr Mueller is Mr Müller."""
    found = {}
    for slot, spellings in wanted.items():
        for spelling in spellings:
            other = _Slot("name", letters_of(spelt_out(spelling)))
            if slot.kind == "name" and other != slot and other in wanted:
                found[other] = slot
    return found


def _choices_from(rows: list[Row]) -> _Choices:
    return {_Slot._make(slot): _Choice._make(choice) for slot, choice in rows}
