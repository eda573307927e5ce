"""The signs of a gross misfit. benchmarks/misfit.py measures them on text that fits, and not."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from secfedner.data.common_words import language_of
from secfedner.redact.fit.evidence import Evidence, Tally
from secfedner.redact.fit.languages import commonest_words, language_name, uses_latin_letters

# Less text than this is never judged.
LEAST_WORDS = 200
# A rate must pass its limit by so many standard errors.
_ERRORS = 2.5
_LEAST_NAMES_LEFT, _MOST_NAMES_LEFT = 10, 0.3
# A list of names has many doubtful words, but many spans too.
_MOST_MISTAKES_A_SPAN = 0.75
# A list of addresses rightly loses its "of" and "the", but the model is then sure of itself.
_MOST_COMMONEST_REMOVED, _SOME_DOUBT = 0.1, 0.05
_LEAST_FOREIGN_WORDS, _SLIGHT_DOUBT = 30, 0.02
# English shorthand has Italian's "per" and "non" again and again, but few of its other words.
_LEAST_DIFFERENT_WORDS, _MOST_OTHER_SCRIPT = 12, 0.5
# A smaller part of the text counts only if names are seen to be left in it.
_LEAST_PART = 0.05


class Misfit(NamedTuple):
    """A part of the text that the model does not fit."""

    locale: str | None
    place: str  # where that part begins
    signs: dict[str, str]  # by its name, each sign as a clause that quotes no text


class Judge:
    """Reads the signs in the evidence."""

    def __init__(
        self, own_locale: str | None, planned_locale: str | None, counts_names: bool
    ) -> None:
        """A starter has a locale of its own. Another model may have its plan's."""
        self._planned, self._expected = planned_locale, own_locale or planned_locale
        self._own, self._counts_names = own_locale, counts_names

    def misfits(self, evidence: Evidence) -> Iterator[Misfit]:
        """The largest first. Each language is judged apart, so that no other can hide it."""
        total = sum(tally.words for tally in evidence.values())
        for locale, tally in _parts(evidence):
            if tally.words >= LEAST_WORDS:
                signs = dict(self._names(tally))
                if tally.words >= _LEAST_PART * total:
                    signs |= self._others(locale, tally)
                if signs:
                    yield Misfit(locale, tally.place, signs)

    def _names(self, tally: Tally) -> Iterator[tuple[str, str]]:
        left, names = len(tally.names_left), len(tally.names)
        is_enough = self._counts_names and left >= _LEAST_NAMES_LEFT
        if is_enough and lower_bound(left, names) > _MOST_NAMES_LEFT:
            yield "names", f"it leaves {left:,} of the {names:,} names that simple rules can see"

    def _others(self, locale: str | None, tally: Tally) -> Iterator[tuple[str, str]]:
        is_own = bool(self._own and locale and language_of(self._own) == language_of(locale))
        doubt = lower_bound(tally.doubt, tally.words)
        if self._own and _is_foreign(locale, tally, self._own):
            yield "language", f"it is the starter for {language_name(self._own)}"
        # A plan names one language, but its sites may have had others.
        elif self._planned and _is_foreign(locale, tally, self._planned) and doubt > _SLIGHT_DOUBT:
            yield "language", f"its plan is for {language_name(self._planned)}"
        elif self._expected and _is_in_another_script(tally, self._expected):
            yield "language", f"it is for {language_name(self._expected)}, in Latin letters"
        removed = lower_bound(tally.commonest_removed, tally.commonest)
        # A starter with no sentences in its own language says itself that it removes much.
        if not is_own and removed > _MOST_COMMONEST_REMOVED and doubt > _SOME_DOUBT:
            share = tally.commonest_removed / tally.commonest
            yield "words", f"it removes {share:.0%} of the language's commonest words"
        if doubt > _SOME_DOUBT and tally.doubt > _MOST_MISTAKES_A_SPAN * tally.spans:
            mistakes = 100 * tally.doubt / tally.words
            yield "doubt", f"by its own estimate, it makes {mistakes:.0f} mistakes in 100 words"


def _is_foreign(locale: str | None, tally: Tally, own: str) -> bool:
    # With no list of its words, the model's own language would pass for a neighbour's.
    if not (locale and commonest_words(own)):
        return False
    is_enough = tally.commonest >= _LEAST_FOREIGN_WORDS
    is_varied = len(tally.commonest_seen) >= _LEAST_DIFFERENT_WORDS
    return language_of(locale) != language_of(own) and is_enough and is_varied


def _is_in_another_script(tally: Tally, own: str) -> bool:
    """This also tells the languages that have no list here."""
    is_mostly = lower_bound(tally.other_script, tally.words) > _MOST_OTHER_SCRIPT
    return is_mostly and uses_latin_letters(own)


def _parts(evidence: Evidence) -> Iterator[tuple[str | None, Tally]]:
    """Passages whose language cannot be told are also tried as part of the largest language."""
    locales = sorted(filter(None, evidence), key=lambda locale: -evidence[locale].words)
    for locale in locales:
        yield locale, evidence[locale]
    if None in evidence:
        if locales:
            both = Tally(place=evidence[None].place)
            both.add(evidence[locales[0]])
            both.add(evidence[None])
            yield locales[0], both
        yield None, evidence[None]


def lower_bound(count: float, total: int) -> float:
    """Wilson's bound on a rate."""
    if not total:
        return 0.0
    count, square = min(count, total), _ERRORS**2
    spread = _ERRORS * math.sqrt(count * (total - count) / total + square / 4)
    return (count + square / 2 - spread) / (total + square)
