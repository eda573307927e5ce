"""Sparse features of a word and its context, as keyed hashes. None reads beyond its sentence.

A template joins attributes with `&`, and `word-1` is the word before. A stored linear model rests
on every template and attribute here, so a change to one needs a new model format.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from secfedner.vocab.hashing import WordHasher, normal_form, shape
from secfedner.vocab.patterns import LANGUAGES, PatternRecognisers
from secfedner.vocab.word_classes import WordClasses
from secfedner.vocab.words import CROWD, Exemption, count_owners, numbered

Hashes = NDArray[np.uint64]
Indices = NDArray[np.int64]
Marks = NDArray[np.bool_]

# Each template, with its strength. A stronger one learns from fewer units, and lets in more noise.
TEMPLATES = {
    "word": 2.0,
    **dict.fromkeys(("stem", "word-1", "word+1", "word-1 & mark", "word+1 & mark"), 1.0),
    **dict.fromkeys(("name_head", "name_tail", "before_name"), 1.0),
    **dict.fromkeys(("bias", "shape", "prefix", "suffix", "ending", "pattern", "bracketed"), 0.7),
    **dict.fromkeys(("shape-1 & shape", "shape & shape+1", "mark-1 & mark & mark+1"), 0.7),
    **dict.fromkeys(("mark-2 & mark-1 & mark", "mark & mark+1 & mark+2"), 0.7),
    **dict.fromkeys(("field & mark", "field & field_distance", "first_word & mark"), 0.7),
    **dict.fromkeys(("last_word", "cases & mark", "mix & mark"), 0.7),
    **dict.fromkeys(("word-2", "word+2"), 0.5),
}
# A model that has word classes reads these too. A `class` is a word's frequency with its lists.
CLASS_TEMPLATES = {
    **dict.fromkeys(("frequency & mark", "listed & mark", "class & spread & mark"), 1.0),
    **dict.fromkeys(("frequency & spread", "listed & cases", "length & mark"), 0.7),
    **dict.fromkeys(("last_word & class", "last_word & mark", "next_word & mark"), 0.7),
    **dict.fromkeys(("class-1 & mark-1 & mark", "class+1 & mark+1 & mark"), 0.7),
    **dict.fromkeys(("listed-1 & listed & mark", "listed & listed+1 & mark"), 0.7),
    **dict.fromkeys(("long_suffix", "compound_head", "next_word"), 0.7),
}
_PART = re.compile(r"([a-z_]+)([+-]\d)?")
_NETS = ("email", "url", "ip", "iban", "date", "card", "id", "phone", "number")
# Only a sentence with such a word is searched for patterns.
_CLUE = re.compile(r"[\d@]|^(?:www|http)")
_REMEMBERED = 2**15
_NOTHING, _EDGE = np.uint64(0), np.uint64(1)
_ODD = np.uint64(0x9E3779B97F4A7C15)
# How far a word is from the last colon, in steps that grow.
_DISTANCES = (1, 2, 3, 4, 7, 11, 16, 26)
_LENGTHS = (1, 2, 3, 4, 6, 8, 10, 13)


def _shape(word: str) -> str:
    return f"{min(len(word), 10)} digits" if word.isdigit() else shape(word)


def _mark(word: str) -> str:
    first = word[:1]
    if first.isupper():
        return "XX" if len(word) > 1 and word.isupper() else "X"
    return "x" if first.isalpha() else "d" if first.isdigit() else first


# What is hashed for each word by itself. As a whole word, a number is known by its length alone.
_SPELLINGS: dict[str, Callable[[str], str]] = {
    "word": lambda word: _shape(word) if word.isdigit() else normal_form(word),
    "mark": _mark,
    "shape": _shape,
    "prefix": lambda word: normal_form(word)[:3],
    "stem": lambda word: normal_form(word)[:5],
    "suffix": lambda word: normal_form(word)[-3:],
    "ending": lambda word: normal_form(word)[-2:],
}
# The lengths of the endings that a model with word classes reads, such as "itis" and "klinik".
_LONG_ENDINGS = {"long_suffix": 4, "compound_head": 6}
_PARTS_OF_A_WORD = ("shape", "prefix", "stem", "suffix", "ending", *_LONG_ENDINGS)


def templates_for(*, has_word_classes: bool) -> dict[str, float]:
    return TEMPLATES | CLASS_TEMPLATES if has_word_classes else TEMPLATES


class ContextHasher:
    """Keyed hashes as integers. It remembers those of the words and parts lately seen."""

    def __init__(self, hasher: WordHasher, classes: WordClasses | None = None) -> None:
        self._hasher, self.classes = hasher, classes
        self.templates = templates_for(has_word_classes=classes is not None)
        self.of_word = lru_cache(_REMEMBERED)(self._spellings)
        self._of_part = lru_cache(_REMEMBERED)(self.hash)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy remembers no words."""
        return ContextHasher, (self._hasher, self.classes)

    def hash(self, kind: str, text: str) -> int:
        return int.from_bytes(self._hasher.hash(kind, text)[:8], "big")

    def _spellings(self, word: str) -> tuple[int, ...]:
        hashes = [self._of_part(kind, spell(word)) for kind, spell in _SPELLINGS.items()]
        for kind, length in _LONG_ENDINGS.items() if self.classes else ():
            ending = normal_form(word)[-length:] if len(word) > length and word.isalpha() else ""
            hashes.append(self._of_part(kind, ending))
        return tuple(hashes)


