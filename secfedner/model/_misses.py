"""The gold entities that a tagger did not find."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secfedner.data._documents import Document, Entity, Span


class Miss(NamedTuple):
    document: int
    place: str
    entity: Entity
    leaks: bool  # some of its words are in no predicted entity, so redaction would leave them


def misses(documents: Sequence[Document], predicted: Sequence[Sequence[Span]]) -> Iterator[Miss]:
    each = iter(predicted)
    for number, document in enumerate(documents, start=1):
        entities = iter(document.entities)
        for sentence, found in zip(document._sentences, each, strict=False):
            exact, covered = set(found), {w for start, end, _ in found for w in range(start, end)}
            for span, entity in zip(sentence.spans, entities, strict=False):
                if span not in exact:
                    leaks = not covered.issuperset(range(span.start, span.end))
                    yield Miss(number, document._place, entity, leaks)
