"""Keyed word hashes, and the rows of the trained table that they pick."""

import itertools
import re
import struct
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import mmh3
import numpy as np
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from numpy.typing import NDArray

from secfedner._arguments import is_list_like, wrong_type
from secfedner.errors import InputError

HASH_BYTES = 16
_FEWEST_KEY_BYTES = 32
WORD_SLOTS = 3
_AFFIX = 3
_REMEMBERED = 2**15
_SIX_ROWS = struct.Struct("=6q")
_PLAIN_WORD = re.compile("[A-Za-zÀ-ÖØ-öø-ÿ][a-zß-öø-ÿ]{2,}")


def normal_form(word: str) -> str:
    """Case is left to the shape, the flags and the character encoder."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", word).lower())


def checked_words(words: Iterable[str]) -> list[str]:
    if not is_list_like(words):
        raise wrong_type("words", words, "a list of words")
    listed = list(words)
    for word in listed:
        if not isinstance(word, str):
            raise wrong_type("words", word, "a list whose every item is a string")
    return listed


def utf8(word: str) -> bytes:
    return word.encode("utf-8", "surrogatepass")


def shape(word: str) -> str:
    """`McDonald-42` becomes `XxXxx-dd`."""
    if _PLAIN_WORD.fullmatch(word):
        return "Xxx" if word[0].isupper() else "xx"
    if word.isascii() and word.isdigit():
        return "dddd"[: len(word)]
    marks = (
        "X" if char.isupper() else "x" if char.isalpha() else "d" if char.isdigit() else char
        for char in unicodedata.normalize("NFC", word)
    )
    return "".join(
        "".join(run)[: 4 if mark == "d" else 2] for mark, run in itertools.groupby(marks)
    )


def _texts(word: str) -> tuple[str, ...]:
    """Its normal form, its prefix, its suffix and its shape."""
    form = normal_form(word)
    return form, form[:_AFFIX], form[-_AFFIX:], shape(word)


class WordHasher:
    """HMAC-SHA-256 under the vocabulary key, cut to 128 bits.

    Args:
        key: At least 32 secret, random bytes. Whoever has them can test a guessed word.
    """

    def __init__(self, key: bytes) -> None:
        if not isinstance(key, bytes) or len(key) < _FEWEST_KEY_BYTES:
            raise InputError("`key` must be 32 or more random bytes, as from `Site.shared_key`.")
        self._key, self._keyed = key, HMAC(key, SHA256())

    def __reduce__(self) -> tuple[object, ...]:
        """So that a `Tagger` can be copied."""
        return WordHasher, (self._key,)

    def hash(self, kind: str, text: str) -> bytes:
        """The hash of `text` as it is. The hashes of two kinds say nothing about each other."""
        # Setting the key takes longer than hashing a word.
        keyed = self._keyed.copy()
        keyed.update(kind.encode() + b"\0" + utf8(text))
        return keyed.finalize()[:HASH_BYTES]

    def word(self, word: str) -> bytes:
        """The same 16 bytes for a word in any letter case and Unicode form."""
        return self.hash("word", normal_form(word))


def spread(keyed_hash: bytes, slot: int, size: int) -> int:
    """A place in range(size) for a hash that is already keyed. mmh3 itself hides nothing."""
    return mmh3.mmh3_32_uintdigest(keyed_hash, slot) % size


class HashedTable:
    """Each word picks three rows as a whole, and one each for its prefix, suffix and shape.

    Args:
        hasher: Parties with the same key get the same rows.
        size: The number of rows in the table.
    """

    slots = WORD_SLOTS + 3

    def __init__(self, hasher: WordHasher, size: int) -> None:
        if not isinstance(hasher, WordHasher):
            raise wrong_type("hasher", hasher, "a WordHasher")
        if not isinstance(size, int | np.integer):
            raise wrong_type("size", size, "a whole number")
        if size < 1:
            raise InputError("`size` must be at least 1.")
        self._hasher = hasher
        self.size = size
        # Words recur from one batch of texts to the next, and their parts from word to word.
        self._of_word = lru_cache(_REMEMBERED)(self._rows_of)
        self._of_part = lru_cache(_REMEMBERED)(self._row_of)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy remembers no words."""
        return HashedTable, (self._hasher, self.size)

    def rows(self, words: Sequence[str]) -> NDArray[np.int64]:
        """The rows of each word, in an array of shape (words, 6)."""
        rows = bytearray().join(map(self._of_word, checked_words(words)))
        return np.frombuffer(rows, np.int64).reshape(-1, self.slots)

    def _rows_of(self, word: str) -> bytes:
        """Packed, since so many are remembered."""
        form, prefix, suffix, own_shape = _texts(word)
        whole = self._hasher.hash("word", form)
        return _SIX_ROWS.pack(
            spread(whole, 0, self.size),
            spread(whole, 1, self.size),
            spread(whole, 2, self.size),
            self._of_part(3, "prefix", prefix),
            self._of_part(4, "suffix", suffix),
            self._of_part(5, "shape", own_shape),
        )

    def _row_of(self, slot: int, kind: str, text: str) -> int:
        return spread(self._hasher.hash(kind, text), slot, self.size)

    def features(self, word: str) -> Sequence[str]:
        whole, *parts = _texts(word)
        return [whole] * WORD_SLOTS + parts

    def unseen_rows(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """What the leading slots hold for a word that training never saw: arbitrary rows."""
        return rng.integers(self.size, size=(count, WORD_SLOTS))
