"""Which language a passage is in, by the share that each language's commonest words have of it."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

import regex

from secfedner.data.common_words import language_of
from secfedner.redact.public_lists import kept_in_the_cache

# Each with its usual locale. All of them put spaces between their words.
_LOCALES = (
    *("en_US", "es_ES", "de_DE", "fr_FR", "it_IT", "pt_PT", "nl_NL", "pl_PL", "sv_SE", "da_DK"),
    *("no_NO", "fi_FI", "cs_CZ", "hu_HU", "ro_RO", "tr_TR", "el_GR", "ru_RU", "uk_UA"),
)
_COMMONEST = 100
_LEAST_WORDS, _LEAST_SHARE = 3, 0.15
# Past this share, the other languages' lists need not be read.
_SURE_SHARE = 0.3


@kept_in_the_cache
def commonest_words(locale: str) -> frozenset[str]:
    """In lower case. One letter is no sign of a language, since shorthand is full of those."""
    import wordfreq

    path = wordfreq.available_languages("small").get(language_of(locale))
    # wordfreq's own look-ups would keep each language's whole list in memory.
    words = islice(chain.from_iterable(wordfreq.read_cBpack(path) if path else ()), _COMMONEST)
    return frozenset(word for word in words if len(word) > 1 and word.isalpha())


def candidates(expected: str | None) -> tuple[str, ...]:
    """The locales to tell apart. The expected one comes first, and so wins a tie."""
    if not expected:
        return _LOCALES
    return expected, *(each for each in _LOCALES if language_of(each) != language_of(expected))


def locale_of(words: Counter[str], locales: Sequence[str]) -> str | None:
    """For words in lower case. None if no language stands out, as in a table or in shorthand."""
    total, best, most = words.total(), None, 0
    if total < _LEAST_WORDS:
        return None
    for locale in locales:
        found = sum(words[word] for word in words.keys() & commonest_words(locale))
        if found > most:
            best, most = locale, found
        if most > _SURE_SHARE * total:
            break
    return best if most >= max(_LEAST_WORDS, _LEAST_SHARE * total) else None


def language_name(locale: str) -> str:
    import babel

    return str(babel.Locale.parse(locale).get_language_name("en"))


def uses_latin_letters(locale: str) -> bool:
    import babel

    own_name = str(babel.Locale.parse(locale).language_name)
    return bool(regex.match(r"\p{Latin}", own_name))
