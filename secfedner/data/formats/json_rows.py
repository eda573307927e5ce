"""The rows of a JSON or JSONL export.

A row has a text and its spans (doccano, Prodigy, our own), or tokens and their tags (Hugging Face).
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from secfedner.data.alignment import Annotation, misfit
from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.document import Sentence, Span, Tokenised
from secfedner.data.id_fields import document_id
from secfedner.data.nesting import load_json
from secfedner.data.tags import BARE, is_tag_in_file
from secfedner.data.text import BOM, lines
from secfedner.errors import InputError

_OPENING = re.compile(r'\ufeff?\s*+(?:(?:\[\s*+)?\{\s*+["}]|\[\s*+\]\s*+\Z|\[\s*+\[\s*+[\[{"])')
_SECOND_ROW = re.compile(r"\}[ \t]*+[\r\n]\s*+\ufeff?\{")
SPAN_KEYS = ("entities", "label", "labels", "spans")
# A later version of the project's own format would have this key.
_VERSION_KEY = "secfedner_version"
_BINARY = (
    "Prodigy's binary rows, whose texts may have entities that nobody was asked about (complete "
    "them with ner.silver-to-gold)"
)
UNSEEN = "Rows left out, since they are not annotated"
REFUSED = "Rows left out, since they were rejected or ignored"
WORD_KEYS = ("tokens", "words")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner")


class Row(NamedTuple):
    """One object of an export, or one row of a table, and where it stands in its file."""

    fields: dict[str, Any]
    place: str

    def find(self, path: str) -> Any:
        """A key, or keys joined by dots. A key under `data` or `meta` needs no prefix."""
        for prefix in ((), ("data",), ("meta",)):
            for keys in ((path,), path.split(".")):
                value: Any = self.fields
                for key in (*prefix, *keys):
                    value = value.get(key) if isinstance(value, dict) else None
                if value is not None:
                    return value
        return None

    def provenance(self, builder: DocumentBuilder, is_own_format: bool = False) -> Provenance:
        name = builder.subjects.field
        named = self.find(name) if name else None
        subject = builder.subjects.of_row(
            named, self.fields, self.place, is_own_format=is_own_format
        )
        return Provenance(self.place, subject, document_id(self.fields))

    @property
    def annotator(self) -> str:
        """As Prodigy and Label Studio's flat exports name them, or else empty."""
        names = (self.fields.get(key) for key in ("_annotator_id", "_session_id", "annotator"))
        return next((str(name).strip() for name in names if type(name) in (str, int)), "")

    @property
    def is_refused(self) -> bool:
        """As Prodigy and Label Studio mark it, also after a spreadsheet has saved it."""
        answer, cancelled = (str(self.fields.get(k)).lower() for k in ("answer", "was_cancelled"))
        return answer.strip() in ("reject", "ignore") or cancelled.strip() in ("true", "1")

    def wrong(
        self, problem: str, fix: str = "Export it again, or name another --format."
    ) -> InputError:
        return InputError(f"{self.place}: {problem}. {fix}")

    def list_in(self, holder: dict[str, Any], key: str) -> list[Any]:
        value = holder.get(key)
        if value is not None and not isinstance(value, list):
            raise self.wrong(f"`{key}` is not a list")
        return value or []

    def objects_in(self, holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
        items = self.list_in(holder, key)
        if not all(isinstance(item, dict) for item in items):
            raise self.wrong(f"`{key}` holds something that is not an object")
        return items

    def whole_number(self, value: object) -> int:
        if type(value) is int:
            return value
        if type(value) is float and value.is_integer():
            return int(value)
        if type(value) is str and re.fullmatch("[0-9]{1,12}", value):
            return int(value)
        raise self.wrong("an entity's start or end is missing, or is not a whole number")


def looks_like_json(text: str) -> bool:
    return _OPENING.match(text) is not None


def rows_of(text: str, path: Path) -> list[Row]:
    """From a row on each line, from one array of rows, or from one row."""
    text = text.removeprefix(BOM)
    # In a single JSON value, no object follows another without a comma.
    if re.match(r"\s*+\{[^\r\n]*\}[ \t]*+(?:[\r\n]|\Z)", text) or _SECOND_ROW.search(text):
        return [
            _as_row(_parse(line, path, number), f"{path}, line {number}")
            for number, line in lines(text, path)
            if line.strip()
        ]
    whole = _parse(text, path, 1)
    items = whole if isinstance(whole, list) else [whole]
    return [_as_row(item, f"{path}, item {number}") for number, item in enumerate(items, start=1)]


def _as_row(value: object, place: str) -> Row:
    if not isinstance(value, dict):
        raise Row({}, place).wrong("this is not a JSON object")
    return Row(value, place)


def _parse(text: str, path: Path, line: int) -> Any:
    try:
        return load_json(text, f"{path}, line {line}")
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
    # Out here, the error keeps no link to the parser's, which holds the text.
    raise InputError(
        f"{path}, line {line}: this is not whole JSON. Export it again, or name another --format."
    )


def read_span_rows(
    rows: Sequence[Row], format: str, builder: DocumentBuilder
) -> Iterator[Tokenised]:
    keys = _span_keys(rows, format, builder)
    is_answered = format == "prodigy" and any("answer" in row.fields for row in rows)
    for row in rows:
        if _VERSION_KEY in row.fields:
            raise row.wrong("this row is from a newer release", "Upgrade secfedner.")
        annotations = _annotations(row, keys, builder)
        if row.is_refused:
            builder.count(REFUSED, row.place)
            builder.count("Entities left out with those rows", row.place, len(annotations))
            continue
        if not annotations:
            _require_a_clear_state(row, keys, is_answered, builder)
            if _is_unseen(row, keys, is_answered):
                builder.count(UNSEEN, row.place)
                continue
        if not builder.annotators.wants(row.annotator, row.place):
            continue
        builder.count(_BINARY, row.place, row.fields.get("_is_binary") is True)
        text, provenance = (
            text_of(row, builder),
            row.provenance(builder, is_own_format=format == "jsonl"),
        )
        is_delimited = row.fields.get("is_document") is not False
        sentences = _given_sentences(row, text, annotations, builder) if format == "jsonl" else []
        if sentences:
            yield builder.from_sentences(sentences, provenance, is_delimited)
        else:
            for document in builder.from_text(text, annotations, provenance):
                yield replace(document, is_delimited=is_delimited)


def _require_a_clear_state(
    row: Row, keys: list[str], is_answered: bool, builder: DocumentBuilder
) -> None:
    """Whether a row with no entity is read must not depend on the other rows' keys."""
    if is_answered and "answer" not in row.fields:
        raise row.wrong(
            "other rows have an `answer` and this has none, so it is unclear whether it was "
            "annotated",
            'Give it "answer": "accept", or remove it.',
        )
    by_any_key = _is_unseen(row, [*keys, *SPAN_KEYS], is_answered)
    if not builder.options.tag_column and by_any_key != _is_unseen(row, keys, is_answered):
        raise row.wrong(
            "a key for entities is null, and it is unclear whether the row was annotated",
            "Name the key to read with --tag-column.",
        )


def _is_unseen(row: Row, keys: list[str], is_answered: bool) -> bool:
    """Prodigy has no answer for such a row, Label Studio an empty id, and a table a null."""
    fields = row.fields
    if is_answered or "annotation_id" in fields:
        return fields.get("answer" if is_answered else "annotation_id") in (None, "")
    return {fields[key] is None for key in keys if key in fields} == {True}


def _span_keys(rows: Sequence[Row], format: str, builder: DocumentBuilder) -> list[str]:
    """The keys that were named, or else all that hold spans in any row."""
    present = {key for row in rows for key in row.fields}
    if builder.options.tag_column:
        keys = str(builder.options.tag_column).split(",")
        if not present.issuperset(keys):
            raise rows[0].wrong("no row has the key that --tag-column names", "Check it.")
        return keys
    shaped = (key for row in rows for key, value in row.fields.items() if holds_spans(value))
    keys = [key for key in dict.fromkeys(shaped) if key != "tokens"]
    known = [key for key in SPAN_KEYS if any(type(row.fields.get(key)) is list for row in rows)]
    if not known and format != "prodigy":
        raise rows[0].wrong(
            "no row has entities under a known key",
            "Name their key with --tag-column, or name another --format.",
        )
    # An empty known key beside spans under another leaves it open which were meant.
    return keys if set(keys) & set(known) else known[:1] + keys


def holds_spans(value: object) -> bool:
    """Beside spans, doccano's `label` may hold the classes of the whole text."""
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, dict):
        return bool(first.keys() & {"start", "start_offset"} and first.keys() & {"label", "labels"})
    return isinstance(first, list) and list(map(type, first[:3])) == [int, int, str]


