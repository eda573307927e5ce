"""The public list of common words: a language's 20,000 most frequent, by the wordfreq package.

A plan holds the list's digest, so that every site goes by the same words.
"""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache

import regex

COMMON_WORDS = 20_000
_NO_LETTER = regex.compile(r"[^\p{L}\p{M}\p{N}]|[\p{Inherited}\p{Default_Ignorable_Code_Point}]")
# Faker's languages that wordfreq knows by another code.
_CODES = {"no": "nb", "hr": "sh", "bs": "sh", "sr": "sh", "tl": "fil"}
# The languages that a text can be recognised as, each with its usual locale.
_USUAL_LOCALES = (
    *("en_US", "es_ES", "de_DE", "fr_FR", "it_IT", "pt_PT", "nl_NL", "pl_PL", "sv_SE", "da_DK"),
    *("no_NO", "fi_FI", "cs_CZ", "hu_HU", "ro_RO", "tr_TR", "el_GR", "ru_RU", "uk_UA", "he_IL"),
    *("ar_SA", "fa_IR", "hi_IN", "id_ID", "zh_CN", "ja_JP", "ko_KR"),
)
# A language is told by the share that its first words have of a text. Past the sure share, the
# other languages' lists need not be read.
_TELLING_WORDS, _LEAST_SHARE, _SURE_SHARE = 100, 0.1, 0.35


@lru_cache(2**16)
def folded(word: str) -> str:
    """Its letters and digits alone, with no case and no accent. An Indic vowel sign stays."""
    if word.isascii() and word.isalnum():
        return word.lower()
    return _NO_LETTER.sub("", unicodedata.normalize("NFKD", word).casefold())


def language_of(locale: str) -> str:
    """By wordfreq's code."""
    language = locale.partition("_")[0]
    return _CODES.get(language, language)


def frequent_words(locale: str, count: int) -> list[str]:
    """In lower case, the most frequent first. Empty if wordfreq lacks the language."""
    import wordfreq

    language = language_of(locale)
    if language not in wordfreq.available_languages():
        return []
    return wordfreq.top_n_list(language, count, "small" if count <= COMMON_WORDS else "best")


@cache
def common_words(locale: str) -> frozenset[str]:
    """They are `folded`, and none has a digit."""
    words = map(folded, frequent_words(locale, COMMON_WORDS))
    return frozenset(word for word in words if word and not any(map(str.isdigit, word)))


@cache
def common_words_digest(locale: str) -> str:
    return hashlib.sha256("\n".join(frequent_words(locale, COMMON_WORDS)).encode()).hexdigest()


def likely_locale(words: Iterable[str]) -> str | None:
    """That of the language which these words are in. None if no language stands out."""
    counts = Counter(word.casefold() for word in words if word.isalpha())
    best, most = None, max(_LEAST_SHARE * counts.total(), _TELLING_WORDS)
    for locale in _USUAL_LOCALES if counts.total() > _TELLING_WORDS else ():
        found = sum(counts[word] for word in _telling_words(locale))
        if found > most:
            best, most = locale, found
            if found > _SURE_SHARE * counts.total():
                break
    return best


@cache
def _telling_words(locale: str) -> list[str]:
    return frequent_words(locale, _TELLING_WORDS)
