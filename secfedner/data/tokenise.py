"""Cut raw text into words and sentences.

`conll` cuts as CoNLL-style corpora are cut, for models that were trained on such words. `fine` cuts
wherever an annotated span might begin or end.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import regex

from secfedner.data.latin import WORTH_AN_ARRAY, latin_words

Offsets = tuple[int, int]
Tokeniser = Literal["conll", "fine"]

_WORD = regex.compile(
    r"""
    (?(DEFINE)
        (?P<unspaced> [\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}] )
        (?P<clitic> (?i: n['\u2019]t | ['\u2019](?:s|d|m|ll|re|ve) ) (?![\p{L}\p{N}]) )
        (?P<letter> (?!(?&unspaced)|(?&clitic)) [\p{L}\p{N}\p{M}] )
    )
      (?<=[\p{L}\p{N}.]) (?&clitic)
    | (?: \p{L}\. ){2,}+ (?!\p{L})
    | (?: Mrs?|Ms|Dr|Prof|St|Jr|Sr|Inc|Ltd|Corp|Co|Gen|Sen|Rep|Gov|Mt|vs | \p{Lu} ) \. (?!\p{L})
    | (?&letter) (?: (?&letter)
        | (?!(?&clitic)) [-'\u2019&_@\u00ad] (?=(?&letter))
        | (?<=\p{N}) [.,:/] (?=\p{N})
        | (?<=\p{Ll}) \. (?=\p{Ll})
      )*+
    | \.{2,}+ | -{2,}+
    | \p{RI}{1,2}+ [\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]*+  # \X is slow on many flags
    | (?=[^\s\p{Cc}\p{Cf}]) \X
    """,
    regex.VERBOSE,
)
# Most stretches between spaces are one plain word or mark. The first group takes those.
_STRETCH = re.compile(r"([A-Za-z0-9]++|[!-~])(?![^ \t\r\n])|[^ \t\r\n]++")
_LONGEST_REMEMBERED = 40
_FINE_WORD = regex.compile(
    r"""
      [A-Z]*+[a-z]++ (?![^\x00-\x7f])
    | [\p{Lu}\p{Lt}] [\p{Lu}\p{Lt}\p{M}]*+ [LOWER\p{M}]*+
    | LOWER [LOWER\p{M}]*+
    | \p{Nd}++
    | \p{RI}{1,2}+
    | (?=[^\s\p{Cc}\p{Cf}]) \X
    """.replace(
        "LOWER",
        r"[\p{L}--[\p{Lu}\p{Lt}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
        r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]",
    ),
    regex.VERBOSE | regex.VERSION1,
)
# The same for text of plain Latin letters and marks. It is several times quicker.
_LATIN_FINE_WORD = re.compile(
    r"[a-zªµºß-öø-ÿ]++|[A-ZÀ-ÖØ-Þ]++[a-zªµºß-öø-ÿ]*+|[0-9]++|[^\x00-\x20\x7f-\xa0\xad\ufeff]"
)
_NOT_LATIN = re.compile(r"[^\x00-\xff\u2010-\u2027\ufeff]")
# A fine sentence that is this long ends at any stop. Before that, a stop may be an abbreviation's.
_LONG_SENTENCE = 100
_STOPS = frozenset(".!?\u3002\uff01\uff1f")
STOP_OR_BREAK = re.compile(f"[{''.join(_STOPS)}\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_CLOSERS = frozenset("\"')]\u2019\u201d")


def _words(text: str, start: int, end: int) -> Iterator[Offsets]:
    """The matches of `_WORD`, which is too slow to try at every place."""
    for stretch in _STRETCH.finditer(text, start, end):
        if stretch.lastindex:
            yield stretch.span()
            continue
        part, offset = stretch[0], stretch.start()
        cut = _remembered_words if len(part) <= _LONGEST_REMEMBERED else _words_of_a_stretch
        for first, after in cut(part):
            yield offset + first, offset + after


def _words_of_a_stretch(stretch: str) -> tuple[Offsets, ...]:
    return tuple(match.span() for match in _WORD.finditer(stretch))


# A word with its comma or its accent recurs from text to text.
_remembered_words = lru_cache(2**15)(_words_of_a_stretch)


def words_in(text: str, start: int, end: int, tokeniser: Tokeniser) -> Iterator[Offsets]:
    """Only white space and control codes are left out."""
    if tokeniser == "fine":
        if _NOT_LATIN.search(text, start, end):
            return (match.span() for match in _FINE_WORD.finditer(text, start, end))
        return map(re.Match.span, _LATIN_FINE_WORD.finditer(text, start, end))
    return _words(text, start, end)


class CutText(NamedTuple):
    """A text's words, where each begins and ends, and which of them make each sentence."""

    words: list[str]
    starts: Sequence[int]
    ends: Sequence[int]
    sentences: list[range]


def cut_text(text: str, tokeniser: Tokeniser) -> CutText:
    if tokeniser == "fine" and len(text) >= WORTH_AN_ARRAY and not _NOT_LATIN.search(text):
        latin = latin_words(text, with_marks=True)
        words, starts, ends = latin.as_written(text), latin.starts, latin.ends
    else:
        places = list(words_in(text, 0, len(text), tokeniser))
        words = [text[start:end] for start, end in places]
        starts, ends = [start for start, _ in places], [end for _, end in places]
    return CutText(words, starts, ends, list(_sentences(text, words, starts, ends, tokeniser)))


def split_sentences(text: str, tokeniser: Tokeniser = "conll") -> Iterator[list[Offsets]]:
    """Yield the word offsets of each sentence."""
    cut = cut_text(text, tokeniser)
    places = list(zip(cut.starts, cut.ends, strict=True))
    for sentence in cut.sentences:
        yield places[sentence.start : sentence.stop]


def _sentences(
    text: str, words: list[str], starts: Sequence[int], ends: Sequence[int], tokeniser: Tokeniser
) -> Iterator[range]:
    first, at, stopped, count = 0, 0, False, len(words)
    # Most words neither end a sentence nor could begin one, and are passed over.
    for mark in STOP_OR_BREAK.finditer(text):
        if at and mark.start() <= starts[at - 1]:
            continue
        is_due, at = True, bisect_left(starts, mark.start(), at)
        while is_due and at < count:
            word, gap = words[at], text[ends[at - 1] : starts[at]] if at else ""
            closes = word in _STOPS or (stopped and not gap and word in _CLOSERS)
            if closes and word == "." and tokeniser == "fine" and not stopped:
                last, following = words[at - 1] if at else "", text[ends[at] : ends[at] + 1]
                closes = at - first >= _LONG_SENTENCE or _ends_a_plain_word(last, following)
            # One line break before lower case is wrapped text, not a new sentence.
            breaks = len((gap + ".").splitlines()) - 1 if gap.strip(" ") else 0
            if breaks > 1 or ((breaks or (stopped and not closes)) and not word[0].islower()):
                yield range(first, at)
                first = at
            is_due = stopped = closes
            at += 1
    if words:
        yield range(first, count)


def _ends_a_plain_word(last: str, following: str) -> bool:
    """Whether a stop between these is surely not that of `Avda.`, `km.` or an address."""
    return len(last) > 4 and last.islower() and not following.isalnum()
