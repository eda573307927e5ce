"""The JSON of the Text Anonymization Benchmark: each text has the mentions of each annotator."""

from collections.abc import Iterator, Sequence
from typing import Any

from secfedner.data.alignment import Annotation
from secfedner.data.builder import DocumentBuilder
from secfedner.data.document import Tokenised
from secfedner.data.formats.json_rows import Row, annotations_in, text_of

# `masked` is `entity_type`, less the mentions that need no masking.
_LAYERS = ("entity_type", "masked", "identifier_type", "confidential_status")


def is_tab(row: Row) -> bool:
    work = row.fields.get("annotations")
    return isinstance(work, dict) and any(
        isinstance(own, dict) and "entity_mentions" in own for own in work.values()
    )


def read_tab(rows: Sequence[Row], builder: DocumentBuilder) -> Iterator[Tokenised]:
    every = list(map(_work, rows))
    builder.annotators.require_a_choice({r.place: w for r, w in zip(rows, every, strict=True)})
    layer = builder.layers.one_of(_LAYERS, _LAYERS[0])
    for row, work in zip(rows, every, strict=True):
        builder.count("Texts left out, since nobody annotated them", row.place, not work)
        for name, own in work.items():
            if builder.annotators.wants(name, row.place):
                marks = list(_mentions(row, own, layer, builder))
                yield from builder.from_text(text_of(row, builder), marks, row.provenance(builder))


def _work(row: Row) -> dict[str, Any]:
    work = row.fields.get("annotations") or {}
    if not isinstance(work, dict) or not all(isinstance(own, dict) for own in work.values()):
        raise row.wrong("`annotations` does not hold each annotator's `entity_mentions`")
    return work


def _mentions(
    row: Row, own: dict[str, Any], layer: str, builder: DocumentBuilder
) -> Iterator[Annotation]:
    for mention in row.objects_in(own, "entity_mentions"):
        is_harmless = mention.get("identifier_type") == "NO_MASK"
        if is_harmless and layer == "masked":
            builder.count("Entities left out, since they need no masking", row.place)
            continue
        what = "Entities that need no masking, and were read too (see --layer masked)"
        builder.count(what, row.place, is_harmless)
        label = mention.get("entity_type" if layer == "masked" else layer)
        yield from annotations_in(row, mention | {"label": label, "text": mention.get("span_text")})
