"""spaCy's DocBin. It needs the `spacy` extra."""

import zlib
from collections.abc import Iterator
from pathlib import Path

import msgpack
from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from secfedner.data.alignment import Annotation
from secfedner.data.builder import DocumentBuilder, Provenance, through_a_library
from secfedner.data.choices import Layer
from secfedner.data.document import Tokenised
from secfedner.data.formats.json_rows import Row
from secfedner.data.id_fields import document_id
from secfedner.data.text import check_size
from secfedner.errors import InputError

_ENTITIES = "ents"
# Real files unpack to some twenty times their size. Up to `_SMALL_BYTES`, any ratio is harmless.
MOST_GROWTH = 200
_SMALL_BYTES = 20_000_000
_BYTES_OF_A_DOCUMENT = 1000  # even an empty one takes more than this in memory
_PIECE_BYTES = 1 << 12  # zlib makes at most 4 MB of it
_BYTES_OF_A_LENGTH = 4


def read_docbin(content: bytes, path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    with through_a_library(path, "a spaCy DocBin"):
        docs = _unpacked(content, path)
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


def _unpacked(content: bytes, path: Path) -> list[Doc]:
    """Each size is checked before spaCy takes the memory for it."""
    size = 0
    for piece in _pieces(content):
        size += len(piece)
        _check_growth(size, content, path)
    _check_growth(_count_documents(content) * _BYTES_OF_A_DOCUMENT, content, path)
    docs, characters = [], 0
    for doc in DocBin().from_bytes(content).get_docs(Vocab()):
        # A word is stored once, however often it is used.
        characters += sum(map(len, doc))
        _check_growth(characters, content, path)
        docs.append(doc)
    return docs


def _pieces(content: bytes) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    for start in range(0, len(content), _PIECE_BYTES):
        yield stream.decompress(content[start : start + _PIECE_BYTES])
        if stream.eof:
            return


def _check_growth(size: int, content: bytes, path: Path) -> None:
    check_size(size, path)
    if size > max(_SMALL_BYTES, MOST_GROWTH * len(content)):
        raise InputError(
            f"{path}: this DocBin unpacks to over {_SMALL_BYTES // 10**6} MB and over "
            f"{MOST_GROWTH} times its size, which is the limit. Remove repeated documents, or "
            "save them as JSONL."
        )


def _count_documents(content: bytes) -> int:
    """Skipping the other entries builds no object for them."""
    message, count = msgpack.Unpacker(max_buffer_size=0), 0
    for piece in _pieces(content):
        message.feed(piece)
    for _ in range(message.read_map_header()):
        if message.unpack() == "lengths":
            count = len(message.unpack()) // _BYTES_OF_A_LENGTH
        else:
            message.skip()
    return count
