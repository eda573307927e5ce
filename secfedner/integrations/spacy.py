"""The spaCy component `secfedner`. spaCy imports this by entry point, so it loads nothing heavy."""

import itertools
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc, Span, SpanGroup

from secfedner.errors import InputError, RunError

if TYPE_CHECKING:
    from secfedner import Entity, Tagger
    from secfedner.integrations.spacy_storage import Model, Settings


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
    vectors: str | list[str] | None,
    encoder: str | None,
    device: str,
) -> "Component":
    from secfedner.models.tagging import check_recall

    check_recall(recall)
    settings = {"model": model, "vectors": vectors, "encoder": encoder}
    component = Component(name, settings, device, recall, spans_key)
    if not _is_being_restored():
        component.initialize()
    return component


def _is_being_restored() -> bool:
    """Whether spaCy is building a pipeline from its config, so that a saved model may follow.

    It tells a factory nothing of that, yet a wrong path in `add_pipe` should be refused at once.
    """
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    return Language.from_config.__code__ in callers


class Component(Pipe):
    """Adds a tagger's entities to `doc.ents` and to `doc.spans`."""

    def __init__(
        self, name: str, settings: "Settings", device: str, recall: float | None, spans_key: str
    ) -> None:
        self.name, self._settings, self._device = name, settings, device
        self._recall, self._spans_key = recall, spans_key
        self._model: Model | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        # spaCy asks for them before it gives the component its saved model.
        return self._model.tagger.labels if self._model else ()

    @property
    def _tagger(self) -> "Tagger":
        return self._loaded().tagger

    def _loaded(self) -> "Model":
        from secfedner.integrations.spacy_storage import Model

        if self._model is None:
            self._model = Model(self._settings, self._device)
        return self._model

    def initialize(self, get_examples: object = None, *, nlp: Language | None = None) -> None:
        self._loaded()

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        self._loaded().to_disk(Path(path), self._settings)

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return self._loaded().to_bytes(self._settings)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        from secfedner.integrations.spacy_storage import from_disk

        if Path(path).exists():
            self._model = from_disk(Path(path), self._unused_settings(), self._device)
        else:
            # The pipeline was saved with only the model's path.
            self._loaded()
        return self

    def from_bytes(self, content: bytes, *, exclude: Iterable[str] = ()) -> Self:
        from secfedner.integrations.spacy_storage import from_bytes

        self._model = from_bytes(content, self._unused_settings(), self._device)
        return self

    def _unused_settings(self) -> "Settings | None":
        """Once they have given a model, they say nothing about the one that replaces it."""
        return None if self._model else self._settings

    def __call__(self, doc: Doc) -> Doc:
        return _annotated(doc, self._tagger.tag(doc.text, recall=self._recall), self._spans_key)

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        docs = iter(stream)
        while batch := list(itertools.islice(docs, batch_size)):
            try:
                found = list(self._tagger.pipe([doc.text for doc in batch], recall=self._recall))
            except InputError:
                # One at a time, so that spaCy's error handler gets the bad document alone.
                yield from super().pipe(batch)
            else:
                for doc, tagged in zip(batch, found, strict=True):
                    yield _annotated(doc, tagged.entities, self._spans_key)


def _annotated(doc: Doc, entities: Sequence["Entity"], spans_key: str) -> Doc:
    _split_tokens(doc, {edge for each in entities for edge in (each.start, each.end)})
    spans = [_span(doc, each) for each in entities]
    scores = {"scores": [each.confidence for each in entities]}
    doc.spans[spans_key] = SpanGroup(doc, name=spans_key, attrs=scores, spans=spans)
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
