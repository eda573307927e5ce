"""Rows of JSON with a text and its spans: doccano's, Prodigy's and this project's own."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from secfedner.data._documents import Document, Sentence, Span
from secfedner.data._intake import Intake
from secfedner.data._json_rows import Row
from secfedner.data._marks import Mark, misfit

SPAN_KEYS = ("entities", "label", "labels", "spans")
# A row of the project's own has this key only from the second version of its format on.
_VERSION_KEY = "secfedner_version"


def read_span_rows(rows: Sequence[Row], format: str, intake: Intake) -> Iterator[Document]:
    keys = _span_keys(rows, format, intake)
    for row in rows:
        if _VERSION_KEY in row.fields:
            raise row.wrong("this row is from a newer release", "Upgrade secfedner.")
        marks = _marks(row, keys, intake)
        if format == "prodigy" and row.fields.get("answer") in ("reject", "ignore"):
            intake.tally.add("Rows left out, since they were rejected or ignored", row.place)
            intake.tally.add("Entities left out with those rows", row.place, len(marks))
            continue
        text, subject = _text(row, intake), row.subject(intake)
        if format == "jsonl" and not intake.reading.subject:
            subject = intake.subject_id(row.fields.get("subject"), row.place)
        is_delimited = row.fields.get("is_document") is not False
        if format == "jsonl" and (sentences := _given_sentences(row, text, marks, intake)):
            yield intake.from_sentences(sentences, subject, is_delimited, row.place)
        else:
            for document in intake.from_text(text, marks, subject, row.place):
                yield replace(document, _is_delimited=is_delimited)


def _span_keys(rows: Sequence[Row], format: str, intake: Intake) -> list[str]:
    """The keys that were named, or else all that hold spans in any row."""
    present = {key for row in rows for key in row.fields}
    if named := intake.reading.tag_column:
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


def _text(row: Row, intake: Intake) -> str:
    name = intake.reading.text_field
    text = row.find(name) if name else row.fields.get("text", row.fields.get("data"))
    if not isinstance(text, str):
        raise row.wrong("the row has no text", "Name the field that holds it with --text-field.")
    return text


def _marks(row: Row, keys: list[str], intake: Intake) -> list[Mark]:
    found = {key: list(_marks_under(row, key, intake)) for key in keys if key in row.fields}
    if intake.reading.tag_column:
        return [mark for marks in found.values() for mark in marks]
    # A tool may keep the spans that it was given beside the corrected ones.
    if len({frozenset((*m.ranges, m.label) for m in marks) for marks in found.values()}) > 1:
        names = ", ".join(f"`{key[:40]}`" for key in found)
        fix = "Choose with --tag-column, which takes one key or several with commas."
        raise row.wrong(f"the keys {names} hold different entities", fix)
    return next(iter(found.values()), [])


def _marks_under(row: Row, key: str, intake: Intake) -> Iterator[Mark]:
    for span in row.list_in(row.fields, key):
        if isinstance(span, list) and len(span) in (3, 4):
            span = dict(zip(("start", "end", "label", "text"), span, strict=False))
        if not isinstance(span, dict):
            raise row.wrong(f"`{key[:40]}` holds something that is not a span")
        if span.get("answer") in ("reject", "ignore"):
            intake.tally.add("Entities left out, since they were rejected or ignored", row.place)
        else:
            yield from marks_in(row, span)


def marks_in(row: Row, span: dict[str, Any]) -> Iterator[Mark]:
    """One for each of the span's labels."""
    start, end = (
        row.whole_number(span.get(key, span.get(f"{key}_offset"))) for key in ("start", "end")
    )
    labels = row.list_in(span, "labels") or [span.get("label")]
    surface = span.get("text")
    for label in labels:
        if not isinstance(label, str):
            raise row.wrong("an entity's label is missing, or is not a name")
        yield Mark([(start, end)], label, surface if isinstance(surface, str) else None, row.place)


def _given_sentences(row: Row, text: str, marks: list[Mark], intake: Intake) -> list[Sentence]:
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
    fits, done = text == "\n".join(map(" ".join, given)) and not misfit(text, marks), 0
    for mark in marks if fits else ():
        ((start, end),) = mark.ranges
        first, after = places.get(start, -1), places.get(end + 1, -1)
        number = bisect_left(firsts, first + 1) - 1
        if not (fits := done <= first < after <= firsts[number + 1]):
            break
        spans[number].append(Span(first - firsts[number], after - firsts[number], mark.label))
        done = after
    if not fits:
        intake.tally.add("Rows whose `sentences` do not fit, so that they were cut anew", row.place)
        return []
    return [intake.spanned(*each, row.place) for each in zip(given, spans, strict=True)]
