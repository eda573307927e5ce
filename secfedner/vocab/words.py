"""What the network reads about each word."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, pairwise
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from secfedner.data.document import Text
from secfedner.vocab.hashing import utf8
from secfedner.vocab.vectors import Vectors

FLAGS = 12
WINDOW = 3
_WORD_START, _WORD_END = 256, 257
BYTE_SYMBOLS = 258
# The character encoder reads this many bytes from each end of a longer word.
_EDGE_BYTES = 20
# A rarer word writes a row for its prefix, suffix or shape only if this many times more owners have
# that part. With fewer, the rounds in which two such rows move together give the word away.
CROWD = 5
# Says whether a word is so plain that the rare-word rule lets it pass.
Exemption = Callable[[str], bool]
_Item = TypeVar("_Item", bound=Hashable)


class Table(Protocol):
    """A way to pick rows of the trained table."""

    @property
    def size(self) -> int: ...

    @property
    def slots(self) -> int: ...

    def rows(self, words: Sequence[str]) -> NDArray[np.int64]: ...

    def features(self, word: str) -> Sequence[str]:
        """For each slot, the text whose hash picks its row. The first is the whole word."""

    def unseen_rows(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]: ...


class Context(NamedTuple):
    """An encoder's feature of each word of a text, as a row of `table`."""

    table: NDArray[np.float16]
    rows: NDArray[np.int64]


class Reader(Protocol):
    """What gives words their features in context: an encoder."""

    def context(
        self, sentences: Sequence[Sequence[str]], follows: Sequence[bool] | None
    ) -> Context: ...


class Classes(Protocol):
    """What gives words more flags: the word classes."""

    def flags(self, words: Sequence[str]) -> NDArray[np.float32]: ...


@dataclass(frozen=True)
class Vocabulary:
    """All that a model may know of a word. A model has some of these."""

    vectors: Vectors | None
    table: Table | None
    encoder: Reader | None = None
    classes: Classes | None = None


class _Bytes(NamedTuple):
    """The symbols of some words in a row, and each word's first window and number of windows."""

    symbols: NDArray[np.int16]
    first_windows: NDArray[np.int64]
    window_counts: NDArray[np.int64]


