"""The rows of a JSON or JSONL export.

A row has a text and its spans (doccano, Prodigy, our own), or tokens and their tags (Hugging Face).
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from secfedner.data.alignment import Annotation, misfit
from secfedner.data.builder import DocumentBuilder
from secfedner.data.document import BARE, Sentence, Span, Tokenised, is_tag_in_file
from secfedner.data.text import BOM, NESTING, lines
from secfedner.errors import InputError

_OPENING = re.compile(r'\ufeff?\s*+(?:(?:\[\s*+)?\{\s*+["}]|\[\s*+\]\s*+\Z|\[\s*+\[\s*+[\[{"])')
_SECOND_ROW = re.compile(r"\}[ \t]*+[\r\n]\s*+\ufeff?\{")
SPAN_KEYS = ("entities", "label", "labels", "spans")
# A row of the project's own has this key only from the second version of its format on.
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

    def subject(self, builder: DocumentBuilder, is_own_format: bool = False) -> str | None:
        name = builder.subjects.field
        named = self.find(name) if name else None
        return builder.subjects.of_row(named, self.fields, self.place, is_own_format)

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
        values = [
            (_parse(line, path, number), f"{path}, line {number}")
            for number, line in lines(text, path)
            if line.strip()
        ]
    else:
        whole = _parse(text, path, 1)
        items = whole if isinstance(whole, list) else [whole]
        values = [(item, f"{path}, item {number}") for number, item in enumerate(items, start=1)]
    return list(_objects(values))


def _objects(values: list[tuple[Any, str]]) -> Iterator[Row]:
    for value, place in values:
        if not isinstance(value, dict):
            raise Row({}, place).wrong("this is not a JSON object")
        yield Row(value, place)


def _parse(text: str, path: Path, line: int) -> Any:
    problem = f"the JSON is nested over {NESTING} levels deep. Remove the fields that are"
    try:
        value = json.loads(text, strict=False)
        if text.count("[") + text.count("{") <= NESTING or not _is_too_deep(value):
            return value
    except RecursionError:
        pass
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        problem = "this is not whole JSON. Export it again, or name another --format"
    raise InputError(f"{path}, line {line}: {problem}.")


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(NESTING):
        children = (c for each in level for c in (each.values() if type(each) is dict else each))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)


def read_span_rows(
    rows: Sequence[Row], format: str, builder: DocumentBuilder
) -> Iterator[Tokenised]:
    keys = _span_keys(rows, format, builder)
    is_answered = format == "prodigy" and any("answer" in row.fields for row in rows)
    for row in rows:
        if _VERSION_KEY in row.fields:
            raise row.wrong("this row is from a newer release", "Upgrade secfedner.")
        annotations = _annotations(row, keys, builder)
        was_refused = format == "prodigy" and row.fields.get("answer") in ("reject", "ignore")
        if was_refused if builder.has_first_rules else row.is_refused:
            builder.count(REFUSED, row.place)
            builder.count("Entities left out with those rows", row.place, len(annotations))
            continue
        if not annotations:
            _require_a_clear_state(row, keys, is_answered, builder)
        if not builder.has_first_rules and not annotations and _is_unseen(row, keys, is_answered):
            builder.count(UNSEEN, row.place)
            continue
        if not builder.annotators.wants(row.annotator, row.place):
            continue
        builder.count(_BINARY, row.place, row.fields.get("_is_binary") is True)
        text, subject = text_of(row, builder), row.subject(builder, format == "jsonl")
        is_delimited = row.fields.get("is_document") is not False
        if format == "jsonl" and (sentences := _given_sentences(row, text, annotations, builder)):
            yield builder.from_sentences(sentences, subject, is_delimited, row.place)
        else:
            for document in builder.from_text(text, annotations, subject, row.place):
                yield replace(document, is_delimited=is_delimited)


def _require_a_clear_state(
    row: Row, keys: list[str], is_answered: bool, builder: DocumentBuilder
) -> None:
    """Whether a row with no entity is read must not depend on the other rows' keys."""
    if is_answered and "answer" not in row.fields:
        builder.refuse_if_new(
            row.place,
            "other rows have an `answer` and this has none, so it is unclear whether it was "
            'annotated. Give it "answer": "accept", or remove it.',
        )
    by_any_key = _is_unseen(row, [*keys, *SPAN_KEYS], is_answered)
    if not builder.options.tag_column and by_any_key != _is_unseen(row, keys, is_answered):
        builder.refuse_if_new(
            row.place,
            "a key for entities is null, and it is unclear whether the row was annotated. Name "
            "the key to read with --tag-column.",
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
    if named := builder.options.tag_column:
        if not present.issuperset(keys := str(named).split(",")):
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
        builder.count("Rows whose `sentences` do not fit, so that they were cut anew", row.place)
        return []
    return [builder.spanned(*each, row.place) for each in zip(given, spans, strict=True)]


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
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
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
        yield builder.from_sentences([sentence], row.subject(builder), False, row.place)


def _first(row: Row, keys: Sequence[str]) -> object:
    return next((value for key in keys if (value := row.find(key)) is not None), None)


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
    if not isinstance(tag, str) or not is_tag_in_file(tag := bare.get(tag, tag)):
        fix = "Write O, or B-, I-, E- or S- and a label, such as B-PER."
        raise row.wrong("a tag or its name is not well formed", fix)
    return tag
