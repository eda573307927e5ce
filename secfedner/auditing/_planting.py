"""Invented names, put into one site's data or held back by chance."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from secfedner._data.document import Sentence, Span
from secfedner._features.hashing import normal_form
from secfedner._features.vectors import Vectors

_SOUNDS = {"c": "bcdfghjklmnprstvwz", "v": "aeiou"}
_SHAPES = ("cvcv", "vcvc", "cvcvc", "cvccv", "vcvcv")
_CONTEXT = 6
# A canary's loss is compared with that of the same sentence under this many other names.
_REFERENCES = 3


@dataclass(frozen=True)
class Amounts:
    planted: int = 400
    decoys: int = 4000
    canary_sentences: int = 400
    gradient_canaries: int = 30_000
    control_rounds: int = 60


@dataclass(frozen=True)
class Planting:
    names: list[str]
    is_planted: NDArray[np.bool_]
    mentions: list[Sentence]  # one for each planted name
    canaries: list[list[Sentence]]  # each with its references after it
    is_member: NDArray[np.bool_]

    @property
    def members(self) -> list[Sentence]:
        return [each[0] for each in itertools.compress(self.canaries, self.is_member)]


def plant(
    sites: Sequence[Sequence[Sentence]],
    labels: Sequence[str],
    vectors: Vectors | None,
    amounts: Amounts,
    rng: np.random.Generator,
) -> Planting:
    """A mention replaces a real entity. A canary has a wrong label, which only memory gives."""
    sentences = [sentence for site in sites for sentence in site]
    candidates, per_canary = amounts.planted + amounts.decoys, 1 + _REFERENCES
    fresh = _fresh_names(
        sentences, vectors, candidates + amounts.canary_sentences * per_canary, rng
    )
    names, spare = fresh[:candidates], iter(fresh[candidates:])
    is_planted = rng.permutation(candidates) < amounts.planted
    entities = [(s, index) for s in sentences for index in range(len(s.spans))]

    def frame() -> tuple[Sentence, int]:
        return entities[rng.integers(len(entities))]

    mentions = []
    for name in itertools.compress(names, is_planted):
        sentence, index = frame()
        mentions.append(_with_name(sentence, index, name, sentence.spans[index].label))
    canaries = []
    for _ in range(amounts.canary_sentences):
        sentence, index = frame()
        wrong = [label for label in (*labels, None) if label != sentence.spans[index].label]
        label = wrong[rng.integers(len(wrong))]
        canaries.append(
            [_with_name(sentence, index, next(spare), label) for _ in range(per_canary)]
        )
    return Planting(names, is_planted, mentions, canaries, rng.random(len(canaries)) < 0.5)


def _fresh_names(
    sentences: Sequence[Sentence], vectors: Vectors | None, count: int, rng: np.random.Generator
) -> list[str]:
    """None is in the data. Those with a public vector come first, as only they show through it."""
    used = {normal_form(word) for word in {w for sentence in sentences for w in sentence.words}}
    spelt = (
        "".join(s) for shape in _SHAPES for s in itertools.product(*map(_SOUNDS.__getitem__, shape))
    )
    names = [name.capitalize() for name in spelt if name not in used]
    order = rng.permutation(len(names))
    if vectors:
        order = order[np.argsort(vectors.rows(names)[order] < 0, kind="stable")]
    return [names[index] for index in rng.permutation(order[:count])]


def _with_name(sentence: Sentence, index: int, name: str, label: str | None) -> Sentence:
    """The words around one entity, up to the next ones, with the name in its place."""
    spans, words = sentence.spans, sentence.words
    start, end, _ = spans[index]
    first = max(start - _CONTEXT, spans[index - 1].end if index else 0)
    last = min(end + _CONTEXT, spans[index + 1].start if index + 1 < len(spans) else len(words))
    marked = (Span(start - first, start - first + 1, label),) if label else ()
    return Sentence((*words[first:start], name, *words[end:last]), marked)