class Features:
    """Encoded sentences. Each distinct word is encoded once, and `words` points at it."""

    def __init__(
        self,
        sentences: Sequence[Sequence[str]],
        vocabulary: Vocabulary,
        follows: Sequence[bool] | None = None,
        spare: Sequence[str] = (),
    ) -> None:
        """A sentence that `follows` is in the same document as the one before.

        The `spare` words are in no sentence yet. They are encoded too, and `spare` points at them.
        """
        self.vocabulary, encoder = vocabulary, vocabulary.encoder
        self.context = encoder.context(sentences, follows) if encoder else None
        self.lengths = np.array([len(words) for words in sentences], np.int64)
        self._follows = follows or [False] * len(sentences)
        self.starts = np.cumsum(self.lengths) - self.lengths
        as_written, words = numbered([*chain.from_iterable(sentences), *spare])
        self.words, self.spare = np.split(words.astype(np.int32), [len(words) - len(spare)])
        self._distinct = [unicodedata.normalize("NFC", word) for word in as_written]

    @classmethod
    def of(cls, text: Text, vocabulary: Vocabulary) -> "Features":
        sentences, follows = text
        return cls(sentences, vocabulary, follows)

    # These have a row for each distinct word. They are made late, since a tagger that has met a
    # word before needs none of them.

    @cached_property
    def vector_rows(self) -> NDArray[np.int64]:
        vectors = self.vocabulary.vectors
        return vectors.rows(self._distinct) if vectors else np.full(len(self._distinct), -1)

    @cached_property
    def table_rows(self) -> NDArray[np.int64]:
        table = self.vocabulary.table
        return table.rows(self._distinct) if table else np.empty((len(self._distinct), 0), np.int64)

    @cached_property
    def flags(self) -> NDArray[np.float32]:
        packed = b"".join(map(_packed_flags, self._distinct, (self.vector_rows >= 0).tolist()))
        flags = np.frombuffer(packed, np.uint8).astype(np.float32).reshape(-1, FLAGS)
        classes = self.vocabulary.classes
        return np.hstack([flags, classes.flags(self._distinct)]) if classes else flags

    @cached_property
    def _bytes(self) -> _Bytes:
        padded = list(map(_padded_bytes, self._distinct))
        sizes = np.fromiter(map(len, padded), np.int64)
        symbols = np.frombuffer(b"".join(padded), np.uint8).astype(np.int16)
        firsts = np.cumsum(sizes) - sizes
        symbols[firsts] = _WORD_START
        symbols[firsts + sizes - 1] = _WORD_END
        return _Bytes(symbols, firsts, sizes - (WINDOW - 1))

    def spellings(self, words: NDArray[np.int32]) -> list[str]:
        """All else that is known of a word, but for its context, follows from its spelling."""
        return list(map(self._distinct.__getitem__, words.tolist()))

    def counts(
        self, sentences: int, any_case: bool, of_spare: ArrayLike = ()
    ) -> NDArray[np.float64]:
        """How often each distinct word is in the leading sentences, or is expected as a spare."""
        forms = self._forms() if any_case else np.arange(len(self._distinct))
        leading = self.words[: self.lengths[:sentences].sum()]
        counts = np.bincount(forms[leading], minlength=len(forms)).astype(np.float64)
        np.add.at(counts, forms[self.spare], of_spare)
        return counts[forms]

    def _forms(self) -> NDArray[np.int64]:
        """A number for each distinct word, which is the same in any letter case."""
        return numbered(list(map(str.lower, self._distinct)))[1]

    def repeated_names(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """The places of capitalised words that recur in their document, and two numbers for each.

        The first is for the word in its document, and the second for that in its run of such words.
        """
        is_capitalised = np.array([word[:1].isupper() for word in self._distinct], bool)
        places = np.flatnonzero(is_capitalised[self.words])
        documents = np.repeat(np.cumsum(np.logical_not(self._follows)), self.lengths)[places]
        _, forms = numbered(list(map(str.lower, self.spellings(self.words[places]))))
        keys = documents * len(self._distinct) + forms
        _, words, counts = np.unique(keys, return_inverse=True, return_counts=True)
        opens_a_run = (np.diff(places, prepend=-2) > 1) | np.isin(places, self.starts)
        edges = [*np.flatnonzero(opens_a_run).tolist(), len(places)]
        distinct_runs, runs = numbered([forms[a:b].tobytes() for a, b in pairwise(edges)])
        keys = words * len(distinct_runs) + np.repeat(runs, np.diff(edges))
        recurs = counts[words] > 1
        return places[recurs], words[recurs], np.unique(keys[recurs], return_inverse=True)[1]

    def is_common(
        self, owners: Sequence[int], least: int, is_exempt: Exemption | None = None
    ) -> NDArray[np.bool_]:
        """Like `table_rows`: whether each word may write each of its rows.

        A word under at least `least` owners writes them all, as does an exempt one. `owners` has
        one for each sentence. It counts texts, not rows, which rare words may share.
        """
        common = np.zeros(self.table_rows.shape, bool)
        table = self.vocabulary.table
        if not table or not len(self.words):
            return common
        # The spare words come last, and are under no owner.
        written = self._distinct[: int(self.words.max()) + 1]
        own = common[: len(written)]
        owner_of_word = np.repeat(np.asarray(owners, np.int64), self.lengths)
        words, held_by = _distinct_pairs(self.words, owner_of_word)
        for slot, texts in enumerate(zip(*map(table.features, written), strict=True)):
            _, text_of_word = numbered(texts)
            holders = count_owners(text_of_word[words], held_by)[text_of_word]
            own[:, slot] = (holders >= least * CROWD) | (own[:, 0] if slot else holders >= least)
        if is_exempt:
            own[np.fromiter(map(is_exempt, written), bool)] = True
        return common

    def windows(self, words: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The byte windows of these words, shape (windows, WINDOW), and each word's first."""
        counts = self._bytes.window_counts[words]
        offsets = np.cumsum(counts) - counts
        firsts = np.repeat(self._bytes.first_windows[words] - offsets, counts)
        firsts += np.arange(counts.sum())
        return self._bytes.symbols[firsts[:, None] + np.arange(WINDOW)].astype(np.int64), offsets


def numbered(items: Sequence[_Item]) -> tuple[list[_Item], NDArray[np.int64]]:
    """The distinct items in the order in which they first come, and each item's place in that."""
    places: defaultdict[_Item, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(places.__getitem__, items), np.int64, len(items))
    return list(places), numbers


def count_owners(numbers: NDArray[np.int64], owners: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each number from 0 up, how many different owners stand beside it."""
    return np.bincount(_distinct_pairs(numbers, owners)[0])


def _distinct_pairs(
    firsts: NDArray[np.integer], seconds: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """As one number each, they sort many times quicker."""
    base = int(seconds.max(initial=0)) + 1
    return np.divmod(np.unique(firsts.astype(np.int64) * base + seconds), base)


def _padded_bytes(word: str) -> bytes:
    """With room at each end for the symbol that marks it."""
    encoded = utf8(word or " ")
    if len(encoded) > 2 * _EDGE_BYTES:
        encoded = encoded[:_EDGE_BYTES] + encoded[-_EDGE_BYTES:]
    return b" %b " % encoded


def _packed_flags(word: str, has_vector: bool) -> bytes:
    if _SMALL_WORD.fullmatch(word):
        return _SMALL_FLAGS[has_vector]
    if _CAPITALISED_WORD.fullmatch(word):
        return _CAPITALISED_FLAGS[has_vector]
    return bytes(_flags(word, has_vector))


def _flags(word: str, has_vector: bool) -> tuple[bool, ...]:
    # Most words are letters alone, with at most a leading capital, and then need no scan.
    has_digit = not word.isalpha() and any(map(str.isdigit, word))
    has_letter = word.isalpha() or any(map(str.isalpha, word))
    return (
        word.islower(),
        word.isupper(),
        word[:1].isupper(),
        not word.isupper() and not word[1:].islower() and any(map(str.isupper, word[1:])),
        word.isdigit(),
        has_digit,
        has_digit and has_letter,
        not has_digit and not has_letter,
        "-" in word,
        "." in word,
        len(word) == 1,
        has_vector,
    )


# Most words have one of two forms, and all of a form have the same flags.
_SMALL_WORD = re.compile("[a-zß-öø-ÿ]{2,}")
_CAPITALISED_WORD = re.compile("[A-ZÀ-ÖØ-Þ][a-zß-öø-ÿ]+")
_SMALL_FLAGS = [bytes(_flags("word", has_vector)) for has_vector in (False, True)]
_CAPITALISED_FLAGS = [bytes(_flags("Word", has_vector)) for has_vector in (False, True)]
