"""The lists that stand-ins are drawn from.

A model that is trained on narrow lists learns the lists. So each is a mix of the locale's own
words, of famous and rare ones from everywhere, and of invented ones.
"""

import string
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import accumulate
from random import Random
from typing import TypeVar

from secfedner.data.common_words import COMMON_WORDS, folded
from secfedner.vocab.stand_ins.rules import generic_words, word_file
from secfedner.vocab.stand_ins.sources import Names, sources_for, unaccented

Draw = Callable[[Random], str]
_Item = TypeVar("_Item")

# By their frequency, the first words are everyday ones, and hardly ever names. Up to the second
# rank, a name is as famous as any. One that the language lacks counts as the third.
_EVERYDAY, _FAMOUS, _UNKNOWN = 1000, 5000, 300_000


def _evenly(words: Sequence[str]) -> Draw:
    return lambda random: words[int(random.random() * len(words))]


def _by_weight(items: Sequence[_Item], weights: Iterable[float]) -> Callable[[Random], _Item]:
    sums = list(accumulate(weights))
    return lambda random: items[bisect(sums, random.random() * sums[-1], hi=len(sums) - 1)]


def _mix(*shares: tuple[float, Draw]) -> Draw:
    choose = _by_weight([draw for _, draw in shares], [share for share, _ in shares])
    return lambda random: choose(random)(random)


def _spliced(draw: Draw) -> Draw:
    """A word that no list has: the start of one word, and the end of another."""

    def splice(random: Random) -> str:
        first, second = draw(random), draw(random)
        return first[: (len(first) + 1) // 2] + second[len(second) // 2 :]

    return splice


def _hyphenated(draw: Draw) -> Draw:
    """Now and then double-barrelled, since a file that gives the words may have such as one."""
    return _mix((0.96, draw), (0.04, lambda random: f"{draw(random)}-{draw(random)}"))


def _letters(fewest: int, most: int) -> Draw:
    return lambda random: "".join(
        random.choices(string.ascii_lowercase, k=random.randint(fewest, most))
    )


def _fame(rank: int | None) -> float:
    is_known = rank is not None and rank > _EVERYDAY
    return 1 / max(rank or 0, _FAMOUS) if is_known else 1 / _UNKNOWN


def _wide(names: Names) -> Draw:
    own = _evenly(names.own)
    if not names.elsewhere:
        return _mix((0.8, own), (0.2, _spliced(own)))
    famous, rare = _by_weight(names.elsewhere, map(_fame, names.ranks)), _evenly(names.elsewhere)
    return _mix((0.25, own), (0.3, famous), (0.3, rare), (0.15, _spliced(rare)))


class Lists:
    """One locale's. Each list of `blanks.LISTS` is an attribute, and is built when first used."""

    def __init__(self, locale: str) -> None:
        self._language, self._sources = locale.partition("_")[0], sources_for(locale)

    @cached_property
    def given(self) -> Draw:
        return _hyphenated(_mix((0.9, self._given_names), (0.1, self._surnames)))

    @cached_property
    def surname(self) -> Draw:
        return _hyphenated(_mix((0.1, self._given_names), (0.9, self._surnames)))

    @cached_property
    def name(self) -> Draw:
        return _mix((0.3, self._given_names), (0.7, self._surnames))

    @cached_property
    def town(self) -> Draw:
        return _hyphenated(self._mostly_own(self._sources.towns, _wide(self._sources.towns)))

    @cached_property
    def country(self) -> Draw:
        return _evenly(self._sources.countries)

    @cached_property
    def organisation(self) -> Draw:
        surname = _wide(self._sources.surnames)
        made_up = _mix((0.4, self.town), (0.15, surname), (0.45, self.word))
        return self._with_famous("organisations", 0.25, made_up)

    @cached_property
    def acronym(self) -> Draw:
        """For an organisation in capitals."""
        return _mix((0.5, _letters(2, 4)), (0.5, self.organisation))

    @cached_property
    def street(self) -> Draw:
        return _mix((0.5, self.name), (0.25, self.town), (0.25, self.word))

    @cached_property
    def month(self) -> Draw:
        own = self._sources
        shares = (0.8, own.months), (0.1, own.short_months), (0.1, own.weekdays)
        return _mix(*((share, _evenly(words)) for share, words in shares))

    @cached_property
    def numeral(self) -> Draw:
        words = word_file("generic")["numerals"].get(self._language)
        return _evenly(words.split()) if words else self.word

    @cached_property
    def job(self) -> Draw:
        return _evenly(self._sources.jobs)

    @cached_property
    def word(self) -> Draw:
        words = self._sources.words[_EVERYDAY:]
        if not words:
            return self.name
        rare = _evenly(words)
        return _mix((0.35, _evenly(words[:COMMON_WORDS])), (0.45, rare), (0.2, _spliced(rare)))

    @cached_property
    def code(self) -> Draw:
        return _letters(2, 4)

    @cached_property
    def login(self) -> Draw:
        def login(random: Random) -> str:
            lead = random.choice(("", self.given(random)[0], self.given(random)))
            return unaccented(lead + self.surname(random))

        return login if self._sources.surnames.elsewhere else _letters(4, 10)

    @cached_property
    def people(self) -> frozenset[str]:
        """All given names and surnames here, `folded`, but for particles and kinship words."""
        given, surnames, famous = (
            self._sources.given_names,
            self._sources.surnames,
            word_file("famous"),
        )
        names = [*given.own, *given.elsewhere, *surnames.own, *surnames.elsewhere]
        names += f"{famous['given_names']} {famous['surnames']}".split()
        return (
            frozenset(map(folded, names)) - generic_words("particles") - generic_words("relative")
        )

    @cached_property
    def _given_names(self) -> Draw:
        names = self._sources.given_names
        return self._mostly_own(names, self._with_famous("given_names", 0.08, _wide(names)))

    @cached_property
    def _surnames(self) -> Draw:
        names = self._sources.surnames
        return self._mostly_own(names, self._with_famous("surnames", 0.22, _wide(names)))

    def _mostly_own(self, names: Names, others: Draw) -> Draw:
        """English is written about people and places everywhere, and other languages less so."""
        if self._language == "en" or not names.elsewhere:
            return others
        ranks = dict(zip(names.elsewhere, names.ranks, strict=True))
        usual = _by_weight(names.own, (_fame(ranks.get(word)) for word in names.own))
        return _mix((0.35, usual), (0.25, _evenly(names.own)), (0.4, others))

    def _with_famous(self, section: str, share: float, others: Draw) -> Draw:
        if not self._sources.surnames.elsewhere:
            return others
        return _mix((share, _evenly(word_file("famous")[section].split())), (1 - share, others))


@cache
def lists_for(locale: str) -> Lists:
    return Lists(locale)