def is_list_of_texts(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def text_of(row: Row, builder: DocumentBuilder) -> str:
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
    versions = {frozenset((*a.ranges, a.label) for a in marked) for marked in found.values()}
    if len(versions) > 1:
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
            builder.count("Entities left out, since they were rejected or ignored", row.place)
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
    if not (given and isinstance(given, list) and all(s and is_list_of_texts(s) for s in given)):
        return []
    spans = _spans_among(given, text, annotations)
    if spans is None:
        builder.count("Rows whose `sentences` do not fit, so that they were cut anew", row.place)
        return []
    return [builder.spanned(words, own, row.place) for words, own in zip(given, spans, strict=True)]


def _spans_among(
    sentences: list[list[str]], text: str, annotations: list[Annotation]
) -> list[list[Span]] | None:
    """Each sentence's spans. None unless the words spell the text, and each entity is some."""
    if text != "\n".join(map(" ".join, sentences)) or misfit(text, annotations):
        return None
    starts = accumulate((len(word) + 1 for words in sentences for word in words), initial=0)
    word_at = {offset: index for index, offset in enumerate(starts)}
    firsts = list(accumulate(map(len, sentences), initial=0))
    spans: list[list[Span]] = [[] for _ in sentences]
    done = 0
    for annotation in annotations:
        ((start, end),) = annotation.ranges
        first, after = word_at.get(start, -1), word_at.get(end + 1, -1)
        number = bisect_left(firsts, first + 1) - 1
        if not done <= first < after <= firsts[number + 1]:
            return None
        spans[number].append(Span(first - firsts[number], after - firsts[number], annotation.label))
        done = after
    return spans


def read_token_rows(rows: Sequence[Row], builder: DocumentBuilder) -> Iterator[Tokenised]:
    options = builder.options
    every = [
        _first(row, [str(options.tag_column)] if options.tag_column else TAG_KEYS) for row in rows
    ]
    given = (tag for tags in every if isinstance(tags, list) for tag in tags)
    names = options.tag_names or ()
    # The O of named tags need not be a tenth of the names.
    bare = builder.bare_tags([*names, *["O"] * len(names)] if "O" in names else map(str, given))
    builder.count(BARE, rows[0].place, bool(bare))
    for row, tags in zip(rows, every, strict=True):
        words = _first(row, [options.text_field] if options.text_field else WORD_KEYS)
        if not is_list_of_texts(words):
            raise row.wrong("`tokens` is not a list of texts", "Name its key with --text-field.")
        if not isinstance(tags, list):
            raise row.wrong("`ner_tags` is not a list", "Name its key with --tag-column.")
        if len(words) != len(tags):
            problem = f"there are {len(words)} tokens but {len(tags)} tags"
            raise row.wrong(problem, "Give each token one tag.")
        if not words:
            builder.count("Documents left out, since they have no text", row.place)
            continue
        named = [_name(row, tag, names, bare) for tag in tags]
        sentence = builder.sentence([word.strip(" ") for word in words], named, row.place)
        # Nothing says that a row is a whole document.
        yield builder.from_sentences([sentence], row.provenance(builder), is_delimited=False)


def _first(row: Row, keys: Sequence[str]) -> object:
    return next((value for value in map(row.find, keys) if value is not None), None)


def _name(row: Row, tag: object, names: Sequence[str], bare: Mapping[str, str]) -> str:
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
    if not isinstance(tag, str) or not is_tag_in_file(bare.get(tag, tag)):
        fix = "Write O, or B-, I-, E- or S- and a label, such as B-PER."
        raise row.wrong("a tag or its name is not well formed", fix)
    return bare.get(tag, tag)