class ContextFeatures:
    """Every template's value at every word of some sentences, which lie one after another."""

    def __init__(self, sentences: Sequence[Sequence[str]], hasher: ContextHasher) -> None:
        self.lengths = np.array([len(words) for words in sentences], np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.distinct, self.words = numbered(list(chain.from_iterable(sentences)))
        self._hasher, self._at = hasher, np.arange(len(self.words))
        self._first = np.repeat(self.starts, self.lengths)
        self._after = self._first + np.repeat(self.lengths, self.lengths)
        spelt = np.array(list(map(hasher.of_word, self.distinct)), np.uint64)
        self._templates = hasher.templates
        kinds = [*_SPELLINGS, *_LONG_ENDINGS] if hasher.classes else list(_SPELLINGS)
        by_kind = dict(zip(kinds, spelt.reshape(-1, len(kinds)).T, strict=True))
        if hasher.classes:
            by_kind |= _classes_of(self.distinct, hasher.classes)
        self._values = {kind: own[self.words] for kind, own in by_kind.items()}
        colon = self._last(self._is(":".__eq__))
        self._colon = colon
        self._values |= {kind: self._word_at(at) for kind, at in self._other_words(colon).items()}
        self._values |= self._surroundings(sentences, colon)

    def rows(self, size: int) -> NDArray[np.int32]:
        """Shape (words, templates): the rows that each word reads in a table of this size."""
        rows = np.empty((len(self._templates), len(self.words)), np.int32)
        for row, template in zip(rows, self._templates, strict=True):
            row[:] = (self._hashes(template) >> np.uint64(32)) % np.uint64(size)
        return np.ascontiguousarray(rows.T)

    def row_of(self, template: str, size: int) -> int:
        """The row that the first word reads for this template."""
        return int(self.rows(size)[0, list(self._templates).index(template)])

    def is_common(
        self, owners: Sequence[int], least: int, is_exempt: Exemption | None = None
    ) -> Marks:
        """Like `rows`: whether at least `least` owners have the feature, so that it may write.

        `owners` has one for each sentence. A part of a rarer word needs a crowd of them. An exempt
        word's own features always write, and those of its context are counted as usual.
        """
        owner = np.repeat(np.asarray(owners, np.int64), self.lengths)
        # Not by the attribute `word`, in which all numbers of one length are the same.
        forms = np.array(
            [self._hasher.hash("word", normal_form(w)) for w in self.distinct], np.uint64
        )
        exempt = self._is(is_exempt) if is_exempt else np.zeros(len(owner), bool)
        is_rare = (_holders(forms[self.words], owner) < least) & ~exempt
        common = np.empty((len(owner), len(self._templates)), bool)
        for column, template in enumerate(self._templates):
            spells_a_rare_word = np.zeros(len(owner), bool)
            for kind, offset in _parts(template):
                if kind in _PARTS_OF_A_WORD:
                    spells_a_rare_word |= self._shifted(is_rare, offset, np.False_)
            needed = np.where(spells_a_rare_word, least * CROWD, least)
            common[:, column] = _holders(self._hashes(template), owner) >= needed
            if template in _SPELLINGS:
                common[:, column] |= exempt
        return common

    def naming(self, places: Indices) -> Marks:
        """Like `rows`: whether the feature tells which word stands at one of these places.

        A number's features do not, since they know it by its length.
        """
        marked = np.zeros(len(self.words), bool)
        marked[places] = True
        marked &= ~self._is(str.isdigit)
        named = {
            kind: (at >= 0) & marked[at] for kind, at in self._other_words(self._colon).items()
        }
        named |= {"word": marked, "stem": marked}
        found = np.zeros((len(self.words), len(self._templates)), bool)
        for column, template in enumerate(self._templates):
            for kind, offset in _parts(template):
                if kind in named:
                    found[:, column] |= self._shifted(named[kind], offset, np.False_)
        return found

    def neighbours(self, offset: int) -> Indices:
        """The place of the word that is this far on, or -1 outside the sentence."""
        at = self._at + offset
        return np.where((at >= self._first) & (at < self._after), at, -1)

    def _hashes(self, template: str) -> Hashes:
        """The hashes are keyed already. This arithmetic only joins them, and hides nothing."""
        joined = np.full(len(self.words), self._hasher.hash("template", template), np.uint64)
        for kind, offset in _parts(template):
            joined ^= self._shifted(self._values[kind], offset, _EDGE)
            joined *= _ODD
            joined ^= joined >> np.uint64(29)
        return joined * _ODD

    def _shifted(self, values: np.ndarray, offset: int, edge: np.generic) -> np.ndarray:
        if not offset:
            return values
        at = self.neighbours(offset)
        return np.where(at >= 0, values[at], edge)

    def _word_at(self, places: Indices) -> Hashes:
        return np.where(places >= 0, self._values["word"][places], _NOTHING)

    def _is(self, test: Callable[[str], bool]) -> Marks:
        return np.fromiter(map(test, self.distinct), bool, len(self.distinct))[self.words]

    def _last(self, marks: Marks) -> Indices:
        """The place of the sentence's last marked word before each word, or -1."""
        latest = np.maximum.accumulate(np.where(marks, self._at, -1))
        before = self.neighbours(-1)
        return np.where((before >= 0) & (latest[before] >= self._first), latest[before], -1)

    def _run_ends(self, marks: Marks) -> tuple[Indices, Indices]:
        """The first and the last place of each marked word's run of marked words."""
        opens = ~(marks & self._shifted(marks, -1, np.False_))
        firsts, run = np.flatnonzero(opens), np.cumsum(opens) - 1
        return firsts[run], np.append(firsts[1:], len(marks))[run] - 1

    def _other_words(self, colon: Indices) -> dict[str, Indices]:
        """Words that may stand at any distance. A name here is a run of capitalised words."""
        is_capital = self._is(lambda word: word[:1].isupper())
        first, last = self._run_ends(is_capital)
        # "Hospital" heads all of "Hospital de la Paz".
        goes_on = is_capital | self._is(lambda w: len(w) <= 3 and w.isalpha() and w.islower())
        capitals = np.append(np.flatnonzero(is_capital), len(is_capital))
        head = capitals[np.searchsorted(capitals, self._run_ends(goes_on)[0])]
        is_a_word = self._is(lambda word: len(word) > 1 and word.isalpha())
        words = np.append(np.flatnonzero(is_a_word), len(is_a_word))
        following = words[np.searchsorted(words, self._at, side="right")]
        return {
            "first_word": self._first,
            "last_word": self._last(is_a_word),
            "next_word": np.where(following < self._after, following, -1),
            "field": np.where(colon > self._first, colon - 1, -1),
            "name_head": np.where(goes_on & (head < self._at), head, -1),
            "name_tail": np.where(is_capital, last, -1),
            "before_name": np.where(is_capital, self.neighbours(-1)[first], -1),
        }

    def _surroundings(
        self, sentences: Sequence[Sequence[str]], colon: Indices
    ) -> dict[str, Hashes]:
        """Attributes with a few values, none of them a word."""

        def in_sentence(test: Callable[[str], bool], most: int) -> Indices:
            before = np.append(0, np.cumsum(self._is(test)))
            counts: Indices = np.minimum(before[self._after] - before[self._first], most)
            return counts

        steps = np.searchsorted(_DISTANCES, self._at - colon, side="right")
        has_upper = in_sentence(lambda word: word != word.lower(), 1)
        found = {
            "bias": np.zeros(len(self.words)),
            "field_distance": np.where(colon >= 0, steps, 0),
            "bracketed": self._last(self._is("(".__eq__)) > self._last(self._is(")".__eq__)),
            "cases": 2 * has_upper + in_sentence(lambda word: word != word.upper(), 1),
            # It tells a table's row from prose.
            "mix": 4 * in_sentence(lambda word: word[:1].isdigit(), 4)
            + in_sentence(str.islower, 3),
            "pattern": self._patterns(sentences),
        }
        return {kind: values.astype(np.uint64) for kind, values in found.items()}

    def _patterns(self, sentences: Sequence[Sequence[str]]) -> Indices:
        """For each word: 0, or the net that matches it, and whether it is the match's first."""
        found = np.zeros(len(self.words), np.int64)
        may_match = self._is(lambda word: bool(_CLUE.search(word)))
        for number in np.unique(np.searchsorted(self.starts, self._at[may_match], "right") - 1):
            text, offsets = _rejoined(sentences[number])
            for net, (start, end) in _recognisers().find(text):
                first, after = self.starts[number] + np.searchsorted(offsets, (start, end))
                if net in _NETS and first < after:
                    found[first:after] = 2 * _NETS.index(net) + 2
                    found[first] -= 1
        return found


def _classes_of(words: Sequence[str], classes: WordClasses) -> dict[str, Hashes]:
    frequency, spread, listed = (each.astype(np.uint64) for each in classes.of(words))
    lengths = np.searchsorted(_LENGTHS, list(map(len, words))).astype(np.uint64)
    both = frequency * np.uint64(256) + listed
    return {
        "frequency": frequency,
        "spread": spread,
        "listed": listed,
        "class": both,
        "length": lengths,
    }


@cache
def _recognisers() -> PatternRecognisers:
    """With no region: numbering plans change from one release of phonenumbers to the next."""
    return PatternRecognisers((), LANGUAGES)


def _rejoined(words: Sequence[str]) -> tuple[str, list[int]]:
    """Sentences keep no spaces. This guesses at the text, and gives each word's start in it."""
    pieces, offsets, size = [], [], 0
    for before, word, following in zip(("-", *words), words, (*words[1:], ""), strict=False):
        is_glued = word in ("@", ".", "/", "-", "_", ":") or before in ("@", "/", "-", "_")
        is_glued |= before == "." and (word[:1].isdigit() or word[:1].islower())
        is_glued |= word.isdigit() and following == "@"
        pieces.append(word if is_glued else f" {word}")
        size += len(pieces[-1])
        offsets.append(size - len(word))
    return "".join(pieces), offsets


def _parts(template: str) -> Iterable[tuple[str, int]]:
    return ((kind, int(offset or 0)) for kind, offset in _PART.findall(template))


def _holders(hashes: Hashes, owners: Indices) -> Indices:
    """For each place, how many owners have its hash. It counts features, not their rows."""
    feature = np.unique(hashes, return_inverse=True)[1]
    return count_owners(feature, owners)[feature]
