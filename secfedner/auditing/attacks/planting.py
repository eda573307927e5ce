"""Invented names and sentences, put into the sites' data for the attacks to look for."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Sentence, Span
from secfedner.data.partition import Unit
from secfedner.vocab.hashing import normal_form
from secfedner.vocab.vectors import Vectors

_SOUNDS = {"c": "bcdfghjklmnprstvwz", "v": "aeiou"}
_SHAPES = ("cvcv", "vcvc", "cvcvc", "cvccv", "vcvcv")
_CONTEXT = 6
# A canary's loss is compared with that of the same sentence under this many other names.
_REFERENCES = 3
# Names in many documents get this many times the sentences of those in one, and so are fewer.
_MOST_GROWTH, _FEWEST_NAMES = 4, 20
# Where the unit is a document or a subject, a canary is a note that names one person this often.
_MENTIONS = 6

# Each canary is a unit of privacy, with its references after it.
Canaries = Sequence[Sequence[Unit]]


@dataclass(frozen=True)
class Amounts:
    """How much a measurement plants. Fewer is quicker, and has less power."""

    planted: int = 400
    decoys: int = 4000
    canary_sentences: int = 400
    gradient_canaries: int = 30_000
    control_rounds: int = 60


@dataclass(frozen=True)
class Planting:
    """Each name is a decoy, or is at the last site, or is for attribution at any but the first."""

    names: list[str]
    documents: NDArray[np.int64]  # that hold each name: 0 for a decoy
    sites: NDArray[np.int64]  # that holds each name
    is_spread: NDArray[np.bool_]  # whether its site was drawn at random
    added: list[list[Unit]]  # to each site. Each is a document of its own.
    canaries: Canaries
    is_member: NDArray[np.bool_]

    def contest(self, documents: int) -> NDArray[np.bool_]:
        """The last site's names in so many documents, and the decoys."""
        chosen: NDArray[np.bool_] = np.isin(self.documents, (0, documents)) & ~self.is_spread
        return chosen

    @property
    def counts(self) -> list[int]:
        return sorted(set(self.documents[~self.is_spread].tolist()) - {0})

    @property
    def unit(self) -> str:
        return "sentence" if len(self.canaries[0][0]) == 1 else "document"


def plant(
    sites: Sequence[Sequence[Sentence]],
    labels: Sequence[str],
    vectors: Vectors | None,
    least: int,
    amounts: Amounts,
    rng: np.random.Generator,
    has_large_units: bool = False,
) -> Planting:
    """A mention replaces a real entity. A canary has a wrong label, which only memory gives.

    Names go into 1, `least` - 1 and `least` documents: both sides of `min_documents`.
    """
    sentences = [sentence for site in sites for sentence in site]
    documents, is_spread = _roles(least, len(sites) > 2, amounts, rng)
    # The roles are shuffled, so this deals each suspect an equal share at random.
    last, per_canary = len(sites) - 1, 1 + _REFERENCES
    homes = np.where(is_spread, 1 + np.cumsum(is_spread) % max(last, 1), last)
    fresh = _fresh_names(
        sentences, vectors, len(documents) + amounts.canary_sentences * per_canary, rng
    )
    names, spare = fresh[: len(documents)], iter(fresh[len(documents) :])
    entities = [(s, index) for s in sentences for index in range(len(s.spans))]
    owners = itertools.count(1 + max(sentence.owner for sentence in sentences))

    def frame() -> tuple[Sentence, int]:
        return entities[rng.integers(len(entities))]

    added: list[list[Unit]] = [[] for _ in sites]
    for name, count, home in zip(names, documents, homes, strict=True):
        for sentence, index in (frame() for _ in range(count)):
            mention = _with_name(sentence, index, name, sentence.spans[index].label)
            added[home].append((replace(mention, owner=next(owners)),))
    canaries = []
    for _ in range(amounts.canary_sentences):
        frames = [frame() for _ in range(_MENTIONS if has_large_units else 1)]
        sentence, index = frames[0]
        wrong = [label for label in (*labels, None) if label != sentence.spans[index].label]
        label, owner = wrong[rng.integers(len(wrong))], next(owners)
        canaries.append(
            [
                tuple(replace(_with_name(*each, name, label), owner=owner) for each in frames)
                for name in itertools.islice(spare, per_canary)
            ]
        )
    is_member = rng.random(len(canaries)) < 0.5
    added[last] += [each[0] for each in itertools.compress(canaries, is_member)]
    return Planting(names, documents, homes, is_spread, added, canaries, is_member)


def _roles(
    least: int, can_spread: bool, amounts: Amounts, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """For each name: how many documents hold it, and whether it is for attribution."""
    roles = [(0, False)] * amounts.decoys + [(1, False)] * amounts.planted
    if can_spread:
        roles += [(1, True)] * (amounts.planted // 2)
    for count in sorted({least - 1, least} - {0, 1}):
        most = _MOST_GROWTH * amounts.planted // count
        if most >= _FEWEST_NAMES:
            names = min(most, amounts.planted) // 2
            roles += [(count, False)] * names
            if can_spread and count == least:
                roles += [(count, True)] * names
    documents, is_spread = rng.permutation(roles).T
    return documents, is_spread.astype(bool)


def _fresh_names(
    sentences: Sequence[Sentence], vectors: Vectors | None, count: int, rng: np.random.Generator
) -> list[str]:
    """None is in the data. Those with a public vector come first, as only they show through it."""
    used = {normal_form(word) for word in {w for sentence in sentences for w in sentence.words}}
    names = [name.capitalize() for name in _spellings() if name not in used]
    order = rng.permutation(len(names))
    if vectors:
        lacks_vector = vectors.rows(names)[order] < 0
        order = order[np.argsort(lacks_vector, kind="stable")]
    return [names[index] for index in rng.permutation(order[:count])]


@functools.cache
def _spellings() -> list[str]:
    shapes = (itertools.product(*(_SOUNDS[sound] for sound in shape)) for shape in _SHAPES)
    return list(map("".join, itertools.chain.from_iterable(shapes)))


def _with_name(sentence: Sentence, index: int, name: str, label: str | None) -> Sentence:
    """The words around one entity, up to the next ones, with the name in its place."""
    spans, words = sentence.spans, sentence.words
    start, end, _ = spans[index]
    first = max(start - _CONTEXT, spans[index - 1].end if index else 0)
    last = min(end + _CONTEXT, spans[index + 1].start if index + 1 < len(spans) else len(words))
    marked = (Span(start - first, start - first + 1, label),) if label else ()
    return Sentence((*words[first:start], name, *words[end:last]), marked)
