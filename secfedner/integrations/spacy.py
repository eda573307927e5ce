"""The spaCy component `secfedner`. spaCy imports this by entry point, so it loads nothing heavy."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc, Span, SpanGroup

from secfedner.errors import InputError, RunError

if TYPE_CHECKING:
    from secfedner import Entity, Tagger


@Language.factory(
    "secfedner",
    default_config={
        "recall": None,
        "spans_key": "secfedner",
        "vectors": None,
        "encoder": None,
        "device": "cpu",
    },
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
    retokenizes=True,
)
def make_component(
    nlp: Language,
    name: str,
    model: str,
    recall: float | None,
    spans_key: str,
    vectors: str | None,
    encoder: str | None,
    device: str,
) -> "Component":
    from secfedner import Tagger
    from secfedner.models.tagging import check_recall

    check_recall(recall)
    tagger = Tagger.load(model, vectors=vectors, encoder=encoder, device=device)
    return Component(name, tagger, recall, spans_key)


class Component(Pipe):
    """Adds a tagger's entities to `doc.ents` and to `doc.spans`."""

    def __init__(self, name: str, tagger: "Tagger", recall: float | None, spans_key: str) -> None:
        self.name, self._tagger, self._recall, self._spans_key = name, tagger, recall, spans_key

    @property
    def labels(self) -> tuple[str, ...]:
        return self._tagger.labels

    def __call__(self, doc: Doc) -> Doc:
        return self._annotated(doc, self._tagger.tag(doc.text, recall=self._recall))

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        docs = iter(stream)
        while batch := list(itertools.islice(docs, batch_size)):
            try:
                found = list(self._tagger.pipe([doc.text for doc in batch], recall=self._recall))
            except InputError:
                # One at a time, so that spaCy's error handler gets the bad document alone.
                yield from super().pipe(batch)
            else:
                yield from map(self._annotated, batch, (each.entities for each in found))

    def _annotated(self, doc: Doc, entities: Sequence["Entity"]) -> Doc:
        _split_tokens(doc, {edge for each in entities for edge in (each.start, each.end)})
        spans = [_span(doc, each) for each in entities]
        scores = {"scores": [each.confidence for each in entities]}
        doc.spans[self._spans_key] = SpanGroup(doc, name=self._spans_key, attrs=scores, spans=spans)
        doc.ents = sorted([*spans, *_beside(doc.ents, spans)], key=lambda span: span.start)
        return doc


def _span(doc: Doc, entity: "Entity") -> Span:
    span = doc.char_span(entity.start, entity.end, entity.label)
    if span is None:
        raise RunError("An entity does not fit spaCy's tokens, which is a bug in secfedner.")
    return span


def _beside(earlier: Iterable[Span], spans: Iterable[Span]) -> Iterator[Span]:
    """What is left of other components' entities, so that no word that they found is dropped."""
    taken = {token.i for span in spans for token in span}
    for span in earlier:
        for is_taken, run in itertools.groupby(range(span.start, span.end), taken.__contains__):
            if not is_taken:
                first, *rest = run
                end = first + len(rest) + 1
                yield Span(span.doc, first, end, **_labels_of(span))


def _split_tokens(doc: Doc, edges: set[int]) -> None:
    """A span can only hold whole tokens, and spaCy keeps "NHC:4711" as one."""
    cuts = defaultdict[int, list[int]](list)
    for token in doc:
        for edge in range(token.idx + 1, token.idx + len(token)):
            if edge in edges:
                cuts[token.i].append(edge - token.idx)
    if not cuts:
        return
    # Spans count tokens, and spaCy does not move them when a token is split.
    places = [0, *itertools.accumulate(len(cuts.get(token.i, ())) + 1 for token in doc)]

    def moved(spans: Iterable[Span]) -> list[dict[str, Any]]:
        return [{"start": places[s.start], "end": places[s.end]} | _labels_of(s) for s in spans]

    groups = {key: moved(group) for key, group in doc.spans.items()}
    entities, is_parsed = moved(doc.ents), doc.has_annotation("DEP")
    starts = {token.idx: token.is_sent_start for token in doc}
    with doc.retokenize() as retokenizer:
        for index, own in cuts.items():
            token = doc[index]
            parts = [token.text[a:b] for a, b in itertools.pairwise([0, *own, len(token)])]
            # The first part takes the token's place in a parse, and the others hang from it.
            head = (token, 0) if token.head.i == index else token.head
            heads = [head, *((token, 0 if is_parsed else n) for n in range(1, len(parts)))]
            relations = {"DEP": [token.dep_, *["dep"] * len(own)]} if is_parsed else {}
            retokenizer.split(token, parts, heads, relations)  # type: ignore[arg-type]
    if not is_parsed and doc.has_annotation("SENT_START"):
        for token in doc:
            token.is_sent_start = starts.get(token.idx, False)
    doc.ents = [Span(doc, **each) for each in entities]
    for key, spans in groups.items():
        for index, each in enumerate(spans):
            doc.spans[key][index] = Span(doc, **each)


def _labels_of(span: Span) -> dict[str, Any]:
    return {"label": span.label, "kb_id": span.kb_id, "span_id": span.id}
