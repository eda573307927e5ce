"""The census: which words do at least k sites use, found without showing anyone a word.

Each site puts its words' keyed hashes into an invertible Bloom table. The tables are summed
securely, and the coordinator, which has no key, peels the hashes and their counts out of the sum.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import mmh3
import numpy as np
from numpy.typing import NDArray

from secfedner._arguments import wrong_type
from secfedner.errors import InputError, ProtocolError
from secfedner.plan.fields import MAX_CENSUS_WORDS
from secfedner.vocab.hashing import HASH_BYTES, WordHasher, checked_words, normal_form, spread

if TYPE_CHECKING:
    from secfedner.secagg import Round

# With fewer, a site would learn exactly which of its words another site uses.
_FEWEST_SITES = 3
_CELLS_A_HASH = 3
# In a very small table, two words too often share all three cells.
_FEWEST_CELLS_A_PART = 4096
_CHECKSUM_BYTES, _CHECKSUM_SEED = 8, 3
# A count, then the hash and its checksum in 16-bit limbs, which 32-bit sums can hold.
_WIDTH = 1 + (HASH_BYTES + _CHECKSUM_BYTES) // 2


def _part_size(max_words: int) -> int:
    """The table has three parts, and 1.5 cells in all for each word of the bound."""
    return max(math.ceil(max_words / 2), _FEWEST_CELLS_A_PART)


def table_length(max_words: int) -> int:
    return _CELLS_A_HASH * _part_size(max_words) * _WIDTH


def _entry(word_hash: bytes) -> bytes:
    return word_hash + mmh3.hash_bytes(word_hash, _CHECKSUM_SEED)[:_CHECKSUM_BYTES]


def _add(table: NDArray[np.int64], counts: dict[bytes, int]) -> NDArray[np.int64]:
    """Add each hash so many times, and return the cells that changed."""
    size = len(table) // _CELLS_A_HASH
    rows = np.ones((len(counts), _WIDTH), np.int64)
    rows[:, 1:] = np.frombuffer(b"".join(map(_entry, counts)), "<u2").reshape(-1, _WIDTH - 1)
    rows *= np.fromiter(counts.values(), np.int64)[:, None]
    places = [
        [part * size + spread(word_hash, part, size) for word_hash in counts]
        for part in range(_CELLS_A_HASH)
    ]
    cells = np.array(places, np.int64)
    for part_cells in cells:
        np.add.at(table, part_cells, rows)
    return np.unique(cells)


def site_table(words: Iterable[str], hasher: WordHasher, max_words: int) -> NDArray[np.int64]:
    """One site's vector for the secure sum. A word counts once, however often it occurs."""
    table = np.zeros((table_length(max_words) // _WIDTH, _WIDTH), np.int64)
    _add(table, {hasher.word(form): 1 for form in {normal_form(word) for word in set(words)}})
    return table.ravel()


def peel(total: NDArray[np.int32], max_words: int) -> dict[bytes, int]:
    """Every hash in the sum, with the number of sites that hold it: all of them, or an error."""
    table = total.astype(np.int64).reshape(-1, _WIDTH)
    counts: dict[bytes, int] = {}
    cells = np.arange(len(table))
    # An honest sum frees a cell with each hash, so a longer peel means a forged one.
    while len(counts) <= len(table):
        found = _lone_hashes(table[cells])
        if not found or found.keys() & counts.keys():
            break
        counts |= found
        cells = _add(table, {word_hash: -count for word_hash, count in found.items()})
    if table.any():
        raise InputError(
            f"The census could not be decoded: the bound of {max_words:,} distinct words at all "
            f"sites together is too small. Start a new run with --census-max-words "
            f"{min(8 * _part_size(max_words), MAX_CENSUS_WORDS)}."
        )
    return counts


def _lone_hashes(cells: NDArray[np.int64]) -> dict[bytes, int]:
    """The hashes of the cells that hold just one, however many sites put it there."""
    cells = cells[cells[:, 0] > 0]
    limbs, rest = np.divmod(cells[:, 1:], cells[:, :1])
    whole = ~rest.any(axis=1)
    found = {}
    for row, count in zip(limbs[whole].astype("<u2"), cells[whole, 0].tolist(), strict=True):
        entry = row.tobytes()
        if entry == _entry(entry[:HASH_BYTES]):
            found[entry[:HASH_BYTES]] = count
    return found


def common_hashes(total: NDArray[np.int32], max_words: int, min_sites: int) -> bytes:
    """The coordinator's announcement. Sorted, so ids depend on no order of data or of sites."""
    counts = peel(total, max_words)
    return b"".join(sorted(word_hash for word_hash in counts if counts[word_hash] >= min_sites))


def word_count(census: bytes | None) -> int:
    return len(census or b"") // HASH_BYTES


def _hashes(census: bytes) -> list[bytes]:
    return [census[first : first + HASH_BYTES] for first in range(0, len(census), HASH_BYTES)]


def check_announcement(census: bytes, max_words: int) -> None:
    fits = len(census) <= HASH_BYTES * _CELLS_A_HASH * _part_size(max_words)
    if not fits or len(census) % HASH_BYTES or _hashes(census) != sorted(set(_hashes(census))):
        raise ProtocolError("census", "the census is not a sorted list of distinct word hashes")


class CensusTable:
    """A row for each word of the census. Row 0 stands for all the other words."""

    slots = 1

    def __init__(self, hasher: WordHasher, census: bytes) -> None:
        self._hasher = hasher
        self._rows = {word_hash: row for row, word_hash in enumerate(_hashes(census), start=1)}
        self.size = word_count(census) + 1

    def row(self, word: str) -> int:
        """From 1 to `size - 1` for a word of the census, and else 0."""
        return self._rows.get(self._hasher.word(word), 0)

    def rows(self, words: Sequence[str]) -> NDArray[np.int64]:
        """The row of each word, in an array of shape (words, 1)."""
        words = checked_words(words)
        return np.fromiter(map(self.row, words), np.int64).reshape(-1, 1)

    def features(self, word: str) -> Sequence[str]:
        return [normal_form(word)]

    def unseen_rows(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.zeros((count, 1), np.int64)


@dataclass(frozen=True, kw_only=True)
class WordCensus:
    """The rules of one census, and its steps in a secure sum. Every party needs the same.

    Attributes:
        min_sites: How many sites must use a word for it to get a row. It is at least 3.
        max_words: A bound on the number of distinct words at all sites together.
    """

    min_sites: int = _FEWEST_SITES
    max_words: int = 100_000

    def __post_init__(self) -> None:
        for name, value in (("min_sites", self.min_sites), ("max_words", self.max_words)):
            if not isinstance(value, int | np.integer):
                raise wrong_type(name, value, "a whole number")
        if self.min_sites < _FEWEST_SITES or not 1 <= self.max_words <= MAX_CENSUS_WORDS:
            raise InputError(
                f"`min_sites` must be at least {_FEWEST_SITES}, and `max_words` from 1 to "
                f"{MAX_CENSUS_WORDS:,}."
            )

    def round(self, number: int) -> "Round":
        """The coordinator reads this sum, and the sites do not: they could test words on it."""
        from secfedner.secagg import Round

        return Round(number, table_length(self.max_words), everyone=True, blind=False)

    def vector(self, words: Iterable[str], hasher: WordHasher) -> NDArray[np.int64]:
        """What a site gives to `Site.begin`. Never send it unmasked: it holds every word's hash."""
        words = checked_words(words)
        return site_table(words, hasher, self.max_words)

    def announce(self, total: NDArray[np.int32]) -> bytes:
        """For `Coordinator.begin`: the hashes that enough sites hold."""
        try:
            return common_hashes(total, self.max_words, self.min_sites)
        except InputError:
            raise InputError("The census could not be decoded. Raise `max_words`.") from None

    def table(self, announcement: bytes, hasher: WordHasher) -> CensusTable:
        """A site's vocabulary, from the `announcement` of the round's last step."""
        check_announcement(announcement, self.max_words)
        return CensusTable(hasher, announcement)
