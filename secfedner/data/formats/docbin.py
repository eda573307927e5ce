"""spaCy's DocBin. It needs the `spacy` extra."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from spacy.tokens import DocBin
from spacy.vocab import Vocab

from secfedner.data.alignment import Annotation
from secfedner.data.builder import DocumentBuilder, Provenance, through_a_library
from secfedner.data.choices import Layer
from secfedner.data.document import Tokenised
from secfedner.data.formats.json_rows import Row
from secfedner.data.id_fields import document_id
from secfedner.data.text import FILE_BYTES, check_size

_ENTITIES = "ents"


def read_docbin(content: bytes, path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    with through_a_library(path, "a spaCy DocBin"):
        check_size(len(zlib.decompressobj().decompress(content, FILE_BYTES + 1)), path)
        docs = list(DocBin().from_bytes(content).get_docs(Vocab()))
        layers = [
            {
                name: [(span.start_char, span.end_char, span.label_) for span in spans]
                for name, spans in {**doc.spans, _ENTITIES: doc.ents}.items()
            }
            for doc in docs
        ]
        texts = [doc.text for doc in docs]
    used = dict.fromkeys(Layer(name) for own in layers for name, spans in own.items() if spans)
    chosen = [layer.kind for layer in sorted(builder.layers.among(used, path))] or [_ENTITIES]
    field = builder.subjects.field
    for number, (doc, text, own) in enumerate(zip(docs, texts, layers, strict=True), start=1):
        place = f"{path}, document {number}"
        # spaCy tells a token that is no entity from one that nobody has judged.
        is_judged = doc.has_annotation("ENT_IOB", require_complete=True)
        if not all(is_judged if name == _ENTITIES else name in own for name in chosen):
            builder.count("Documents left out, since they are not wholly annotated", place)
            continue
        spans = (span for name in chosen for span in own[name])
        marks = [Annotation([(start, end)], label, None, place) for start, end, label in spans]
        # An extension, such as `doc._.patient`, has a key of four parts.
        extras: dict[object, object] = dict(doc.user_data.items())
        fields = {
            key[1]: value
            for key, value in extras.items()
            if isinstance(key, tuple) and key[:1] + key[2:] == ("._.", None, None)
        }
        fields |= {key: value for key, value in extras.items() if isinstance(key, str)}
        named = Row(fields, place).find(field) if field else None
        subject = builder.subjects.of_row(named, fields, place, is_one_persons_file=True)
        yield from builder.from_code_points(
            text, marks, Provenance(place, subject, document_id(fields))
        )
