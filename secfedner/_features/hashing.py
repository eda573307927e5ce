"""Keyed word hashes, and the rows of the trained table that they pick."""

import hmac
import itertools
import unicodedata
from collections.abc import Sequence

import mmh3
import numpy as np
from numpy.typing import NDArray

HASH_BYTES = 16
WORD_SLOTS = 3
_AFFIX = 3
_KINDS = ("word", "prefix", "suffix", "shape")


def normal_form(word: str) -> str:
    """Case is left to the shape, the flags and the character encoder."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", word).lower())


def utf8(word: str) -> bytes:
    return word.encode("utf-8", "surrogatepass")


def shape(word: str) -> str:
    """`McDonald-42` becomes `XxXxx-dd`."""
    marks = (
        "X" if char.isupper() else "x" if char.isalpha() else "d" if char.isdigit() else char
        for char in unicodedata.normalize("NFC", word)
    )
    return "".join(
        "".join(run)[: 4 if mark == "d" else 2] for mark, run in itertools.groupby(marks)
    )


def _texts(word: str) -> tuple[str, ...]:
    """One for each of `_KINDS`."""
    form = normal_form(word)
    return form, form[:_AFFIX], form[-_AFFIX:], shape(word)


class WordHasher:
    """HMAC-SHA-256 under the vocabulary key, cut to 128 bits."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def hash(self, kind: str, text: str) -> bytes:
        return hmac.digest(self._key, kind.encode() + b"\0" + utf8(text), "sha256")[:HASH_BYTES]

    def word(self, word: str) -> bytes:
        return self.hash("word", normal_form(word))


def spread(keyed_hash: bytes, slot: int, size: int) -> int:
    """A place in range(size) for a hash that is already keyed. mmh3 itself hides nothing."""
    return mmh3.hash(keyed_hash, slot, signed=False) % size


class HashedTable:
    """Each word picks three rows as a whole, and one each for its prefix, suffix and shape."""

    slots = WORD_SLOTS + 3

    def __init__(self, hasher: WordHasher, size: int) -> None:
        self._hasher = hasher
        self.size = size

    def rows(self, words: Sequence[str]) -> NDArray[np.int64]:
        """Shape (words, slots)."""
        rows = np.empty((len(words), self.slots), np.int64)
        for index, word in enumerate(words):
            whole, *parts = map(self._hasher.hash, _KINDS, _texts(word))
            hashes = [whole] * WORD_SLOTS + parts
            rows[index] = [spread(keyed, slot, self.size) for slot, keyed in enumerate(hashes)]
        return rows

    def features(self, word: str) -> Sequence[str]:
        whole, *parts = _texts(word)
        return [whole] * WORD_SLOTS + parts

    def unseen_rows(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """What the leading slots hold for a word that training never saw: arbitrary rows."""
        return rng.integers(self.size, size=(count, WORD_SLOTS))
