"""Rows with a text and its spans (doccano, Prodigy, our own), or with tokens (Hugging Face)."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from secfedner._data.alignment import Annotation, misfit
from secfedner._data.builder import DocumentBuilder
from secfedner._data.document import Document, Sentence, Span
from secfedner._data.formats.json_rows import Row
from secfedner._data.tags import is_tag_in_file

SPAN_KEYS = ("entities", "label", "labels", "spans")
# A row of the project's own has this key only from the second version of its format on.
_VERSION_KEY = "secfedner_version"


def read_span_rows(
    rows: Sequence[Row], format: str, builder: DocumentBuilder
) -> Iterator[Document]:
    keys = _span_keys(rows, format, builder)
    for row in rows:
        if _VERSION_KEY in row.fields:
            raise row.wrong("this row is from a newer release", "Upgrade secfedner.")
        annotations = _annotations(row, keys, builder)
        if format == "prodigy" and row.fields.get("answer") in ("reject", "ignore"):
            builder.notices.add("Rows left out, since they were rejected or ignored", row.place)
            builder.notices.add("Entities left out with those rows", row.place, len(annotations))
            continue
        text, subject = _text_of(row, builder), row.subject(builder)
        if format == "jsonl" and not builder.options.subject:
            subject = builder.subject_id(row.fields.get("subject"), row.place)
        is_delimited = row.fields.get("is_document") is not False
        if format == "jsonl" and (sentences := _given_sentences(row, text, annotations, builder)):
            yield builder.from_sentences(sentences, subject, is_delimited, row.place)
        else:
            for document in builder.from_text(text, annotations, subject, row.place):
                yield replace(document, _is_delimited=is_delimited)


def _span_keys(rows: Sequence[Row], format: str, builder: DocumentBuilder) -> list[str]:
    """The keys that were named, or else all that hold spans in any row."""
    present = {key for row in rows for key in row.fields}
    if named := builder.options.tag_column:
        if not present.issuperset(keys := str(named).split(",")):
            raise rows[0].wrong("no row has the key that --tag-column names", "Check it.")
        return keys
    shaped = (key for row in rows for key, value in row.fields.items() if _holds_spans(value))
    keys = [key for key in dict.fromkeys(shaped) if key != "tokens"]
    known = [key for key in SPAN_KEYS if any(type(row.fields.get(key)) is list for row in rows)]
    if not known and format != "prodigy":
        raise rows[0].wrong(
            "no row has entities under a known key",
            "Name their key with --tag-column, or name another --format.",
        )
    # An empty known key beside spans under another leaves it open which were meant.
    return keys if set(keys) & set(known) else known[:1] + keys


def _holds_spans(value: object) -> bool:
    """Beside spans, doccano's `label` may hold the classes of the whole text."""
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, dict):
        return bool(first.keys() & {"start", "start_offset"} and first.keys() & {"label", "labels"})
    return isinstance(first, list) and list(map(type, first[:3])) == [int, int, str]


def _text_of(row: Row, builder: DocumentBuilder) -> str:
    name = builder.options.text_field
    text = row.find(name) if name else row.fields.get("text", row.fields.get("data"))
    if not isinstance(text, str):
        raise row.wrong("the row has no text", "Name the field that holds it with --text-field.")
    return text


def _annotations(row: Row, keys: list[str], builder: DocumentBuilder) -> list[Annotation]:
    found = {key: list(_annotations_under(row, key, builder)) for key in keys if key in row.fields}
    if builder.options.tag_column:
        return [annotation for annotations in found.values() for annotation in annotations]
    # A tool may keep the spans that it was given beside the corrected ones.
    if (
        len(
            {frozenset((*m.ranges, m.label) for m in annotations) for annotations in found.values()}
        )
        > 1
    ):
        names = ", ".join(f"`{key[:40]}`" for key in found)
        fix = "Choose with --tag-column, which takes one key or several with commas."
        raise row.wrong(f"the keys {names} hold different entities", fix)
    return next(iter(found.values()), [])


