"""Lists of public words, kept in the cache. Their libraries are slow to load."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib.metadata import version
from urllib.parse import quote

from secfedner._environment import VERSION
from secfedner._files import cache_folder, write_bytes
from secfedner.data import common_words as source
from secfedner.errors import RunError

_Lister = Callable[[str], frozenset[str]]
# Raise it when the way to make any of the lists changes.
_REVISION = 1


def kept_in_the_cache(make: _Lister) -> _Lister:
    """For a function of a locale that reads wordfreq or Faker, and nothing of the user's."""

    @cache
    @wraps(make)
    def words_of(locale: str) -> frozenset[str]:
        # A locale may come from a model's manifest, and must not lead to another folder.
        name = f"{make.__name__}-{quote(locale, safe='')}.json"
        path = cache_folder() / "word-lists" / _versions() / name
        with suppress(OSError, ValueError, TypeError):
            return frozenset(json.loads(path.read_bytes()))
        words = make(locale)
        with suppress(RunError):
            write_bytes(path, json.dumps(sorted(words)).encode())
        return words

    return words_of


@cache
def _versions() -> str:
    return "-".join([VERSION, str(_REVISION), version("faker"), version("wordfreq")])


common_words = kept_in_the_cache(source.common_words)
