"""Invented names, and the real contexts that they are put into."""

import functools
import itertools
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from secfedner.data.document import Sentence, Span
from secfedner.plan.sections import StandInConfig
from secfedner.vocab.hashing import normal_form
from secfedner.vocab.stand_ins.rules import Rules
from secfedner.vocab.vectors import Vectors

_SOUNDS = {"c": "bcdfghjklmnprstvwz", "v": "aeiou"}
_SHAPES = ("cvcv", "vcvc", "cvcvc", "cvccv", "vcvcv")
_CONTEXT = 6
_ODD_LETTERS = 8


class Frame(NamedTuple):
    """The words around a real entity, up to the next ones, and that entity's label."""

    before: tuple[str, ...]
    label: str
    after: tuple[str, ...]

    def around(self, words: Sequence[str], label: str | None) -> Sentence:
        """With these words in the entity's place. Without a label, nobody annotated them."""
        start = len(self.before)
        spans = (Span(start, start + len(words), label),) if label else ()
        return Sentence((*self.before, *words, *self.after), spans)


def frames_in(sentences: Sequence[Sentence]) -> Iterator[Frame]:
    for sentence in sentences:
        words, spans = sentence.words, sentence.spans
        for index, (start, end, label) in enumerate(spans):
            earliest = spans[index - 1].end if index else 0
            latest = spans[index + 1].start if index + 1 < len(spans) else len(words)
            first, after = max(start - _CONTEXT, earliest), min(end + _CONTEXT, latest)
            yield Frame(words[first:start], label, words[end:after])


def fresh_names(
    sentences: Sequence[Sentence],
    vectors: Vectors | None,
    stand_ins: StandInConfig | None,
    rng: np.random.Generator,
) -> Iterator[str]:
    """None is in the data, or on a public list of words that stay as they are written.

    Those with a public vector come first, as only they show through it.
    """
    used = {normal_form(word) for word in {w for sentence in sentences for w in sentence.words}}
    names = [name.capitalize() for name in _spellings() if name not in used]
    order = rng.permutation(len(names))
    if vectors:
        lacks_vector = vectors.rows(names)[order] < 0
        order = order[np.argsort(lacks_vector, kind="stable")]
    shuffled = (names[index] for index in order)
    if stand_ins is None:
        return shuffled
    rules, kinds = Rules(stand_ins), set(stand_ins.label_kinds.values())

    def is_public(name: str) -> bool:
        return rules.is_common(name) or any(rules.is_generic(name, kind) for kind in kinds)

    return itertools.filterfalse(is_public, shuffled)


def odd_name(rng: np.random.Generator) -> str:
    """Random letters. The other names share their syllables, and so hide each other's spelling."""
    return "".join(rng.choice(list(string.ascii_lowercase), _ODD_LETTERS)).capitalize()


@functools.cache
def _spellings() -> list[str]:
    shapes = (itertools.product(*(_SOUNDS[sound] for sound in shape)) for shape in _SHAPES)
    return list(map("".join, itertools.chain.from_iterable(shapes)))
