"""Names that rules can vouch for. They are a sample of a text's names, and far from all of them."""

from collections.abc import Iterator, Mapping

import regex

from secfedner.data.common_words import folded, frequent_words
from secfedner.data.generated.kinds import faker_locale
from secfedner.data.tokenise import Offsets
from secfedner.redact.public_lists import common_words, kept_in_the_cache
from secfedner.redact.word_lists import word_list

_NAME = r"\p{Lu}\p{Ll}{2,}+(?![\p{L}\p{N}])"
# MR, MS and SR are clinical abbreviations, so a title in capitals does not count.
_AFTER_A_TITLE = regex.compile(
    r"\b(?:[Dd]ra?|[Mm]rs?|Ms|Miss|Prof|Sra?|Dña|Herrn?|Frau|Mme|Monsieur|Madame|Dott)"
    r"\.? (?:med\. )?(?P<name>\p{L}\p{Ll}{2,}+)"
)
_TWO_CAPITALISED = regex.compile(rf"\b(?P<given>{_NAME})(?= (?P<name>{_NAME}))")
_EVERYDAY_WORDS = 1000


def titled_names(text: str, locale: str) -> Iterator[Offsets]:
    """The word after a title."""
    for found in _AFTER_A_TITLE.finditer(text):
        word = folded(found["name"])
        is_rare = word not in common_words(locale)
        if not _is_ordinary(word, locale) and (is_rare or found["name"].istitle()):
            yield found.span("name")


def listed_names(text: str, locale: str) -> Iterator[Offsets]:
    """A listed surname after a listed given name."""
    for found in _TWO_CAPITALISED.finditer(text):
        given, surname = folded(found["given"]), folded(found["name"])
        is_listed = given in _given_names(locale) and surname in _surnames(locale)
        if is_listed and not (_is_ordinary(given, locale) or surname in word_list("eponyms")):
            yield found.span("name")


def _is_ordinary(word: str, locale: str) -> bool:
    lists = word_list("ordinary_names"), word_list("roles"), _everyday_words(locale)
    return any(word in each for each in lists)


@kept_in_the_cache
def _everyday_words(locale: str) -> frozenset[str]:
    return frozenset(map(folded, frequent_words(locale, _EVERYDAY_WORDS)))


@kept_in_the_cache
def _given_names(locale: str) -> frozenset[str]:
    return _listed(locale, "first_")


@kept_in_the_cache
def _surnames(locale: str) -> frozenset[str]:
    return _listed(locale, "last_")


def _listed(locale: str, part: str) -> frozenset[str]:
    """Faker's given names or surnames. Some locales have a list for each sex, or each region."""
    from faker.factory import Factory

    provider = Factory.create(faker_locale(locale), ["faker.providers.person"]).providers[0]
    lists = (getattr(provider, name) for name in dir(provider) if name.startswith(part))
    return frozenset(
        folded(name)
        for each in lists
        if isinstance(each, Mapping | tuple | list)
        for name in each
        if isinstance(name, str)
    )
