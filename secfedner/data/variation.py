"""Training text as it also comes: in lower case, in upper case, and with lines broken elsewhere."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from secfedner.data.document import Sentence, Span

# Of the sentences that are varied, the shares in lower case, in upper case, and wrapped anew.
_SHARES = np.array([0.5, 0.25, 0.25])


def forms_for(draws: NDArray[np.float64], variation: float) -> NDArray[np.int64]:
    """From uniform draws: 0 for a sentence as written, or else 1 + its place in `_SHARES`."""
    return (np.searchsorted(np.cumsum(_SHARES) * variation, draws, side="right") + 1) % 4


def form_shares(variation: float) -> NDArray[np.float64]:
    """How often each form is taken. With no variation there is one form."""
    return np.append(1 - variation, _SHARES * variation) if variation else np.ones(1)


def with_every_form(sentences: Sequence[Sentence]) -> list[Sentence]:
    """Form f of sentence i is at f * len(sentences) + i, and keeps its owner."""
    lower, upper = _recaser(str.lower), _recaser(str.upper)
    pairs = zip(sentences[::2], sentences[1::2], strict=False)
    # The rare-word rule counts by owner, so two owners' words never share a sentence.
    wrapped = [
        each
        for first, second in pairs
        for each in (
            _rewrapped(first, second)
            if first.owner == second.owner
            else (_cut_short(first), _cut_short(second))
        )
    ]
    odd = sentences[len(wrapped) :]
    return [*sentences, *map(lower, sentences), *map(upper, sentences), *wrapped, *odd]


def varied_once(
    sentences: Sequence[Sentence], sizes: Sequence[int], variation: float
) -> list[Sentence]:
    """One fixed form for each sentence, in groups of these sizes. A group's own words decide.

    This is for units of privacy, and for an encoder, which reads each text only once.
    """
    recasers, varied = (_recaser(str.lower), _recaser(str.upper)), list(sentences)
    forms = forms_for(np.array([_draw(sentence, b"form") for sentence in sentences]), variation)
    for start, end in pairwise(accumulate(sizes, initial=0)):
        for index in range(start, end):
            if forms[index] in (1, 2):
                varied[index] = recasers[forms[index] - 1](varied[index])
            elif forms[index] and index > start:
                varied[index - 1 : index + 1] = _rewrapped(*varied[index - 1 : index + 1])
    return varied


def _draw(sentence: Sentence, purpose: bytes) -> float:
    return zlib.crc32(purpose + " ".join(sentence.words).encode(errors="replace")) / 2**32


def _recaser(change: Callable[[str], str]) -> Callable[[Sentence], Sentence]:
    @cache
    def recased(word: str) -> str:
        # "ß" in capitals is "SS", which is another word to the table.
        new = change(word)
        return new if new.lower() == word.lower() else word

    return lambda sentence: replace(sentence, words=tuple(map(recased, sentence.words)))


def _rewrapped(first: Sentence, second: Sentence) -> tuple[Sentence, Sentence]:
    """The same words, with the break between the two sentences somewhere else."""
    shift = len(first.words)
    spans = (*first.spans, *(Span(a + shift, b + shift, label) for a, b, label in second.spans))
    both = Sentence(first.words + second.words, spans)
    cut = 1 + int(_draw(both, b"cut") * (len(both.words) - 1))
    return _part(both, 0, cut, first), _part(both, cut, len(both.words), second)


def _cut_short(sentence: Sentence) -> Sentence:
    """What stands before a line break, or after it."""
    size = len(sentence.words)
    is_head, cut = divmod(int(_draw(sentence, b"cut") * 2 * size), size)
    start, end = (0, cut + 1) if is_head else (cut, size)
    return _part(sentence, start, end, sentence)


def _part(whole: Sentence, start: int, end: int, like: Sentence) -> Sentence:
    spans = (Span(max(a, start) - start, min(b, end) - start, name) for a, b, name in whole.spans)
    kept = tuple(span for span in spans if span.start < span.end)
    return replace(like, words=whole.words[start:end], spans=kept, unaided=None)