def _annotations_under(row: Row, key: str, builder: DocumentBuilder) -> Iterator[Annotation]:
    for span in row.list_in(row.fields, key):
        if isinstance(span, list) and len(span) in (3, 4):
            span = dict(zip(("start", "end", "label", "text"), span, strict=False))
        if not isinstance(span, dict):
            raise row.wrong(f"`{key[:40]}` holds something that is not a span")
        if span.get("answer") in ("reject", "ignore"):
            builder.notices.add("Entities left out, since they were rejected or ignored", row.place)
        else:
            yield from annotations_in(row, span)


def annotations_in(row: Row, span: dict[str, Any]) -> Iterator[Annotation]:
    """One for each of the span's labels."""
    start, end = (
        row.whole_number(span.get(key, span.get(f"{key}_offset"))) for key in ("start", "end")
    )
    labels = row.list_in(span, "labels") or [span.get("label")]
    surface = span.get("text")
    for label in labels:
        if not isinstance(label, str):
            raise row.wrong("an entity's label is missing, or is not a name")
        yield Annotation(
            [(start, end)], label, surface if isinstance(surface, str) else None, row.place
        )


def _given_sentences(
    row: Row, text: str, annotations: list[Annotation], builder: DocumentBuilder
) -> list[Sentence]:
    """The words that `data convert` kept, unless an edit has left them behind."""
    given = row.fields.get("sentences")
    if not isinstance(given, list) or not given:
        return []
    if not all(isinstance(s, list) and s and all(isinstance(w, str) for w in s) for s in given):
        return []
    starts = list(accumulate((len(word) + 1 for words in given for word in words), initial=0))
    firsts = list(accumulate(map(len, given), initial=0))
    places = {offset: index for index, offset in enumerate(starts)}
    spans: list[list[Span]] = [[] for _ in given]
    fits, done = text == "\n".join(map(" ".join, given)) and not misfit(text, annotations), 0
    for annotation in annotations if fits else ():
        ((start, end),) = annotation.ranges
        first, after = places.get(start, -1), places.get(end + 1, -1)
        number = bisect_left(firsts, first + 1) - 1
        if not (fits := done <= first < after <= firsts[number + 1]):
            break
        spans[number].append(Span(first - firsts[number], after - firsts[number], annotation.label))
        done = after
    if not fits:
        builder.notices.add(
            "Rows whose `sentences` do not fit, so that they were cut anew", row.place
        )
        return []
    return [builder.spanned(*each, row.place) for each in zip(given, spans, strict=True)]


WORD_KEYS = ("tokens", "words")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner")


def read_token_rows(rows: Sequence[Row], builder: DocumentBuilder) -> Iterator[Document]:
    options = builder.options
    for row in rows:
        words = _first(row, [options.text_field] if options.text_field else WORD_KEYS)
        tags = _first(row, [str(options.tag_column)] if options.tag_column else TAG_KEYS)
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise row.wrong("`tokens` is not a list of texts", "Name its key with --text-field.")
        if not isinstance(tags, list):
            raise row.wrong("`ner_tags` is not a list", "Name its key with --tag-column.")
        if len(words) != len(tags):
            problem = f"there are {len(words)} tokens but {len(tags)} tags"
            raise row.wrong(problem, "Give each token one tag.")
        if not words:
            builder.notices.add("Documents left out, since they have no text", row.place)
            continue
        names = [_name(row, tag, options.tag_names) for tag in tags]
        sentence = builder.sentence([word.strip(" ") for word in words], names, row.place)
        # Nothing says that a row is a whole document.
        yield builder.from_sentences([sentence], row.subject(builder), False, row.place)


def _first(row: Row, keys: Sequence[str]) -> object:
    return next((value for key in keys if (value := row.find(key)) is not None), None)


def _name(row: Row, tag: object, names: Sequence[str] | None) -> str:
    if type(tag) is int:
        fix = (
            "Give their names in order with --tag-names, such as O,B-PER,I-PER. The data set's "
            "card lists them."
        )
        if not names:
            raise row.wrong("the tags are integers", fix)
        if not 0 <= tag < len(names):
            raise row.wrong(f"a tag is not one of the {len(names)} that have names", fix)
        tag = names[tag]
    if not isinstance(tag, str) or not is_tag_in_file(tag):
        fix = "Write O, or B-, I-, E- or S- and a label, such as B-PER."
        raise row.wrong("a tag or its name is not well formed", fix)
    return tag
