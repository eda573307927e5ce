"""Cut raw text into words and sentences, the way that CoNLL-style corpora are cut."""

import re
from collections.abc import Iterator

import regex

Offsets = tuple[int, int]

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
    | (?=[^\s\p{Cc}\p{Cf}]) \X
    """,
    regex.VERBOSE,
)
# Most stretches between spaces are one plain word or mark. The first group takes those.
_STRETCH = re.compile(r"([A-Za-z0-9]++|[!-~])(?![^ \t\r\n])|[^ \t\r\n]++")
_STOPS = frozenset(".!?\u3002\uff01\uff1f")
_CLOSERS = frozenset("\"')]\u2019\u201d")


def _words(text: str) -> Iterator[Offsets]:
    """The matches of `_WORD`, which is too slow to try at every place."""
    for stretch in _STRETCH.finditer(text):
        if stretch.lastindex:
            yield stretch.span()
        else:
            yield from (match.span() for match in _WORD.finditer(text, *stretch.span()))


def sentences(text: str) -> Iterator[list[Offsets]]:
    """Yield the word offsets of each sentence. Only white space and control codes are left out."""
    words: list[Offsets] = []
    stopped = False
    for start, end in _words(text):
        word = text[start:end]
        gap = text[words[-1][1] : start] if words else ""
        closes = word in _STOPS or (stopped and not gap and word in _CLOSERS)
        # One line break before lower case is wrapped text, not a new sentence.
        breaks = 0 if gap == " " else len((gap + ".").splitlines()) - 1
        if breaks > 1 or ((breaks or (stopped and not closes)) and not word[0].islower()):
            yield words
            words = []
        words.append((start, end))
        stopped = closes
    if words:
        yield words
